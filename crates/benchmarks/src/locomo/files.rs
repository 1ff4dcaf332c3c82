//! LoCoMo's one file: a list of samples, each a conversation and its questions.
//!
//! A sample's `observation` and summaries are annotations, and are never read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use memsweep_domain::BadInput;
use memsweep_domain::history::{Query, Question, When};
use memsweep_domain::input::excerpt;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::rubric::{Category, Rubric};
use crate::benchmark::to_rubric_json;
use crate::load::json::{self, Scalar, non_blank};
use crate::load::{self, Content, Conversation, Role, Sink, Timeline, records};

const STRAY_EVIDENCE: &str = "some of the evidence that it names matches no turn";

#[derive(Deserialize)]
#[serde(expecting = "a sample, as an object")]
struct Sample {
    #[serde(rename = "sample_id", deserialize_with = "non_blank")]
    id: String,
    conversation: Dialogue,
    qa: Vec<RawQuestion>,
}

/// The keys `session_N` and `session_N_date_time`, by N. Some dates have no session.
#[derive(Default)]
struct Dialogue {
    sessions: BTreeMap<usize, Vec<Line>>,
    dates: BTreeMap<usize, When>,
}

#[derive(Deserialize)]
#[serde(expecting = "a turn, as an object")]
struct Line {
    speaker: String,
    dia_id: String,
    text: String,
    /// What a shared image shows. The images themselves were not published.
    blip_caption: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "a question, as an object")]
struct RawQuestion {
    #[serde(deserialize_with = "non_blank")]
    question: String,
    #[serde(default, deserialize_with = "one_or_more")]
    answer: Vec<String>,
    adversarial_answer: Option<Scalar>,
    evidence: Vec<String>,
    #[serde(deserialize_with = "by_number")]
    category: Category,
}

pub(super) fn read(root: &Path, sink: Sink<'_>) -> Result<(), BadInput> {
    records::each(&load::data_file(root, "locomo", "locomo10.json")?, |place, sample: Sample| {
        sink(place.to_owned(), &sample.id, sample.resolve(place)?)
    })
}

/// LoCoMo-Refined lists the answers that it accepts.
fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let golds = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(golds) => golds,
        gold => vec![gold],
    };
    let text = |gold| Scalar::deserialize(gold).map(|it| it.0).map_err(de::Error::custom);
    golds.into_iter().map(text).collect()
}

/// The data's numbers do not follow the order of the paper's list.
fn by_number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Category, D::Error> {
    Ok(match &*Scalar::deserialize(deserializer)?.0 {
        "1" => Category::MultiHop,
        "2" => Category::Temporal,
        "3" => Category::OpenDomain,
        "4" => Category::SingleHop,
        "5" => Category::Adversarial,
        _ => return Err(de::Error::custom("expected a number from 1 to 5")),
    })
}

impl Sample {
    fn resolve(&self, place: &str) -> Result<Content, BadInput> {
        let Dialogue { sessions, dates } = &self.conversation;
        let conversation = |(number, lines): (&usize, &Vec<Line>)| {
            let missing = || BadInput::new(format!("`session_{number}_date_time` is missing"));
            Ok(Conversation {
                place: place.to_owned(),
                id: number.to_string(),
                date: Some(dates.get(number).ok_or_else(missing)?.clone()),
                // Both speakers are people, and some systems keep nothing that an assistant says.
                turns: lines.iter().map(|line| Role::User.says(line.with_speaker())).collect(),
            })
        };
        let conversations: Vec<_> =
            sessions.iter().map(conversation).collect::<Result<_, BadInput>>()?;
        let timeline = Timeline::new(place, conversations.into_iter())?;

        let lines = sessions.values().flatten();
        let said = lines.filter_map(|line| Some((turn_id(&line.dia_id)?, &*line.text))).collect();
        let mut questions = Vec::new();
        for (index, asked) in self.qa.iter().enumerate() {
            let place = format!("{place} at qa[{index}]");
            // The data has no ids, and some questions are asked twice.
            let question = asked.resolve(format!("{}_qa{index}", self.id), &timeline, &said);
            questions.push((place.clone(), question.map_err(|error| error.at(place))?));
        }
        timeline.with_questions(place, questions)
    }
}

impl Line {
    fn with_speaker(&self) -> String {
        let Self { speaker, text, blip_caption, .. } = self;
        let caption = blip_caption.as_deref().filter(|caption| !caption.trim().is_empty());
        let image = caption.map(|caption| format!(" [shares an image: {caption}]"));
        format!("{speaker}: {}{}", text.trim(), image.unwrap_or_default())
    }
}

impl RawQuestion {
    fn resolve(
        &self,
        id: String,
        timeline: &Timeline,
        said: &BTreeMap<(usize, usize), &str>,
    ) -> Result<Question, BadInput> {
        if self.answer.is_empty() && self.category != Category::Adversarial {
            return Err(BadInput::new("the question has no answer"));
        }
        // A few entries hold several ids, as in `D8:6; D9:17`.
        let named = self.evidence.iter().flat_map(|entry| entry.split([';', ',', ' ']));
        let named: BTreeSet<_> = named.filter(|id| !id.is_empty()).map(turn_id).collect();
        let sessions: Vec<_> = named.iter().flatten().map(|id| id.0.to_string()).collect();
        let turns = named.iter().flatten().filter_map(|id| said.get(id));
        let turns: Vec<_> = turns.map(ToString::to_string).collect();

        let mut golds = self.answer.iter().cloned();
        Ok(Question {
            id,
            query: Query { text: self.question.trim().to_owned(), date: None },
            slices: vec![json::word(self.category)],
            evidence: timeline.locate_all(&sessions)?,
            caveat: (turns.len() < named.len()).then(|| STRAY_EVIDENCE.to_owned()),
            rubric: to_rubric_json(&Rubric {
                category: self.category,
                gold: golds.next().unwrap_or_default(),
                alternatives: golds.collect(),
                trap: self.adversarial_answer.as_ref().map(|it| it.0.clone()).unwrap_or_default(),
                turns,
            }),
            ..Question::default()
        })
    }
}

/// The session and turn of `D11:26`, and of slips such as `D:11:26` and `D11:026`.
fn turn_id(text: &str) -> Option<(usize, usize)> {
    let (session, turn) = text.trim_start_matches(['D', 'd', ':']).split_once(':')?;
    session.parse().ok().zip(turn.parse().ok())
}

impl<'de> Deserialize<'de> for Dialogue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Dialogue {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a conversation, as an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let number = |ending| key.strip_prefix("session_")?.strip_suffix(ending)?.parse().ok();
            if let Some(number) = number("_date_time") {
                let text: String = map.next_value()?;
                let date =
                    load::parse_time(&text, "%I:%M %p on %d %B, %Y", "1:56 pm on 8 May, 2023");
                self.dates.insert(number, date.map_err(|e| de::Error::custom(e.inline()))?);
            } else if let Some(number) = number("") {
                if self.sessions.insert(number, map.next_value()?).is_some() {
                    return Err(de::Error::custom(format!("`{}` comes twice", excerpt(&key, 80))));
                }
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
