//! Making systems of the imported rows.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use memsweep_benchmarks::{Benchmark, Check, clean_answer};
use memsweep_domain::history::Question;
use memsweep_domain::job::{Imported, Stage, SystemSetup, Verdict};
use memsweep_domain::model::Options;
use memsweep_domain::plan::{Access, BenchmarkVariant, Role, Setting, SystemVariant};
use memsweep_domain::saved::{
    self, Answers, Guess, Passed, Row, SAVED_JUDGE, SavedAnswer, UNKNOWN,
};
use memsweep_domain::service::Capabilities;
use memsweep_domain::{BadInput, Failure, Key, Reason};

use super::index::{Index, Position};
use super::{Import, named};
use crate::estimate::Blobs;
use crate::prepare::location::label;
use crate::prepare::submission::Submission;

/// One system's rows so far.
#[derive(Default)]
struct SystemRows<'a> {
    label: String,
    answers: Answers,
    places: HashMap<Key, &'a str>,
    covers: BTreeSet<[String; 3]>,
}

/// By label in lower case, and setting.
type Systems<'a> = BTreeMap<(String, Setting), SystemRows<'a>>;

impl Import {
    /// Adds the rows to a submission, as its systems.
    pub fn adopt(&self, mut submission: Submission) -> Result<Submission, BadInput> {
        let Submission { plan, blobs } = &mut submission;
        let (mut systems, mut notes) = (Systems::new(), Vec::new());
        let keeps_verdicts =
            self.given.judges.is_empty() && self.rows.iter().any(|row| row.passed.is_some());
        for variant in &mut plan.benchmarks {
            notes.extend(self.gather(variant, blobs, &mut systems)?);
            variant.answer_prompt.name = UNKNOWN.into();
            variant
                .judges
                .extend(keeps_verdicts.then(|| Role { name: SAVED_JUDGE.into(), remote: None }));
        }
        for ((_, setting), SystemRows { label, answers, covers, .. }) in systems {
            let imported = Imported { answers: blobs.put(&answers)?, covers };
            plan.systems.push(system(label, setting, imported));
        }
        if keeps_verdicts {
            plan.last_stage = Stage::Judge;
        } else if self.given.judges.is_empty() {
            notes.push("No row has a verdict: add --judge, or use `memsweep rejudge`.".into());
        }
        notes.push(
            "The answers are imported, so their contexts, cost and latency are unknown.".into(),
        );
        plan.note = Some(notes.join(" "));
        Ok(submission)
    }

    /// Gives a warning if the rows leave out some of their histories' questions.
    fn gather<'a>(
        &'a self,
        variant: &mut BenchmarkVariant,
        blobs: &mut Blobs,
        systems: &mut Systems<'a>,
    ) -> Result<Option<String>, BadInput> {
        let benchmark = memsweep_benchmarks::find(&variant.name)?;
        let read = variant.histories.iter().map(|it| blobs.document::<Vec<Question>>(it.questions));
        let questions: Vec<_> = read.map_ok(Option::unwrap_or_default).try_collect()?;
        let names =
            variant.histories.iter().map(|it| [it.horizon.clone(), it.name.clone()]).collect();
        let (index, mut matched) =
            (Index::new(benchmark, &variant.label, names, &questions), Vec::new());
        let is_own =
            |row: &&Row| named(row.labels.benchmark.as_ref()).eq_ignore_ascii_case(&variant.label);
        for row in self.rows.iter().filter(is_own) {
            let found = index.find(row).map_err(|error| error.at(&row.place))?;
            let [name, reader] =
                [&row.labels.system, &row.labels.answer_model].map(|it| named(it.as_ref()).trim());
            let setting = row.labels.setting.unwrap_or(Setting::Search);
            let label = label(name).map_err(|error| error.at(&row.place))?;
            let system = systems.entry((name.to_lowercase(), setting));
            let system = system.or_insert_with(|| SystemRows { label, ..SystemRows::default() });

            let place = |(at, number): Position| {
                let (history, id) = (&variant.histories[at], &questions[at][number].id);
                let names = [&variant.label, &history.horizon, &history.name, id, reader];
                saved::place(names, row.labels.repeat)
            };
            let is_open = |it: &&Position| !system.places.contains_key(&place(**it));
            let (at, number) = *found.iter().find(is_open).unwrap_or(&found[0]);
            let (history, question) = (&variant.histories[at], &questions[at][number]);
            let place = place((at, number));
            if let Some(earlier) = system.places.insert(place, &row.place) {
                let cause =
                    format!("`{name}` has answered `{}` already, in {earlier}", question.id);
                let hint = "import one of them, or tell them apart by `system` or `repeat`";
                return Err(BadInput::new(cause).hint(hint).at(&row.place));
            }
            system.answers.insert(
                place,
                save(row, benchmark, question, self.is_planted).map_err(|it| it.at(&row.place))?,
            );
            system.covers.insert([&variant.label, &history.horizon, reader].map(str::to_owned));
            matched.push((row, (at, number)));
        }
        check_guesses(&index, &matched)?;
        let is_from_sheet = |(row, (at, number)): &(&Row, Position)| {
            let history = &variant.histories[*at];
            row.passed.is_none()
                && row.question_id.eq_ignore_ascii_case(&saved::blind_id(
                    &history.horizon,
                    &history.name,
                    &questions[*at][*number],
                ))
        };
        // A sheet for people holds the questions that memsweep drew for it.
        let is_subset = self.given.subset || matched.iter().all(is_from_sheet);
        let asked: HashSet<_> = matched.into_iter().map(|(_, question)| question).collect();

        narrow(variant, &questions, &asked, is_subset, blobs)
    }
}

