//! The plan that puts a revision's answers to other judges.
//!
//! That revision may be a stranger's. Nothing that it says about providers is kept: the judges'
//! addresses, keys and prices are all from the user's own tables.

use memsweep_domain::job::Stage;
use memsweep_domain::plan::{Plan, Stop};
use memsweep_domain::sweep::{Source, Sweep};
use memsweep_domain::{BadInput, Result};

use super::location::{Location, sweep_name};
use super::models::{Models, RULES};
use super::submission::Submission;
use crate::estimate::Blobs;
use crate::lock::Lock;

/// Gives the plan, and warnings. Of `own`, only the tables of providers, models and prices count,
/// and the name and budget.
pub fn rejudge(
    (theirs, number): (Plan, u32),
    judges: &[String],
    own: &Sweep,
    source: &Source,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<(Submission, Vec<String>)> {
    let (root, from) = (Location::root(source), format!("{}@{number}", theirs.name));
    if !theirs.runs(Stage::Answer) {
        return Err(BadInput::new(format!("`{from}` has no answers to judge")));
    }
    let name = own.name.clone().unwrap_or(format!("{}-rejudged", theirs.name));
    let name = sweep_name(&name).map_err(|error| error.at("--name"))?;
    if name == theirs.name {
        let error = BadInput::new("new verdicts go in a sweep of their own").at("--name");
        return Err(error.hint("choose another name"));
    }
    let mut models = Models::new(own, &root, Lock::default(), env)?;
    let judges = models.roles(judges, RULES, &root.key("judges"))?;
    let (budget, overridden_budget) = own.budgets()?;

    let mut plan = Plan { name, budget, overridden_budget, last_stage: Stage::Judge, ..theirs };
    plan.third_judge_breaks_ties =
        Lock::default().breaks_ties(own.full_panel, plan.protocol, [&judges].into_iter());
    plan.providers.clear();
    plan.later_prices.clear();
    plan.prices.retain(|model, _| judges.iter().all(|judge| judge.name != *model));
    // Set aside, so that only the judges are given providers.
    let set_aside = (std::mem::take(&mut plan.systems), std::mem::take(&mut plan.readers));
    let mut stood_for = std::mem::take(&mut plan.stands_for);
    let mut warnings = models.finish(&mut plan, judges.iter())?;
    warnings.extend((plan.stop == Stop::Decided).then(|| format!(
        "`{from}` has answers only as far as it stopped. If the new judges need more histories, those \
         are unscored until you run it without `stop` and judge that"
    )));
    (plan.systems, plan.readers) = set_aside;
    let old_judges = plan.benchmarks.iter().flat_map(|benchmark| &benchmark.judges);
    for judge in old_judges.filter(|judge| !plan.readers.contains(judge)) {
        stood_for.remove(&judge.name);
    }
    plan.stands_for.append(&mut stood_for);
    for benchmark in &mut plan.benchmarks {
        let about = memsweep_benchmarks::find(&benchmark.name)?.about();
        if !about.has_rules && judges.iter().any(|judge| judge.remote.is_none()) {
            let error = BadInput::new(format!("`{}` has no rules to judge by", about.name));
            return Err(error.at("--judge").hint("name a model"));
        }
        if !about.judge_prompt.is_empty() {
            benchmark.judges = judges.clone();
        }
    }
    add_note(&mut plan, &format!("The answers of {from} are judged again here."));
    plan.answers_from = Some(from);
    Ok((Submission { plan, blobs: Blobs::default() }, warnings))
}

/// Appends a sentence to the note that every report of the plan shows.
pub fn add_note(plan: &mut Plan, more: &str) {
    plan.note = Some(plan.note.take().map_or(more.to_owned(), |note| format!("{note} {more}")));
}
