//! SubtleMemory: facts that complement, qualify or contradict one another, in the paper's five stages.
//!
//! 1. Seeds: the user's `habits`, and `records` or `inventions` that are not about them.
//! 2. Variants: each seed becomes a [`Case`], whose facts stand in one relation.
//! 3. Sessions: one chat for each fact, and more for its near misses.
//! 4. Questions: each with right and wrong answers.
//! 5. Assembly: one `timeline` for each persona.
//!
//! With a model, `authoring` writes stages 2 and 4 anew. `overlap` and `filters` have what a case must pass.

mod authoring;
mod case;
mod filters;
mod habits;
mod inventions;
mod overlap;
pub(crate) mod records;
mod seed_sets;
mod timeline;

use itertools::Itertools;
use memsweep_domain::Result;

use self::case::{Case, Draft};
use self::records::Records;
use crate::entries::{Habit, Record};
use crate::filter_stats::{Filter, Stage};
use crate::folder::File;
use crate::padding::NEAR_MISSES;
use crate::pipeline::{Pipeline, each};
use crate::recipe::{Error, Recipe};
use crate::rng::Rng;
use crate::script::{Script, Utterance};
use crate::templates::Templater;

const KEPT: Filter = Filter(Stage::Assembly, "a case is kept in the end");

/// One persona's history, before it has dialogue.
struct Outline<'a> {
    templater: Templater<'a>,
    drafts: Vec<Draft>,
    /// Sessions of near misses, which are evidence for nothing.
    fillers: Vec<Script>,
    /// Those that no case is about.
    spare_habits: Vec<&'a Habit>,
}

pub(crate) async fn make(
    recipe: &Recipe,
    cases: usize,
    records: Option<&Records>,
    rng: &Rng,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<File>, Error> {
    let mut dealt =
        records.map(|records| records.deal(recipe.histories, cases, rng, &pipeline.stats));
    let outline = |index| {
        let mut templater = Templater::new(&recipe.pools, rng, index)?;
        let seeds = match &mut dealt {
            Some(dealt) => std::mem::take(&mut dealt[index]),
            None => inventions::records(&mut templater, cases, &pipeline.stats)?,
        };
        Outline::new(templater, cases, &seeds)
    };
    let outlines: Vec<_> = (0..recipe.histories).map(outline).try_collect()?;
    let written = each(outlines, async |Outline { templater, drafts, fillers, spare_habits }| {
        let drafts = overlap::distinct(drafts, pipeline).await?;
        let outcomes = each(drafts, async |draft| filters::run(draft, pipeline).await).await?;
        let kept = outcomes.into_iter().filter(|it| pipeline.stats.note(KEPT, it.is_some()));
        let kept = kept.flatten().collect_vec();
        let fillers = pipeline.write_all(fillers.iter().filter(|_| !kept.is_empty())).await?;
        Ok((templater, kept, fillers, spare_habits))
    });
    let files = written.await?.into_iter().map(|(templater, kept, fillers, spare_habits)| {
        let known = kept.iter().map(|(draft, _)| draft.case.text()).join("\n");
        timeline::files(templater, recipe.tokens, &kept, fillers, |templater| {
            if templater.rng.chance(50) {
                habits::near_miss(templater, &spare_habits)
            } else {
                inventions::near_miss(templater, &known)
            }
        })
    });
    Ok(files.flatten_ok().try_collect()?)
}

impl<'a> Outline<'a> {
    fn new(mut templater: Templater<'a>, count: usize, seeds: &[Record]) -> Result<Self> {
        let (mut cases, spare_habits) = habits::cases(&mut templater, count)?;
        cases.extend(records::cases(&mut templater, seeds)?);
        let near_misses =
            templater.rng.shuffled(cases.iter().flat_map(|it| it.near_misses.clone()));
        let filler =
            |said: &[Utterance]| Script::new(&mut templater, "subtlememory", None, said.to_vec());
        let fillers = near_misses.chunks(NEAR_MISSES).map(filler).try_collect()?;
        let drafts = cases.into_iter().map(|case| draft(&mut templater, case)).try_collect()?;
        Ok(Self { templater, drafts, fillers, spare_habits })
    }
}

fn draft(templater: &mut Templater<'_>, case: Case) -> Result<Draft> {
    let script = |(_, said): &(_, Utterance)| {
        Script::new(templater, "subtlememory", None, vec![said.clone()])
    };
    let scripts = case.facts.iter().map(script).try_collect()?;
    Ok(Draft { key: templater.rng.key(), case, scripts })
}