/// Leaves out the questions that the files were not meant to cover. Gives a warning if they lack any.
fn narrow(
    variant: &mut BenchmarkVariant,
    questions: &[Vec<Question>],
    asked: &HashSet<Position>,
    is_subset: bool,
    blobs: &mut Blobs,
) -> Result<Option<String>, BadInput> {
    let horizons: HashSet<_> =
        asked.iter().map(|(at, _)| variant.histories[*at].horizon.clone()).collect();
    let optional = memsweep_benchmarks::find(&variant.name)?.about().reporting.optional_slice;
    let is_optional =
        |it: &Question| optional.is_some_and(|slice| it.slices.iter().any(|it| it == slice));
    let has_optional = asked.iter().any(|&(at, number)| is_optional(&questions[at][number]));
    let (mut histories, mut due) = (Vec::new(), 0);
    for (at, (mut history, all)) in variant.histories.drain(..).zip(questions).enumerate() {
        let is_due = |(number, question): &(usize, &Question)| {
            asked.contains(&(at, *number))
                || (!is_subset
                    && horizons.contains(&history.horizon)
                    && (has_optional || !is_optional(question)))
        };
        let some =
            all.iter().enumerate().filter(is_due).map(|(_, question)| question).collect_vec();
        (history.questions, due) = (blobs.put(&some)?, due + some.len());
        histories.extend((!some.is_empty()).then_some(history));
    }
    variant.histories = histories;
    let (covered, total) = (asked.len(), questions.iter().map(Vec::len).sum::<usize>());
    let rest = if due > covered {
        " Those missing count as failed; --subset leaves them out."
    } else {
        ""
    };
    Ok((covered < total).then(|| {
        format!(
            "Warning: the files cover {covered} of {total} questions of {}.{rest}",
            variant.label
        )
    }))
}

/// An imported system with a built-in's name, such as `oracle`, is reported as that kind of system.
fn system(label: String, setting: Setting, imported: Imported) -> SystemVariant {
    let known = memsweep_systems::find(&label).ok().map(|system| system.about().access);
    let setup =
        SystemSetup { name: label.to_lowercase(), imported: Some(imported), ..<_>::default() };
    SystemVariant {
        table: label.clone(),
        label,
        setting,
        access: known.unwrap_or(Access::Ranked),
        ..SystemVariant::new(setup, Capabilities::ALL, Options::new())
    }
}

