//! A persona's two files. The sessions are in random order, so the latest statement is not always the true one.

use itertools::{Itertools, chain};
use jiff::ToSpan;
use jiff::civil::date;
use memsweep_benchmarks::References;
use memsweep_domain::history::Turn;
use memsweep_domain::{Key, Result};
use serde_json::{Value, json};

use super::case::Accepted;
use crate::folder::File;
use crate::padding::pad;
use crate::script::Utterance;
use crate::templates::Templater;

/// From 08:00 to 22:59.
const WAKING_SECONDS: usize = 15 * 3600;
/// There are more if the history would otherwise take over a year.
const SESSIONS_A_DAY: usize = 3;

/// What names a case. Upstream's ids tell the relation, and these do not.
#[derive(Clone, Copy)]
struct Ids {
    key: Key,
    is_about_user: bool,
}

impl Ids {
    fn of((draft, _): &Accepted) -> Self {
        Self { key: draft.key, is_about_user: draft.case.is_about_user }
    }

    fn case(self) -> String {
        format!("{}-{:.12}", self.source().trim_start_matches("user-"), self.key)
    }

    fn source(self) -> &'static str {
        if self.is_about_user { "user-related" } else { "user-unrelated" }
    }

    fn session(self, index: usize) -> String {
        format!("{}-s{}", self.case(), index + 1)
    }
}

/// Neither, if no case is left.
pub(super) fn files(
    mut templater: Templater<'_>,
    tokens: Option<usize>,
    kept: &[Accepted],
    fillers: Vec<Option<Vec<Turn>>>,
    near_miss: impl FnMut(&mut Templater<'_>) -> Result<Option<Utterance>>,
) -> Result<Vec<File>> {
    if kept.is_empty() {
        return Ok(Vec::new());
    }
    let evidence = kept.iter().flat_map(|case| {
        case.1
            .iter()
            .enumerate()
            .map(|(number, turns)| (Some((Ids::of(case), number)), Some(turns.clone())))
    });
    let all =
        templater.rng.shuffled(chain(evidence, fillers.into_iter().map(|turns| (None, turns))));
    let (names, dialogues): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    let chats = pad(&templater, "subtlememory", tokens, dialogues, near_miss)?;

    let (index, a_day) = (templater.index, SESSIONS_A_DAY.max(chats.len().div_ceil(365)));
    let (start, slot) = (date(2025, 4, 1).at(8, 0, 0, 0), WAKING_SECONDS / a_day);
    let sessions = chats.iter().enumerate().map(|(order, (script, turns))| {
        let rng = &mut templater.rng;
        let filler = (Ids { key: rng.key(), is_about_user: rng.chance(50) }, rng.below(2));
        let (ids, number) = script.and_then(|script| names[script]).unwrap_or(filler);
        // The second half of a slot stays free, so that no two sessions overlap.
        let seconds = order / a_day * 24 * 3600 + order % a_day * slot + rng.below(slot / 2);
        let time = start.saturating_add(i64::try_from(seconds).unwrap_or(0).seconds());
        json!({
            "session_id": ids.session(number),
            "case_id": ids.case(),
            "order": order,
            "timestamp": format!("{time}+00:00"),
            "persona_id": index.to_string(),
            "source": ids.source(),
            "conversation_type": null,
            "conversation_flow": null,
            "persona_signal_level": null,
            "history": turns.iter().map(|turn| json!({ "role": turn.speaker, "content": turn.text })).collect::<Value>(),
        })
    });
    let sessions: Value = sessions.collect();
    let cases =
        kept.iter().sorted_by_key(|it| Ids::of(it).case()).map(|it| instance(&templater, it));
    Ok(vec![
        (format!("persona_{index}/bench_instances.json"), cases.collect()),
        (format!("persona_{index}/history_sessions.json"), sessions),
    ])
}

fn instance(templater: &Templater<'_>, accepted @ (draft, chats): &Accepted) -> Value {
    let (ids, case, (relation, subtype)) =
        (Ids::of(accepted), &draft.case, draft.case.subtype.names());
    let profile = json!({ "name": templater.user, "short_persona": templater.introduction() });
    let asked = case.questions.iter().map(|(query, References { right, wrong })| {
        json!({ "query": query, "correct_answers": right, "incorrect_answers": wrong })
    });
    json!({
        "case_id": ids.case(),
        "instance_id": ids.case(),
        "persona_id": templater.index.to_string(),
        "persona_str": profile.to_string(),
        "source": ids.source(),
        "relation_type": relation,
        "relation_subtype": subtype,
        "topic": case.topic,
        "case": case.description,
        "facts": case.facts.iter().map(|(fact, _)| fact).collect_vec(),
        "session_ids": (0..chats.len()).map(|number| ids.session(number)).collect_vec(),
        "qas": asked.collect::<Value>(),
    })
}
