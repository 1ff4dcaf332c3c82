//! The backup of one sweep. Its memories' keys come from its plan, which the store cannot read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use memsweep_domain::BadInput;
use memsweep_store::{Ledger, Result};

use crate::environments::key_of;
use crate::tasks::{Order, Tasks};

/// Copies a store, or one sweep of it with all its revisions, into an empty folder. Gives the copy's file.
pub fn backup(ledger: &Ledger, sweep: Option<&str>, folder: &Path) -> Result<PathBuf> {
    let Some(sweep) = sweep else { return ledger.copy(folder) };
    if sweep.contains('@') {
        let error = BadInput::new("a backup has all of a sweep's revisions").at("--sweep");
        return Err(error.hint("leave the number out, or use `bundle`").into());
    }
    let (name, mut keys) = (ledger.find(sweep)?.plan.name, HashSet::new());
    for revision in ledger.revisions_of(&name)? {
        let tasks = Tasks::new(revision.plan, |questions| ledger.document(questions))?;
        keys.extend(tasks.plan.systems.iter().filter_map(|system| key_of(&system.setup)));
        let cells = tasks.cells(Order::BySystem).filter(|cell| cell.question == 0);
        keys.extend(cells.map(|cell| tasks.memory(cell)));
    }
    ledger.only(&name, keys)?.copy(folder)
}