/// Refuses a system's rows if the data's gold answers show that the wrong column was read.
fn check_guesses(index: &Index<'_>, matched: &[(&Row, Position)]) -> Result<(), BadInput> {
    for rows in matched.iter().into_group_map_by(|(row, _)| &row.labels.system).values() {
        let answered = || rows.iter().filter(|(row, _)| !row.answer.is_empty());
        let guessed = answered().find_map(|(row, _)| Some((row.guess.as_ref()?, &row.place)));
        let Some((guess, place)) = guessed else { continue };
        let error = match guess {
            Guess::AnswerIsReply { unread }
                if answered().all(|(row, at)| index.is_gold(*at, &row.answer)) =>
            {
                BadInput::new(format!(
                    "every `answer` is the gold answer, and `{unread}` is not read"
                ))
                .hint("name the column that holds the replies `hypothesis`")
            }
            Guess::AnswerIsGold { replies }
                if !rows
                    .iter()
                    .any(|(row, at)| row.gold.iter().any(|it| index.is_gold(*at, it))) =>
            {
                BadInput::new(format!("both `answer` and `{replies}` may hold the answers"))
                    .hint("remove the one that does not, or name it `gold`")
            }
            _ => continue,
        };
        return Err(error.at(place));
    }
    Ok(())
}

/// A verdict that fails an empty answer is kept, and flagged. One that passes it is no verdict.
fn save(
    row: &Row,
    benchmark: &dyn Benchmark,
    question: &Question,
    is_planted: bool,
) -> Result<SavedAnswer, BadInput> {
    let needs_evidence = row.labels.setting == Some(Setting::Readback)
        || memsweep_systems::find(named(row.labels.system.as_ref()))
            .is_ok_and(|it| it.about().access == Access::Evidence);
    // Anywhere else, a file could excuse the questions that it got wrong.
    let may_not_apply = is_planted
        || benchmark.is_misgraded(question)
        || (needs_evidence && question.evidence.is_empty());
    let lack = |what: &str| match row.reason {
        Some(reason @ Reason::NotApplicable) if may_not_apply => {
            Failure::new(reason, "the file says so")
        }
        Some(reason) => {
            Failure::new(Reason::NotImported, format!("the file gives the reason {reason}"))
        }
        None => Failure::new(
            Reason::NotImported,
            row.flag.clone().unwrap_or_else(|| format!("the row has no {what}")),
        ),
    };
    let answer = clean_answer(&row.answer);
    let Some(passed) = &row.passed else {
        let answer = Some(answer).filter(|it| !it.is_empty()).ok_or_else(|| lack("answer"));
        return Ok(SavedAnswer { answer, verdicts: Err(lack("verdict")) });
    };
    let checks = benchmark.checks(&question.query.text, &question.rubric, &answer);
    let checks = checks.map_err(|failure| BadInput::new(failure.detail))?;
    if checks.iter().any(|check| matches!(check, Check::Ask { scale: Some(_), .. })) {
        let detail =
            "its verdicts are yes or no, and this benchmark is scored by ratings; add --judge";
        let answer = Some(answer).filter(|it| !it.is_empty()).ok_or_else(|| lack("answer"));
        return Ok(SavedAnswer {
            answer,
            verdicts: Err(Failure::new(Reason::NotImported, detail)),
        });
    }
    let checks = checks.len();
    let passed = match *passed {
        Passed::Each(ref each) if each.len() == checks => each.clone(),
        Passed::Each(ref each) => {
            let cause = format!("it has {} verdicts, and the question {checks} checks", each.len());
            return Err(BadInput::new(cause));
        }
        Passed::Score(false) if checks > 1 => {
            let error =
                BadInput::new(format!("a score of 0 does not say which of {checks} checks failed"));
            return Err(error.hint("give `passed`, or leave `score` out and add --judge"));
        }
        Passed::All(all) | Passed::Score(all) => vec![all; checks],
    };
    if answer.is_empty() && !passed.contains(&false) {
        let failure = Failure::new(Reason::EmptyReply, "the file passes an empty answer");
        return Ok(SavedAnswer { answer: Err(failure.clone()), verdicts: Err(failure) });
    }
    let failed = answer.is_empty().then(|| "the answer is empty, or an error".to_owned());
    let (grounds, flag) = (&row.grounds, row.flag.clone().or(failed));
    let verdict = |passed| Verdict {
        passed,
        grounds: grounds.clone(),
        flag: flag.clone(),
        ..Verdict::default()
    };
    Ok(SavedAnswer { answer: Ok(answer), verdicts: Ok(passed.into_iter().map(verdict).collect()) })
}
