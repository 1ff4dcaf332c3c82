//! One question in full: what was retrieved, asked, answered and judged.

use std::fmt::Write;

use itertools::Itertools;
use memsweep_benchmarks::{Check, answer_prompt, lay_out};
use memsweep_domain::history::{Hit, Question};
use memsweep_domain::input::{self, excerpt, printable};
use memsweep_domain::job::{Answered, Verdict};
use memsweep_domain::{BadInput, Failure};
use memsweep_store::{Error, Ledger};

use crate::blame;
use crate::redacted::Revision;
use crate::trace::{self, History, Trace};

/// Which question to show. Names match in any letter case.
#[derive(Debug, Clone, Default)]
pub struct Wanted {
    /// The benchmark's own id for it, as the export gives it.
    pub question: String,
    /// A benchmark's label, if the id is not enough.
    pub benchmark: Option<String>,
    /// A horizon, likewise.
    pub horizon: Option<String>,
    /// A persona or world, likewise.
    pub history: Option<String>,
    /// One system's label. The default is all of them.
    pub system: Option<String>,
}

/// Shows the first history that has the question, and names the others.
pub(crate) fn show(ledger: &Ledger, revision: &Revision, wanted: &Wanted) -> Result<String, Error> {
    let plan = &revision.plan;
    let histories = || plan.benchmarks.iter().flat_map(|benchmark| &benchmark.histories);
    let benchmark =
        filter("benchmark", wanted.benchmark.as_deref(), plan.benchmarks.iter().map(|b| &b.label))?;
    let horizon = filter("horizon", wanted.horizon.as_deref(), histories().map(|h| &h.horizon))?;
    let name = filter("history", wanted.history.as_deref(), histories().map(|h| &h.name))?;
    let system = filter("system", wanted.system.as_deref(), plan.systems.iter().map(|s| &s.label))?;

    let (mut page, mut others, mut ids) = (String::new(), Vec::new(), Vec::new());
    for history in trace::histories(ledger, revision) {
        let history = history?;
        let (label, data) = (&history.variant.label, history.data);
        if !(benchmark(label) && horizon(&data.horizon) && name(&data.name)) {
            continue;
        }
        let place = format!("{label}, {}, {}", data.horizon, data.name);
        match history
            .questions
            .iter()
            .position(|q| q.id.eq_ignore_ascii_case(wanted.question.trim()))
        {
            None => ids.extend(history.questions.into_iter().map(|question| question.id)),
            Some(_) if !page.is_empty() => others.push(place),
            Some(index) => {
                page = heading(&place, &history.questions[index]);
                for (trace, course) in history.traces.iter().zip(blame::courses(&history)?) {
                    if trace.cell.question == index && system(&history.system(trace).label) {
                        page += &cell(&history, trace)?;
                        let step = course.and_then(|course| course.missed_at);
                        page.extend(step.map(|step| format!("Missed: {}\n", step.words())));
                    }
                }
            }
        }
    }
    if page.is_empty() {
        let ids = ids.iter().map(String::as_str).unique().collect_vec();
        return Err(input::unknown("question", &wanted.question, &ids).into());
    }
    if !others.is_empty() {
        page += &part("Also asked in (choose with --horizon and --history)", &others.join("\n"));
    }
    Ok(printable(&page))
}

/// Passes every name if none is given, and otherwise the one that is meant.
fn filter<'a>(
    kind: &str,
    given: Option<&str>,
    known: impl Iterator<Item = &'a String>,
) -> Result<impl Fn(&String) -> bool, BadInput> {
    let known = known.unique().collect_vec();
    let meant = given.map(|given| input::pick(kind, given, &known, |name| name.as_str()).copied());
    let meant = meant.transpose()?;
    Ok(move |name: &String| meant.is_none_or(|meant| meant == name))
}

fn heading(place: &str, question: &Question) -> String {
    let mut facts =
        vec![question.query.text.clone(), format!("slices: {}", question.slices.join(", "))];
    facts.extend(question.query.date.as_ref().map(|date| format!("asked on: {date}")));
    for (what, sessions) in [("evidence", &question.evidence), ("outdated", &question.outdated)] {
        facts.extend(
            (!sessions.is_empty())
                .then(|| format!("{what}: sessions {}", sessions.iter().join(", "))),
        );
    }
    facts.extend(question.caveat.as_ref().map(|caveat| format!("known fault: {caveat}")));
    part(&format!("{} ({place})", question.id), &facts.join("\n")).trim_start().to_owned()
}

