//! The faults that only a SubtleMemory bundle can have.

use memsweep_domain::BadInput;
use serde_json::Value;

use super::files::{CASES, SESSIONS};
use crate::fault::{Fault, items, repeated_ids, text};
use crate::load::{Folder, HistoryPath, json};

/// A shorter chat cannot carry a fact in passing.
const MIN_MESSAGES: usize = 4;

pub(super) fn audit(bundle: &HistoryPath) -> Result<Vec<Fault>, BadInput> {
    let folder = Folder::open(&bundle.path)?;
    let read = |name| json::read::<Vec<Value>>(folder.required(name)?);
    let (sessions, cases) = (read(SESSIONS)?, read(CASES)?);

    let mut faults = repeated_ids(CASES, &cases, "instance_id");
    for session in sessions.iter().filter(|it| items(&it["history"]).len() < MIN_MESSAGES) {
        let how = format!("it has fewer than {MIN_MESSAGES} messages");
        faults.push(Fault::new("stub_session", text(&session["session_id"]), how));
    }
    for case in &cases {
        let (id, named) = (text(&case["case_id"]), items(&case["session_ids"]));
        let mut fault = |kind, how: String| faults.push(Fault::new(kind, id, how));
        if named.is_empty() {
            fault("unsupported", "it names no session".to_owned());
        }
        for session in sessions.iter().filter(|session| named.contains(&session["session_id"])) {
            if ![id, ""].contains(&text(&session["case_id"])) {
                fault("unsupported", format!("{} is another case's", session["session_id"]));
            }
        }
        for asked in items(&case["qas"]) {
            let wrong = items(&asked["incorrect_answers"]);
            for answer in items(&asked["correct_answers"]).iter().filter(|it| wrong.contains(it)) {
                fault("wrong_key", format!("{answer} is both correct and incorrect"));
            }
        }
    }
    Ok(faults)
}
