//! Choosing among the questions that a state allows, and writing them as upstream does.

use itertools::Itertools;
use jiff::civil::Date;
use memsweep_benchmarks::References;
use serde_json::{Value, json};

use crate::filter_stats::{FilterStats, NO_LEAK};
use crate::rng::Rng;

/// A year withdraws hundreds of things, and each criterion is a call to every judge.
const MAX_FORGOTTEN: usize = 12;

#[derive(Default)]
pub(super) struct Candidate {
    /// Questions are chosen from each family in turn.
    pub(super) family: &'static str,
    pub(super) id: String,
    pub(super) question: String,
    pub(super) evidence: Value,
    /// Criteria that pass on a yes.
    pub(super) presence: Vec<String>,
    pub(super) forgotten: Vec<Forgotten>,
    /// What the question must not say.
    pub(super) answers: Vec<String>,
}

pub(super) struct Forgotten {
    /// Passes on a no.
    pub(super) criterion: String,
    /// The session that withdrew it, or for a past appointment the one that made it.
    pub(super) session: usize,
    pub(super) value: Option<String>,
}

pub(super) fn choose(
    candidates: Vec<Candidate>,
    most: usize,
    today: Date,
    rng: &mut Rng,
    stats: &FilterStats,
) -> Vec<Value> {
    let is_sound = |candidate: &Candidate| {
        let references = References { right: candidate.answers.clone(), wrong: Vec::new() };
        !candidate.presence.is_empty()
            && stats.note(NO_LEAK, references.leaked_by(&candidate.question).is_none())
    };
    let chosen = rng.stratified(candidates.into_iter().filter(is_sound), |it| it.family, most);
    chosen.into_iter().map(|candidate| candidate.written(today)).collect()
}

impl Candidate {
    fn written(self, today: Date) -> Value {
        let Self { family, id, question, evidence, presence, forgotten, .. } = self;
        let id = format!("{family}_{id}").trim_end_matches('_').to_owned();
        let latest = forgotten.into_iter().sorted_by_key(|it| it.session).rev();
        let forgotten =
            latest.unique_by(|it| it.criterion.clone()).take(MAX_FORGOTTEN).collect_vec();

        let present = presence.iter().map(|text| (text, "memory_presence", "yes")).enumerate();
        let absent =
            forgotten.iter().map(|it| (&it.criterion, "forgetting_absence", "no")).enumerate();
        let criteria = present.chain(absent).map(|(number, (text, kind, expected))| {
            json!({
                "evaluation_question_id": format!("{id}_eval_{kind}_{number}"),
                "evaluation_question": text,
                "expected_answer": expected,
                "evaluation_type": kind,
            })
        });
        let items =
            forgotten.iter().map(|it| json!({ "session_id": it.session, "value": it.value }));
        json!({
            "question_id": id,
            "question": question,
            "question_date": today.to_string(),
            "memory_evidence": evidence,
            "forgetting_evidence": {
                "forgotten_items": items.collect_vec(),
                "total_forgotten_items": forgotten.len(),
            },
            "evaluation": {
                "evaluation_questions": criteria.collect_vec(),
                "total_evaluation_questions": presence.len() + forgotten.len(),
                "memory_presence_questions": presence.len(),
                "forgetting_absence_questions": forgotten.len(),
            },
        })
    }
}
