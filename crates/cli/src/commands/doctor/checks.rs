//! Prints the result of each check, and counts the failures.

use memsweep_client::Error;
use memsweep_domain::BadInput;
use memsweep_domain::input::printable;

use crate::output::print;

pub(super) type CheckResult = Result<String, BadInput>;

#[derive(Default)]
pub(super) struct Checks {
    pub(super) faults: usize,
}

impl Checks {
    pub(super) fn not_tried(&mut self, system: &str) -> Result<(), Error> {
        self.record(system, Ok(format!("not tried; --system {system} does that")))
    }

    /// Printed at once, since a later check may be slow.
    pub(super) fn record(&mut self, subject: &str, result: CheckResult) -> Result<(), Error> {
        self.faults += usize::from(result.is_err());
        let line = match result {
            Ok(found) => format!("ok     {subject}: {found}"),
            Err(fault) => {
                let hint = fault.hint.as_ref().map(|hint| format!("\n       hint: {hint}"));
                let cause = fault.to_string().replace('\n', "\n       | ");
                format!("FAULT  {subject}: {cause}{}", hint.unwrap_or_default())
            }
        };
        print(&(printable(&line) + "\n"))
    }
}
