//! The sweep that measures another's judges: an import, with a system for each kind of planted answer.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::{Itertools, izip};
use memsweep_domain::history::Question;
use memsweep_domain::plan::{BenchmarkVariant, Role};
use memsweep_domain::saved::{Planted, Row, RunLabels, UNKNOWN};
use memsweep_domain::sweep::{List, Sweep, SystemTable};
use memsweep_domain::{BadInput, Reason, Result};

use super::{Given, Import, files};
use crate::prepare::models::EXTRACTIVE;
use crate::prepare::submission::Submission;

/// Enough for an interval of about ten points either way.
const DEFAULT_LIMIT: NonZeroUsize = NonZeroUsize::new(100).unwrap();

pub struct Calibration {
    /// The user's own planted answers. With none, memsweep plants them.
    rows: Vec<Row>,
}

impl Calibration {
    pub fn read(own: &[(Planted, PathBuf)]) -> Result<Self> {
        let mut rows = Vec::new();
        for (kind, path) in own {
            let read = files::File { path: path.clone(), of: None }.read()?;
            rows.extend(read.into_iter().map(|row| Row { labels: labels(*kind), ..row }));
        }
        Ok(Self { rows })
    }

    /// Leaves a sweep with its benchmarks and judges alone.
    pub fn strip(&self, sweep: &mut Sweep) -> Result<()> {
        if !self.rows.is_empty() && sweep.benchmarks.len() > 1 {
            return Err(BadInput::new("whose questions are these answers to?")
                .at("--answers")
                .hint("add --benchmark"));
        }
        let names_judge = sweep.benchmarks.iter().any(|table| table.judges.is_some());
        let has_reader = sweep.answer.models.as_ref().is_some_and(|models| !models.0.is_empty());
        // Only a sweep that answers has judges. With none, a file's own verdicts are measured.
        if !has_reader && (names_judge || self.rows.is_empty()) {
            sweep.answer.models = Some(List(vec![EXTRACTIVE.into()]));
        }
        for prompts in sweep.benchmarks.iter_mut().filter_map(|table| table.prompts.as_mut()) {
            prompts.0.truncate(1);
        }
        sweep.systems = vec![SystemTable { name: "no-context".into(), ..SystemTable::default() }];
        sweep.limit = sweep.limit.or(Some(DEFAULT_LIMIT)).filter(|_| self.rows.is_empty());
        (sweep.smoke, sweep.stages, sweep.repeats) = (false, None, None);
        // Each judge's own error rate needs all of its votes.
        (sweep.full_panel, sweep.stop) = (Some(true), memsweep_domain::plan::Stop::Never);
        Ok(())
    }

    /// Gives the stripped sweep its planted answers, and a name of its own.
    pub fn plant(mut self, mut submission: Submission) -> Result<Submission> {
        let is_own = !self.rows.is_empty();
        for variant in &submission.plan.benchmarks {
            let from = if is_own { 0 } else { self.rows.len() };
            if !is_own {
                self.rows.extend(planted_rows(variant, &submission)?);
            }
            for row in &mut self.rows[from..] {
                row.labels.benchmark = Some(variant.label.clone());
            }
        }
        let plan = &mut submission.plan;
        let judges = plan
            .benchmarks
            .iter()
            .flat_map(|it| &it.judges)
            .map(|it| it.name.clone())
            .collect_vec();
        if judges.is_empty() && self.rows.iter().all(|row| row.passed.is_none()) {
            return Err(BadInput::new("no row has a verdict, and the sweep has no judge")
                .hint("add --judge"));
        }
        plan.name += "-calibration";
        (plan.systems, plan.readers) =
            (Vec::new(), vec![Role { name: UNKNOWN.into(), remote: None }]);
        let used = plan.models().map(|model| model.name.provider.clone()).collect_vec();
        plan.providers.retain(|name, _| used.contains(name));
        let given = Given { judges, subset: true, ..Given::default() };
        Import { rows: self.rows, data: [].into(), given, is_planted: !is_own }.adopt(submission)
    }
}

fn labels(kind: Planted) -> RunLabels {
    RunLabels {
        system: Some(kind.to_string()),
        answer_model: Some(UNKNOWN.into()),
        ..RunLabels::default()
    }
}

fn planted_rows(variant: &BenchmarkVariant, submission: &Submission) -> Result<Vec<Row>> {
    let mut asked = Vec::new();
    for history in &variant.histories {
        let questions: Vec<Question> = submission.document(history.questions)?;
        asked.extend(questions.into_iter().map(|question| (history, question)));
    }
    let benchmark = memsweep_benchmarks::find(&variant.name)?;
    let answers =
        memsweep_benchmarks::plant(benchmark, &asked.iter().map(|it| &it.1).collect_vec());
    let rows = izip!(&asked, answers).flat_map(|((history, question), answers)| {
        izip!(Planted::ALL, answers).map(|(kind, answer)| Row {
            labels: labels(*kind),
            question_id: question.id.clone(),
            question: Some(question.query.text.clone()),
            horizon: Some(history.horizon.clone()),
            history: Some(history.name.clone()),
            reason: answer.is_none().then_some(Reason::NotApplicable),
            answer: answer.unwrap_or_default(),
            ..Row::default()
        })
    });
    Ok(rows.collect())
}
