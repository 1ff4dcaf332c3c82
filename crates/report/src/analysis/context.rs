//! How much each system puts before the reader, and in what form.

use std::collections::HashMap;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_store::Result;

use crate::read::{CellResult, History};

/// Contexts that differ by more than this factor are warned of.
const MAX_RATIO: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ContextShape {
    tokens: usize,
    /// Whether the reader sees a session or a date with some hit. `None` if there are no hits.
    has_headers: Option<bool>,
}

/// Measures each context once, since all of a history's questions may share a large one.
#[derive(Default)]
pub(super) struct ContextShapes {
    /// The benchmark, history and system of those in `known`.
    of: [usize; 3],
    known: HashMap<(Key, usize), ContextShape>,
}

impl ContextShapes {
    /// `None` if what the reader was shown is not known.
    pub(super) fn shape(
        &mut self,
        history: &History<'_>,
        result: &CellResult,
    ) -> Result<Option<ContextShape>> {
        let (system, cell) = (history.system(result), result.cell);
        let cut = match &result.answer {
            Ok(answer) => Some(answer.hits_cut),
            Err(_) => (cell.reader.is_none() || !system.is_fitted()).then_some(0),
        };
        let is_shown = system.has_context() && !system.is_agent();
        let (Ok(context), Some(cut), true) = (&result.context, cut, is_shown) else {
            return Ok(None);
        };
        let of = [cell.benchmark, cell.history, cell.system];
        if std::mem::replace(&mut self.of, of) != of {
            self.known.clear();
        }
        if let Some(shape) = self.known.get(&(*context, cut)) {
            return Ok(Some(*shape));
        }
        let (hits, layout) =
            (history.hits(*context)?, system.overrides(history.variant).layout.as_ref());
        let shows_origin = layout.is_none_or(|it| {
            ["{session}", "{date}", "{time}"].iter().any(|name| it.entry.contains(name))
        });
        let has_origin = hits.iter().any(|hit| hit.date.is_some() || !hit.sessions.is_empty());
        let shape = ContextShape {
            tokens: memsweep_benchmarks::context_tokens(&hits, cut, layout),
            has_headers: (!hits.is_empty()).then_some(shows_origin && has_origin),
        };
        self.known.insert((*context, cut), shape);
        Ok(Some(shape))
    }
}

/// The mean for a question.
pub(super) fn mean_tokens(contexts: &[ContextShape]) -> Option<f64> {
    let sum: usize = contexts.iter().map(|it| it.tokens).sum();
    (!contexts.is_empty()).then(|| sum as f64 / contexts.len() as f64)
}

pub(super) fn has_headers(contexts: &[ContextShape]) -> Option<bool> {
    contexts.iter().filter_map(|it| it.has_headers).max()
}

/// A warning if some of these systems, each with its mean tokens, show the reader far more than others.
pub(super) fn size_warning<'a>(
    place: &str,
    sizes: impl Iterator<Item = (&'a str, f64)>,
) -> Option<String> {
    let sizes = sizes.filter(|(_, tokens)| *tokens > 0.0);
    let ((small, least), (large, most)) =
        sizes.minmax_by(|a, b| a.1.total_cmp(&b.1)).into_option()?;
    (most > MAX_RATIO * least).then(|| format!(
        "Warning: on {place}, {large} gives the reader {most:.0} tokens a question, and {small} {least:.0}."
    ))
}
