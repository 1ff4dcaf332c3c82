use serde::{Deserialize, Serialize};

use crate::model::ModelName;

crate::words! {
    /// Why a question has no score. Exports carry these words, so they never change.
    Reason as "reason" {
        /// The provider never answered, stayed down past its `outage_timeout`, or kept failing on
        /// this request.
        Unavailable = "provider_unavailable",
        /// The provider did not reply within its `timeout`.
        Timeout = "timeout",
        /// Credit or quota is spent, or a rate limit did not lift within `outage_timeout`.
        Quota = "quota",
        /// The call did not fit a cap on spending.
        Budget = "budget",
        /// The provider refused the key, the model or a parameter.
        Rejected = "rejected",
        /// The provider's reply names another model than its earlier ones did.
        ModelChanged = "model_changed",
        /// The prompt does not fit the model's window.
        ContextLength = "context_length",
        /// The request alone exceeds the provider's limit for a minute.
        RequestTooLarge = "request_too_large",
        /// A content filter blocked the prompt or the reply, or the model refused.
        ContentFilter = "content_filter",
        /// The reply had no text.
        EmptyReply = "empty_reply",
        /// The reply stopped at `max_output_tokens`.
        CutOff = "cut_off",
        /// The reply was not in the wire format.
        BadReply = "bad_reply",
        /// A judge's reply held no clear verdict.
        UnreadableVerdict = "unreadable_verdict",
        /// A memory service did not index a write within `index_timeout`, or kept failing at it.
        NotIndexed = "not_indexed",
        /// A write to a memory service may or may not have been kept, in this build and in two
        /// more.
        InDoubt = "write_in_doubt",
        /// The memory has lost items, at its service or when it was closed.
        Vanished = "memory_vanished",
        /// A bridged system raised an error, crashed, hung or broke the protocol.
        SystemFailed = "system_failed",
        /// A prompt template failed on this question.
        Template = "template",
        /// Every worker that took the job died or lost touch.
        WorkerLost = "worker_lost",
        /// A fault in memsweep or in its store.
        Internal = "internal",
        /// An imported file has no answer to this question, or no verdict on it.
        NotImported = "not_imported",
        /// The job has not run: the sweep is running, or was stopped.
        Pending = "pending",
        /// The sweep was told to stop before judging. No failure.
        NotJudged = "not_judged",
        /// A third judge was not asked, since the first two agree. No failure.
        NotNeeded = "not_needed",
        /// The setting cannot serve this question, as when no evidence is named. No failure.
        NotApplicable = "not_applicable",
    }
}

impl Reason {
    /// Whether the sweep stopped short of the question, so that nothing failed at it.
    pub fn was_not_asked(self) -> bool {
        matches!(self, Self::Budget | Self::Pending)
    }

    /// Whether the question itself may be the cause, so that a rerun would fail again.
    pub fn may_last(self) -> bool {
        matches!(
            self,
            Self::ContextLength
                | Self::RequestTooLarge
                | Self::ContentFilter
                | Self::EmptyReply
                | Self::CutOff
                | Self::UnreadableVerdict
        )
    }
}

/// Why a job stopped short of a result. It is never a score.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}: {detail}")]
pub struct Failure {
    pub reason: Reason,
    /// What happened, for a person. Never holds a secret.
    pub detail: String,
}

impl Failure {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    pub fn model_changed(model: &ModelName, before: &str, now: &str) -> Self {
        let detail = format!(
            "`{model}` was `{before}` and is now `{now}`, whose scores do not compare. Give \
             [providers.{}] a new `version` to run all its calls again, or bring the first back. If they \
             are one model, add `served_as = \"{now}\"` to [models.\"{model}\"]",
            model.provider
        );
        Self::new(Reason::ModelChanged, detail)
    }

    pub fn internal(error: impl std::fmt::Display) -> Self {
        Self::new(Reason::Internal, error.to_string())
    }
}