fn cell(history: &History<'_>, trace: &Trace) -> Result<String, Error> {
    let system = history.system(trace);
    let reader = history.reader(trace).map(|reader| format!(", {reader}")).unwrap_or_default();
    let repeat = if history.plan.repeats > 1 {
        format!(", repeat {}", trace.cell.repeat)
    } else {
        String::new()
    };
    let mut page = format!("\n=== {}, {}{reader}{repeat}\n", system.label, system.setting);
    if let Ok(context) = trace.context {
        let hits = history.hits(context)?;
        page += &part(&format!("Retrieved ({})", hits.len()), &hits.iter().map(hit).join("\n"));
        if let Ok(answer) = &trace.answer {
            page += &asked(history, trace, &hits, answer);
            page += &part("Answered", &answer.text);
            page += &judged(history, trace, answer);
        }
    }
    let outcome = match (&trace.shares, trace.score()) {
        (Err(failure), _) => format!("none ({failure})"),
        (Ok(_), score) => format!("{:.3}", score.unwrap_or(f64::NAN)),
    };
    Ok(page + &format!("\nScore: {outcome}\n"))
}

fn hit(hit: &Hit) -> String {
    let score = hit.score.map(|score| format!(", {score:.2}")).unwrap_or_default();
    format!(
        "[session {}{score}] {}",
        hit.sessions.iter().join(", "),
        excerpt(&hit.text.replace('\n', " "), 160)
    )
}

/// The prompt is made again from what it was made of, which the ledger holds once.
fn asked(history: &History<'_>, trace: &Trace, hits: &[Hit], answer: &Answered) -> String {
    let is_built_in =
        trace.cell.reader.is_none_or(|reader| history.plan.readers[reader].remote.is_none());
    if is_built_in || history.system(trace).is_agent() {
        return String::new();
    }
    let overrides = history.system(trace).overrides(history.variant);
    let (query, layout) =
        (overrides.query(&history.question(trace).query), overrides.layout.as_ref());
    let context = lay_out(hits, answer.hits_cut, layout);
    let was_asked = !hits.is_empty() || layout.is_none_or(|it| it.answer_if_empty.is_none());
    let prompt = answer_prompt(&history.variant.answer_prompt.template, &query, &context);
    let Some(prompt) = prompt.ok().filter(|_| was_asked) else { return String::new() };
    let system = prompt.system.map(|text| part("Asked (system)", &text)).unwrap_or_default();
    system + &part("Asked (user)", &prompt.user)
}

fn judged(history: &History<'_>, trace: &Trace, answer: &Answered) -> String {
    let question = history.question(trace);
    let checks = history.benchmark.checks(&question.query.text, &question.rubric, &answer.text);
    let mut page = String::new();
    for (index, check) in checks.unwrap_or_default().iter().enumerate() {
        let mut lines = String::new();
        if let Check::Ask { variables, passes_on } = check {
            let variables = variables.as_object().into_iter().flatten();
            for (name, value) in variables.filter(|(name, v)| {
                !v.is_null() && !["answer", "question"].contains(&name.as_str())
            }) {
                let _ = writeln!(lines, "{name}: {}", excerpt(&value.to_string(), 400));
            }
            lines += if *passes_on { "" } else { "(passes if the judge says no)\n" };
        }
        for (judge, cast) in history.variant.judges.iter().zip(trace.votes_on(index)) {
            let _ = writeln!(lines, "{} -> {}", judge.name, vote(cast));
        }
        page += &part(&format!("Check {}", index + 1), &lines);
    }
    page
}

fn vote(vote: Result<&Verdict, Failure>) -> String {
    match vote {
        Ok(verdict) => {
            let flag = verdict.flag.iter().map(|flag| format!(" (flagged: {flag})")).join("");
            format!("{}: {}{flag}", if verdict.passed { "pass" } else { "fail" }, verdict.grounds)
        }
        Err(failure) => format!("no vote ({failure})"),
    }
}

/// Everything under a title is indented, so that no text can pass for a title.
fn part(title: &str, body: &str) -> String {
    let body = body.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").join("");
    format!("\n{title}\n{body}")
}
