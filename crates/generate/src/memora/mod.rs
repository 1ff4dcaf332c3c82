//! Memora: a history of small facts that keep changing.
//!
//! `simulate` draws a `trace` of events, one for each session, and `sessions` says each in words.
//! The events whose sessions were kept are then replayed, and `recall` and `reasoning` ask about
//! the state that they leave. So a dropped session is one that never happened.

mod near_misses;
mod questions;
mod reasoning;
mod recall;
mod sessions;
mod simulate;
mod trace;

use std::collections::VecDeque;

use itertools::Itertools;
use memsweep_domain::history::{SessionId, Turn};
use memsweep_domain::{BadInput, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use self::trace::{Action, Calendar, Event, State};
use crate::folder::File;
use crate::padding::{NEAR_MISSES, pad};
use crate::pipeline::Pipeline;
use crate::recipe::{Error, Recipe};
use crate::review::Withdrawals;
use crate::rng::Rng;
use crate::script::Script;
use crate::templates::Templater;

/// One persona's history, before it has dialogue.
struct Timeline<'a> {
    templater: Templater<'a>,
    calendar: Calendar,
    sessions: Vec<(Event<'a>, Script)>,
    /// How the open tasks and the appointments are asked for.
    questions: [String; 2],
}

pub(crate) async fn make(
    recipe: &Recipe,
    days: u16,
    change_percent: u8,
    rng: &Rng,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<File>, Error> {
    let (rng, horizon) = (rng.fork(days), horizon(days));
    let timeline = |index| {
        let mut templater = Templater::new(&recipe.pools, &rng, index)?;
        let calendar = Calendar::draw(&mut templater.rng, days);
        let events = simulate::run(&mut templater, calendar, change_percent)?;
        let sessions = scripts(&mut templater, events)?;
        let questions = [templater.say("ask_tasks", &[])?, templater.say("ask_appointments", &[])?];
        Ok::<_, BadInput>(Timeline { templater, calendar, sessions, questions })
    };
    let timelines: Vec<_> = (0..recipe.histories).map(timeline).try_collect()?;
    let scripts =
        timelines.iter().flat_map(|timeline| &timeline.sessions).map(|(_, script)| script);
    let mut dialogues = pipeline.write_all(scripts).await?.into_iter();
    let files = |timeline: Timeline<'_>| {
        let own = dialogues.by_ref().take(timeline.sessions.len()).collect();
        timeline.files(horizon, recipe.tokens, own, pipeline)
    };
    Ok(timelines.into_iter().map(files).flatten_ok().try_collect()?)
}

/// Each fact's near miss waits for a session that is only chat, and so is evidence for nothing.
fn scripts<'a>(
    templater: &mut Templater<'a>,
    events: Vec<Event<'a>>,
) -> Result<Vec<(Event<'a>, Script)>> {
    let mut waiting = VecDeque::new();
    let scripted = |event: Event<'a>| {
        waiting.extend(near_misses::of(templater, &event)?);
        let said = match event.action {
            Action::Chat => waiting.drain(..waiting.len().min(NEAR_MISSES)).collect(),
            _ => sessions::utterances(templater, &event.action)?,
        };
        Script::new(templater, "memora", Some(event.date), said).map(|script| (event, script))
    };
    events.into_iter().map(scripted).collect()
}

/// What the files of questions among these say was withdrawn, and where.
pub(crate) fn withdrawals(files: &[File]) -> Withdrawals {
    let mut withdrawals = Withdrawals::new();
    for (_, file) in files {
        let tasks = file["questions"].as_object().into_iter().flat_map(|tasks| tasks.values());
        for question in tasks.filter_map(Value::as_array).flatten() {
            let items =
                question["forgetting_evidence"]["forgotten_items"].as_array().into_iter().flatten();
            let sessions =
                items.filter_map(|item| SessionId::deserialize(&item["session_id"]).ok());
            let name = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let key = (name(&file["persona"]), name(&question["question_id"]));
            withdrawals.insert(key, sessions.collect());
        }
    }
    withdrawals
}

/// The one whose length is nearest.
fn horizon(days: u16) -> &'static str {
    match days {
        ..=14 => "weekly",
        15..=59 => "monthly",
        60..=182 => "quarterly",
        _ => "yearly",
    }
}

impl Timeline<'_> {
    /// None, if nothing is left to ask.
    fn files(
        self,
        horizon: &str,
        tokens: Option<usize>,
        dialogues: Vec<Option<Vec<Turn>>>,
        pipeline: &Pipeline<'_>,
    ) -> Result<Vec<File>> {
        let Self { mut templater, calendar, sessions, questions } = self;
        let kept = pad(&templater, "memora", tokens, dialogues, |templater| {
            let session = templater.rng.pick(&sessions);
            session.map_or(Ok(None), |(event, _)| near_misses::of(templater, event))
        })?;
        let (persona, mut state, mut files) =
            (templater.label.clone(), State::default(), Vec::new());
        // Upstream's reader goes by the order of the names.
        let width = kept.len().to_string().len().max(4);
        let mut chat = Event { date: calendar.first, action: Action::Chat };
        for (id, (index, turns)) in (1..).zip(&kept) {
            let (event, said) = match index.map(|index| &sessions[index]) {
                Some((event, script)) => (event, &script.utterances[..]),
                None => (&chat, &[][..]),
            };
            state.apply(id, event);
            let path = format!("{horizon}/{persona}/conversations/session_{id:0width$}.json");
            files.push((path, sessions::file(id, &persona, event, said, turns)));
            chat.date = event.date;
        }

        let today = calendar.last();
        let candidates = [
            ("remembering", recall::remembering(&state, today, &questions)),
            ("reasoning", reasoning::all(&state, calendar, &templater.pools.expenses)),
            ("recommending", recall::recommending(&state, &templater.pools.interests)),
        ];
        let most = if calendar.days < 60 { 5 } else { 10 };
        let tasks = candidates.map(|(task, candidates)| {
            (task, questions::choose(candidates, most, today, &mut templater.rng, &pipeline.stats))
        });
        if tasks.iter().all(|(_, questions)| questions.is_empty()) {
            return Ok(Vec::new());
        }
        let questions = json!({
            "persona": persona,
            "date_range": { "start_date": calendar.first.to_string(), "end_date": today.to_string() },
            "questions": tasks.into_iter().collect::<std::collections::BTreeMap<_, _>>(),
        });
        files.push((format!("{horizon}/{persona}/evaluation_questions_{persona}.json"), questions));
        Ok(files)
    }
}
