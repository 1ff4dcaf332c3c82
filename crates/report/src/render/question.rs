//! Writes one question in full, as text.

use itertools::Itertools;
use memsweep_domain::history::{Hit, Question, Session};
use memsweep_domain::input::{excerpt, printable};

use super::scores::MISSED_AT;
use crate::analysis::question::{CellDetail, CheckDetail, QuestionDetail};

pub(super) fn write(detail: &QuestionDetail) -> String {
    let QuestionDetail { location, question, cells, missed_sessions, other_locations } = detail;
    let mut page = heading(location, question) + &cells.iter().map(cell).join("");
    if !other_locations.is_empty() {
        let title = "Also asked in (choose with --horizon and --history)";
        page += &section(title, &other_locations.join("\n"));
    }
    match missed_sessions {
        Some(sessions) => page.extend(sessions.iter().map(missed)),
        None => page += &section("Missed evidence", "The store has no copy of the conversations."),
    }
    printable(&page)
}

fn missed(session: &Session) -> String {
    let date = session.date.iter().map(|date| format!(", {date}")).join("");
    section(&format!("Missed evidence: session {}{date}", session.id), &session.transcript())
}

fn heading(location: &str, question: &Question) -> String {
    let mut facts =
        vec![question.query.text.clone(), format!("slices: {}", question.slices.join(", "))];
    facts.extend(question.query.date.as_ref().map(|date| format!("asked on: {date}")));
    facts.extend(question.cutoff.map(|session| format!("asked after session {session}")));
    for (what, ids) in [("evidence", &question.evidence), ("outdated", &question.outdated)] {
        if !ids.is_empty() {
            facts.push(format!("{what}: sessions {}", ids.iter().join(", ")));
        }
    }
    facts.extend(question.caveat.as_ref().map(|caveat| format!("known fault: {caveat}")));
    section(&format!("{} ({location})", question.id), &facts.join("\n")).trim_start().to_owned()
}

fn cell(cell: &CellDetail) -> String {
    let reader = cell.answer_model.iter().map(|reader| format!(", {reader}")).join("");
    let repeat = cell.repeat.iter().map(|repeat| format!(", repeat {repeat}")).join("");
    let mut page = format!("\n=== {}, {}{reader}{repeat}\n", cell.system, cell.setting);
    if let Some(hits) = &cell.hits {
        page += &section(&format!("Retrieved ({})", hits.len()), &hits.iter().map(hit).join("\n"));
    }
    if !cell.missed_evidence.is_empty() {
        let sessions = format!("sessions {}", cell.missed_evidence.iter().join(", "));
        page += &section("Evidence not retrieved (printed at the end)", &sessions);
    }
    let [system, user] = cell.prompt.as_ref().unwrap_or(&[None, None]);
    for (title, text) in
        [("Asked (system)", system), ("Asked (user)", user), ("Answered", &cell.answer)]
    {
        page.extend(text.as_ref().map(|text| section(title, text)));
    }
    page.extend((1..).zip(&cell.checks).map(|(n, it)| section(&format!("Check {n}"), &check(it))));
    let score = match &cell.score {
        Ok(score) => format!("{:.3}", score.unwrap_or(f64::NAN)),
        Err(failure) => format!("none ({failure})"),
    };
    page.extend(["\nScore: ", &score, "\n"]);
    page.extend(cell.missed_at.map(|step| format!("Missed: {}\n", MISSED_AT[step as usize])));
    page
}

fn hit(Hit { text, sessions, score, .. }: &Hit) -> String {
    let score = score.map(|score| format!(", {score:.2}")).unwrap_or_default();
    let text = excerpt(&text.replace('\n', " "), 160);
    format!("[session {}{score}] {text}", sessions.iter().join(", "))
}

fn check(CheckDetail { variables, passes_on, votes }: &CheckDetail) -> String {
    let mut lines = (variables.as_object().into_iter().flatten())
        .filter(|(name, value)| {
            !value.is_null() && !["answer", "question"].contains(&name.as_str())
        })
        .map(|(name, value)| format!("{name}: {}\n", excerpt(&value.to_string(), 400)))
        .join("");
    lines += if *passes_on { "" } else { "(passes if the judge says no)\n" };
    lines.extend(votes.iter().map(|(judge, vote)| match vote {
        Ok(verdict) => {
            let flag = verdict.flag.iter().map(|flag| format!(" (flagged: {flag})")).join("");
            let outcome = if verdict.passed { "pass" } else { "fail" };
            format!("{judge} -> {outcome}: {}{flag}\n", verdict.grounds)
        }
        Err(failure) => format!("{judge} -> no vote ({failure})\n"),
    }));
    lines
}

/// The body is indented, so that no line of it can be mistaken for a title.
fn section(title: &str, body: &str) -> String {
    let body = body.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").join("");
    format!("\n{title}\n{body}")
}
