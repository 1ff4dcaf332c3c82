//! Atlas: worlds of linked facts, in which later ones supersede earlier ones.
//!
//! A world is built from threads, each a few facts in order and the probes that they allow. A
//! probe has no written answer: it has a path through the facts, which `world` walks.

mod world;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use memsweep_domain::history::Turn;
use memsweep_domain::{BadInput, Result, input};
use serde_json::{Value, json};

use self::world::{Fact, Probe, World};
use crate::entries::Pillar;
use crate::filter_stats::{Filter, NO_LEAK, Stage};
use crate::folder::File;
use crate::padding::pad;
use crate::pipeline::Pipeline;
use crate::recipe::{Error, Recipe};
use crate::rng::Rng;
use crate::script::Script;
use crate::templates::Templater;

const INTACT: Filter = Filter(Stage::Questions, "all of its sessions were kept");

struct Size {
    horizon: &'static str,
    sessions: RangeInclusive<usize>,
    threads: usize,
    probes: usize,
}

static SIZES: [Size; 2] = [
    Size { horizon: "simple", sessions: 10..=10, threads: 6, probes: 12 },
    Size { horizon: "complex", sessions: 25..=36, threads: 18, probes: 24 },
];

/// One world, before it has dialogue.
struct Draft<'a> {
    size: &'static Size,
    name: String,
    world: World<'a>,
    scripts: Vec<Script>,
    templater: Templater<'a>,
}

pub(crate) async fn make(
    recipe: &Recipe,
    horizons: &[String],
    rng: &Rng,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<File>, Error> {
    let size = |given: &String| input::pick("horizon", given, &SIZES, |size| size.horizon);
    let sizes: Vec<_> = horizons.iter().map(size).try_collect().map_err(|it| it.at("--horizon"))?;
    let worlds =
        sizes.into_iter().unique_by(|size| size.horizon).cartesian_product(0..recipe.histories);
    let draft = |(size, index): (&'static Size, usize)| {
        let name = format!("{}_{:03}", size.horizon, index + 1);
        let mut templater = Templater::new(&recipe.pools, &rng.fork(size.horizon), index)?;
        let sessions = templater.rng.within(size.sessions.clone());
        let world = World::build(&mut templater, size.threads, sessions)?;
        let script = |session| {
            let facts = world.facts.iter().map(|fact| (fact.session, &fact.utterance));
            let all = facts.chain(world.near_misses.iter().map(|(at, said)| (*at, said)));
            let own = all.filter(|(at, _)| *at == session).map(|(_, said)| said.clone());
            let utterances = templater.rng.shuffled(own);
            Script::new(&mut templater, "atlas", None, utterances)
        };
        let scripts = (0..sessions).map(script).try_collect()?;
        Ok::<_, BadInput>(Draft { size, name, world, scripts, templater })
    };
    let drafts: Vec<_> = worlds.map(draft).try_collect()?;
    let mut dialogues =
        pipeline.write_all(drafts.iter().flat_map(|draft| &draft.scripts)).await?.into_iter();
    let files = |draft: Draft<'_>| {
        let own = dialogues.by_ref().take(draft.scripts.len()).collect_vec();
        draft.files(recipe, own, pipeline)
    };
    Ok(drafts.into_iter().map(files).flatten_ok().try_collect()?)
}

impl Draft<'_> {
    /// The world and its specification, or neither if nothing is left to ask.
    fn files(
        mut self,
        recipe: &Recipe,
        dialogues: Vec<Option<Vec<Turn>>>,
        pipeline: &Pipeline<'_>,
    ) -> Result<Vec<File>> {
        let (world @ World { facts, probes, .. }, templater) = (&self.world, &mut self.templater);
        let kept = pad(templater, "atlas", recipe.tokens, dialogues, |it| world.near_miss(it))?;
        // Sessions are numbered without gaps, whatever was dropped or added.
        let numbers =
            kept.iter().enumerate().filter_map(|(at, (script, _))| Some(((*script)?, at)));
        let numbers: HashMap<_, _> = numbers.collect();
        let is_kept = |fact: &Fact| numbers.contains_key(&fact.session);
        let is_sound = |probe: &&Probe| {
            pipeline.stats.note(INTACT, probe.evidence.iter().all(|fact| is_kept(&facts[*fact])))
                && pipeline.stats.note(NO_LEAK, !probe.leaks())
        };
        let mut probes = templater.rng.stratified(
            probes.iter().filter(is_sound),
            |it| it.pillar,
            self.size.probes,
        );
        if probes.is_empty() {
            return Ok(Vec::new());
        }
        probes.sort_by_key(|probe| probe.pillar);

        let session_id = |fact: &Fact| format!("session-{}", numbers[&fact.session]);
        let sessions = kept.iter().enumerate().map(|(index, (_, turns))| {
            json!({ "id": format!("session-{index}"), "timestamp": index, "turns": turns })
        });
        let probe_id = |index: usize| format!("{}-{index}", probes[index].subpillar);
        let written = probes.iter().enumerate().map(|(index, probe)| {
            let sessions = probe.evidence.iter().map(|fact| session_id(&facts[*fact])).unique();
            json!({
                "id": probe_id(index),
                "pillar": probe.pillar,
                "subpillar": probe.subpillar,
                "question": probe.question,
                "answer_type": probe.answer_type,
                "gold_answer": {
                    "text": probe.answer,
                    "supporting_items": probe.evidence.iter().map(|fact| format!("fact-{fact}")).collect_vec(),
                    "supporting_sessions": sessions.collect_vec(),
                    "incorrect_answers": probe.incorrect_answers,
                },
            })
        });
        let told = || facts.iter().enumerate().filter(|(_, fact)| is_kept(fact));
        let count = |pillar| told().filter(|(_, fact)| fact.pillar == pillar).count();
        let world = json!({
            "seed": recipe.seed,
            "world_summary": {
                "entities": told().map(|(_, fact)| &fact.subject).unique().collect_vec(),
                "facts_count": told().count(),
                "events_count": count(Pillar::TemporalEpisodic),
                "preferences_count": count(Pillar::PreferenceLearning),
            },
            "num_sessions": kept.len(),
            "num_probes": probes.len(),
            "sessions": sessions.collect::<Value>(),
            "probes": written.collect::<Value>(),
        });

        let (horizon, name) = (self.size.horizon, &self.name);
        let listed = told().map(|(index, fact)| {
            json!({
                "id": format!("fact-{index}"),
                "subject": fact.subject,
                "predicate": fact.relation,
                "object": fact.value,
                "session": session_id(fact),
            })
        });
        let paths = probes.iter().enumerate().map(|(index, probe)| {
            json!({ "id": probe_id(index), "path": probe.path, "guess": probe.guess })
        });
        let specification = json!({
            "world_id": name,
            "facts": listed.collect::<Value>(),
            "probes_blueprint": paths.collect::<Value>(),
        });
        Ok(vec![
            (format!("{horizon}_test_set/benchmark_{name}.json"), world),
            (format!("world_specs_{horizon}/world_{name}.json"), specification),
        ])
    }
}
