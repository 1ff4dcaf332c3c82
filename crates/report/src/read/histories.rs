//! A revision's histories, as far as each system was needed.

use memsweep_domain::BadInput;
use memsweep_store::Result;

use super::history::{FirstServed, History};
use super::revision::Revision;
use super::stopping::Stopping;

impl Revision<'_> {
    /// Loads one history at a time, so that a large sweep is never all in memory.
    pub(crate) fn histories(&self) -> impl Iterator<Item = Result<History<'_>>> {
        let (stopping, error) = match Stopping::of(self) {
            Ok(stopping) => (stopping, None),
            Err(error) => (None, Some(Err(error))),
        };
        let mut served = FirstServed::default();
        error
            .into_iter()
            .chain(self.places().map(move |place| self.read(place, stopping.as_ref(), &mut served)))
    }

    /// One of those alone, by its place among them.
    pub(crate) fn history(&self, number: usize) -> Result<History<'_>> {
        let place = self.places().nth(number).ok_or(BadInput::new("there is no such history"))?;
        self.read(place, Stopping::of(self)?.as_ref(), &mut FirstServed::default())
    }

    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let benchmarks = self.plan.benchmarks.iter().enumerate();
        benchmarks.flat_map(|(benchmark, it)| {
            (0..it.histories.len()).map(move |history| (benchmark, history))
        })
    }

    /// What a system did past its stop is left out, so that a report does not depend on timing.
    fn read(
        &self,
        (benchmark, index): (usize, usize),
        stopping: Option<&Stopping>,
        served: &mut FirstServed,
    ) -> Result<History<'_>> {
        let mut history = History::read(self, benchmark, index, served)?;
        if let Some(stopping) = stopping {
            let skipped = history.results.extract_if(.., |it| stopping.skips(it.cell));
            history.skipped =
                skipped.filter(|it| !it.jobs.is_empty()).map(|it| it.cell.system).collect();
        }
        Ok(history)
    }
}
