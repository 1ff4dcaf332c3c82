//! LongMemEval's files: each is a list of the questions, with their histories, of up to gigabytes.
//!
//! The labels sit inside the input. A turn's `has_answer` is never read, and the timeline replaces
//! the sessions' ids, in which the evidence has the word `answer`.

use std::path::Path;

use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question, When};
use serde::{Deserialize, Deserializer, de};

use super::rubric::{Kind, Rubric};
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, Scalar, any_case, non_blank};
use crate::load::{self, Content, Conversation, Message, Sink, Timeline, records};

/// Questions whose gold answer is still disputed in upstream's issues.
const CONTESTED: [&str; 5] = ["370a8ff4", "gpt4_88806d6e", "eac54add", "9aaed6a3", "gpt4_f420262d"];

#[derive(Deserialize)]
#[serde(expecting = "a question, as an object")]
struct Instance {
    #[serde(deserialize_with = "non_blank")]
    question_id: String,
    #[serde(deserialize_with = "any_case")]
    question_type: Kind,
    #[serde(deserialize_with = "non_blank")]
    question: String,
    answer: Scalar,
    question_date: Timestamp,
    answer_session_ids: Vec<String>,
    haystack_session_ids: Vec<String>,
    haystack_dates: Vec<Timestamp>,
    haystack_sessions: Vec<Vec<Message>>,
}

struct Timestamp(When);

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = load::parse_time(&text, "%Y/%m/%d (%a) %H:%M", "2023/05/30 (Tue) 23:17");
        time.map(Self).map_err(|error| de::Error::custom(error.inline()))
    }
}

pub(super) fn read(root: &Path, sink: Sink<'_>) -> Result<(), BadInput> {
    let file = load::data_file(root, "longmemeval", "longmemeval_s_cleaned.json")?;
    records::each(&file, |place, instance: Instance| {
        sink(place.to_owned(), &instance.question_id.clone(), instance.resolve(place)?)
    })
}

impl Instance {
    fn resolve(self, place: &str) -> Result<Content, BadInput> {
        let ids = &self.haystack_session_ids;
        let (dates, sessions) = (self.haystack_dates.len(), self.haystack_sessions.len());
        if [dates, sessions] != [ids.len(); 2] {
            return Err(BadInput::new(format!(
                "the haystack has {} ids, {dates} dates and {sessions} sessions",
                ids.len()
            )));
        }
        // Some histories hold one id twice, on different dates, so a session goes by its index.
        let mut haystack: Vec<_> =
            self.haystack_dates.into_iter().zip(self.haystack_sessions).enumerate().collect();
        haystack.sort_by_key(|(_, (date, _))| date.0.unix_seconds());
        let conversations = haystack.into_iter().map(|(index, (date, messages))| Conversation {
            place: place.to_owned(),
            id: index.to_string(),
            date: Some(date.0),
            turns: messages.into_iter().map(|turn| turn.role.says(turn.content)).collect(),
        });
        let timeline = Timeline::new(place, conversations)?;

        let mut evidence = Vec::new();
        for wanted in &self.answer_session_ids {
            if !ids.contains(wanted) {
                return Err(load::missing_evidence(wanted));
            }
            let copies = ids.iter().enumerate().filter(|(_, id)| *id == wanted);
            evidence.extend(copies.map(|(index, _)| index.to_string()));
        }
        let (id, question_type) = (self.question_id, self.question_type);
        let abstention = id.ends_with("_abs");
        let finer = [("answer_type", if abstention { "abstain" } else { "" })];
        let question = Question {
            query: Query { text: self.question, date: Some(self.question_date.0) },
            slices: load::slices(&json::word(question_type), &finer),
            evidence: timeline.locate_all(&evidence)?,
            rubric: to_rubric_json(&Rubric { gold: self.answer.0, question_type, abstention }),
            caveat: CONTESTED.contains(&&*id).then(|| "its gold answer is contested".to_owned()),
            id,
            ..Question::default()
        };
        timeline.with_questions(place, vec![(place.to_owned(), question)])
    }
}
