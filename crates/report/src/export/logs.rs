//! What a revision's bridged systems printed, job by job.

use std::collections::HashSet;

use itertools::izip;
use memsweep_domain::input;
use memsweep_domain::job::Stage;
use memsweep_store::Result;
use serde::{Deserialize, Serialize};

use crate::analysis::question::QuestionFilter;
use crate::read::Revision;

#[derive(Serialize, Deserialize)]
pub struct Log {
    /// Its system, stage, history and question.
    pub(crate) job: String,
    pub(crate) text: String,
}

/// With no question in the filter, it takes all. With one, it takes the build of that one's memory too.
pub(crate) fn each(
    revision: &Revision<'_>,
    filter: &QuestionFilter,
    mut emit: impl FnMut(Log) -> Result<()>,
) -> Result<()> {
    let (matcher, wanted) = (filter.matcher(&revision.plan)?, filter.question.trim());
    let (mut seen, mut is_known) = (HashSet::new(), wanted.is_empty());
    for history in revision.histories() {
        let history = history?;
        for result in history
            .results
            .iter()
            .filter(|it| matcher.takes(&history) && matcher.takes_system(history.system(it)))
        {
            let (system, id) = (&history.system(result).label, &history.question(result).id);
            if !wanted.is_empty() && !id.eq_ignore_ascii_case(wanted) {
                continue;
            }
            is_known = true;
            for (stage, job) in
                izip!(Stage::ALL, &result.jobs).filter(|(_, job)| seen.insert(job.key))
            {
                let Some(text) = revision.log(job.key)? else { continue };
                let question = if *stage == Stage::Inject { "" } else { id };
                let job = format!("{system} {stage}: {} {question}", history.location());
                emit(Log { job: job.trim_end().into(), text })?;
            }
        }
    }
    if is_known { Ok(()) } else { Err(input::unknown("question", wanted, &[]).into()) }
}
