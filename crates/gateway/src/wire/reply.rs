//! Reads a response, and says whether its reply is whole.

use memsweep_domain::call::CallError;
use memsweep_domain::input::{excerpt, mend_surrogates};
use memsweep_domain::model::Decoding;
use memsweep_domain::money::Usage;
use memsweep_domain::{Failure, Reason};
use serde_json::Value;

use super::errors;
use super::format::{ChatReply, Format};
use super::phrases::{self, Finish};
use crate::Completion;
use crate::http::Response;

/// No server's window is smaller. A lower count leaves out a cached prefix, or is made up.
const MIN_WINDOW: u32 = 256;

/// A reply that the provider will bill, whether or not it is of use.
#[derive(Debug)]
pub(crate) struct ServedReply {
    pub(crate) usage: Option<Usage>,
    pub(crate) served_by: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) said: Option<ChatReply>,
    pub(crate) finish: Option<Finish>,
    pub(crate) body: Value,
}

/// Tells a served reply from an error. `whole` has the model's own finish reasons.
pub(crate) fn read(
    format: &dyn Format,
    response: &Response,
    whole: &[String],
) -> Result<ServedReply, CallError> {
    let body: Value =
        serde_json::from_str(&mend_surrogates(&String::from_utf8_lossy(&response.body)))
            .unwrap_or_default();
    let (said, usage) = (format.chat_reply(&body), format.usage(&body));
    let finish = said.as_ref().and_then(|said| phrases::finish(&said.finish, whole));
    let content = match &said {
        Some(said) if finish.is_none() => errors::Content::BrokenOff(&said.finish),
        None if format.vectors(&body).is_none() => errors::Content::Missing,
        _ => errors::Content::Whole,
    };
    if let Some(call_error) = errors::classify(response, &body, content, usage) {
        return Err(call_error);
    }
    let name = |field: &str| body[field].as_str().map(|name| excerpt(name, 200));
    let (served_by, host) = (name("model").or_else(|| name("modelVersion")), name("provider"));
    Ok(ServedReply { usage, served_by, host, said, finish, body })
}

impl ServedReply {
    pub(crate) fn completion(&self, decoding: Decoding) -> Result<Completion, Failure> {
        let Decoding { max_output_tokens: output_cap, keeps_cut, .. } = decoding;
        let fail = |reason, detail: &str| Err(Failure::new(reason, detail));
        let Some(ChatReply { text, finish, refusal }) = &self.said else {
            return fail(Reason::BadReply, "the reply has no message");
        };
        if let Some(refusal) = refusal {
            return fail(Reason::ContentFilter, &excerpt(refusal, 200));
        }
        let empty = text.trim().is_empty();
        let is_at_cap =
            finish.is_empty() && self.usage.is_some_and(|it| it.output_tokens == output_cap);
        match if is_at_cap { Some(Finish::Capped) } else { self.finish } {
            Some(Finish::Filtered) => {
                fail(Reason::ContentFilter, &format!("a filter blocked the reply ({finish})"))
            }
            Some(Finish::OutOfWindow) => {
                fail(Reason::CutOff, "the reply ran into the end of the model's window")
            }
            Some(Finish::Capped) if empty || !keeps_cut => fail(
                if empty { Reason::EmptyReply } else { Reason::CutOff },
                &format!(
                    "the reply stopped at {output_cap} tokens; raise the model's `max_output_tokens`"
                ),
            ),
            _ if empty => fail(Reason::EmptyReply, "the reply has no text"),
            _ => Ok(Completion { text: text.clone(), served_by: self.served_by.clone() }),
        }
    }

    /// Fails if the server read far fewer tokens than these texts have, as when it cuts a prompt to
    /// its window and says nothing.
    pub(crate) fn check_prompt<'a>(
        &self,
        texts: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<(), Failure> {
        let Some(read) = self.usage.map(|it| it.input_tokens).filter(|it| *it >= MIN_WINDOW) else {
            return Ok(());
        };
        // Counting words is slow, and no text has more of them than it has such bytes.
        let breaks = |text: &str| 1 + text.bytes().filter(|it| !it.is_ascii_graphic()).count();
        if read as usize >= texts.clone().map(breaks).sum::<usize>() / 4 * 3 {
            return Ok(());
        }
        // A word is at least one token. So are three characters of a script that has no spaces.
        let tokens = |word: &str| (word.chars().filter(|c| c.len_utf8() > 2).count() / 3).max(1);
        let sent: usize = texts.flat_map(str::split_whitespace).map(tokens).sum();
        if read as usize >= sent / 4 * 3 {
            return Ok(());
        }
        let detail = format!(
            "the server read {read} tokens of a prompt that has over {sent}; raise its context length, or give it as `context_window`"
        );
        Err(Failure::new(Reason::ContextLength, detail))
    }

    /// One vector for each text, in the order of the texts.
    #[expect(clippy::cast_possible_truncation, reason = "embeddings are single precision")]
    pub(crate) fn embeddings(
        &self,
        format: &dyn Format,
        texts: usize,
    ) -> Result<Vec<Vec<f32>>, Failure> {
        let read = || {
            let rows = format.vectors(&self.body).filter(|rows| rows.len() == texts)?;
            let mut vectors = vec![Vec::new(); texts];
            for (position, (index, numbers)) in rows.into_iter().enumerate() {
                let index = index.map_or(Ok(position), usize::try_from).ok()?;
                let finite = |n: &Value| Some(n.as_f64()? as f32).filter(|n| n.is_finite());
                *vectors.get_mut(index)? =
                    numbers.as_array()?.iter().map(finite).collect::<Option<_>>()?;
            }
            let length = vectors.first()?.len();
            // A vector of zeros is near nothing, so a search by it would be scored on chance.
            let sound = |v: &Vec<f32>| v.len() == length && v.iter().any(|n| *n != 0.0);
            vectors.iter().all(sound).then_some(vectors)
        };
        let detail =
            || format!("the reply does not hold {texts} vectors of one length, none of them zero");
        read().ok_or_else(|| Failure::new(Reason::BadReply, detail()))
    }
}
