//! SubtleMemory: facts that complement, qualify or contradict one another, in the paper's five stages.
//!
//! 1. Seeds: the user's `habits`, and `records` that are not about them.
//! 2. Variants: each seed becomes a [`Case`], whose facts stand in one relation.
//! 3. Sessions: one chat for each fact.
//! 4. Questions: each with right and wrong answers.
//! 5. Assembly: one timeline for each persona.
//!
//! `filters` has what a case must pass at each stage.

mod case;
mod filters;
mod habits;
pub(crate) mod records;

use std::iter::repeat;

use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::date;
use memsweep_benchmarks::References;
use memsweep_domain::{BadInput, Result};
use serde_json::{Value, json};

use self::case::{Accepted, Case, Draft};
use self::records::Records;
use crate::filter_stats::{Filter, Stage};
use crate::folder::File;
use crate::pipeline::{Pipeline, each};
use crate::recipe::{Error, Recipe};
use crate::rng::Rng;
use crate::script::{Script, Utterance};
use crate::templates::Templater;

const KEPT: Filter = Filter(Stage::Assembly, "a case is kept in the end");
/// From 08:00 to 22:59.
const WAKING_SECONDS: usize = 15 * 3600;
const SESSIONS_A_DAY: usize = 3;

pub(crate) async fn make(
    recipe: &Recipe,
    cases: usize,
    records: Option<&Records>,
    rng: &Rng,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<File>, Error> {
    let mut dealt =
        records.map(|records| records.deal(recipe.histories, cases, rng, &pipeline.stats));
    let persona = |index| {
        let mut templater = Templater::new(&recipe.pools, rng, index)?;
        let related = habits::cases(&mut templater, cases)?;
        let seeds = match &mut dealt {
            Some(dealt) => std::mem::take(&mut dealt[index]),
            None => records::invent(&mut templater, cases, &pipeline.stats)?,
        };
        let mut unrelated = records::cases(&mut templater, &seeds)?;
        unrelated.retain(|case| filters::is_distinct(case, &related, &pipeline.stats));
        let drafts =
            related.into_iter().chain(unrelated).map(|case| Draft::new(&mut templater, case));
        let drafts: Vec<_> = drafts.try_collect()?;
        Ok::<_, BadInput>((templater, drafts))
    };
    let (templaters, drafts): (Vec<_>, Vec<_>) =
        (0..recipe.histories).map(persona).try_collect::<_, Vec<_>, _>()?.into_iter().unzip();

    let outcomes =
        each(drafts.iter().flatten(), async |it| filters::run(it, pipeline).await).await?;
    let mut outcomes =
        outcomes.into_iter().inspect(|it| _ = pipeline.stats.note(KEPT, it.is_some()));
    let bundle = |(templater, drafts): (_, &Vec<Draft>)| {
        assemble(templater, &outcomes.by_ref().take(drafts.len()).flatten().collect_vec())
    };
    Ok(templaters.into_iter().zip(&drafts).flat_map(bundle).collect())
}

impl Draft {
    fn new(templater: &mut Templater<'_>, case: Case) -> Result<Self> {
        let script = |(_, utterance): &(_, Utterance)| {
            Script::new(templater, "subtlememory", None, vec![utterance.clone()])
        };
        let scripts = case.facts.iter().map(script).try_collect()?;
        Ok(Self { key: templater.rng.key(), case, scripts })
    }

    /// Upstream's ids tell the relation. These do not.
    fn id(&self) -> String {
        let kind = if self.case.is_about_user { "related" } else { "unrelated" };
        format!("{kind}-{:.12}", self.key)
    }

    fn source(&self) -> &'static str {
        if self.case.is_about_user { "user-related" } else { "user-unrelated" }
    }

    fn session_id(&self, index: usize) -> String {
        format!("{}-s{}", self.id(), index + 1)
    }
}

/// A persona's two files, or neither if no case is left. The sessions are in random order, so
/// that the latest statement is not always the true one.
fn assemble(mut templater: Templater<'_>, kept: &[Accepted<'_>]) -> Vec<File> {
    if kept.is_empty() {
        return Vec::new();
    }
    let index = templater.index;
    let chats =
        kept.iter().flat_map(|(draft, chats, _)| repeat(draft).zip(chats.iter().enumerate()));
    let chats = templater.rng.shuffled(chats);
    let (start, slot) = (date(2025, 4, 1).at(8, 0, 0, 0), WAKING_SECONDS / SESSIONS_A_DAY);
    let sessions = chats.into_iter().enumerate().map(|(order, (draft, (number, turns)))| {
        let (day, nth) = (order / SESSIONS_A_DAY, order % SESSIONS_A_DAY);
        // The last hour of a slot stays free, so that no two sessions overlap.
        let seconds = day * 24 * 3600 + nth * slot + templater.rng.below(slot - 3600);
        let time = start.saturating_add(i64::try_from(seconds).unwrap_or(0).seconds());
        json!({
            "session_id": draft.session_id(number),
            "case_id": draft.id(),
            "order": order,
            "timestamp": format!("{time}+00:00"),
            "persona_id": index.to_string(),
            "source": draft.source(),
            "conversation_type": null,
            "conversation_flow": null,
            "persona_signal_level": null,
            "history": turns.iter().map(|turn| json!({ "role": turn.speaker, "content": turn.text })).collect::<Value>(),
        })
    });
    let sessions: Value = sessions.collect();

    let profile =
        json!({ "name": templater.user, "short_persona": templater.introduction() }).to_string();
    let cases = kept.iter().sorted_by_key(|(draft, ..)| draft.id()).map(|(draft, chats, questions)| {
        let (case, (relation, subtype)) = (&draft.case, draft.case.subtype.names());
        let asked = questions.iter().map(|(query, References { right, wrong })| {
            json!({ "query": query, "correct_answers": right, "incorrect_answers": wrong })
        });
        json!({
            "case_id": draft.id(),
            "instance_id": draft.id(),
            "persona_id": index.to_string(),
            "persona_str": profile,
            "source": draft.source(),
            "relation_type": relation,
            "relation_subtype": subtype,
            "topic": case.topic,
            "case": case.description,
            "facts": case.facts.iter().map(|(fact, _)| fact).collect_vec(),
            "session_ids": (0..chats.len()).map(|number| draft.session_id(number)).collect_vec(),
            "qas": asked.collect::<Value>(),
        })
    });
    vec![
        (format!("persona_{index}/bench_instances.json"), cases.collect()),
        (format!("persona_{index}/history_sessions.json"), sessions),
    ]
}
