//! The sheet of checks for people to label, and reading it back.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use itertools::Itertools;
use memsweep_domain::input::excerpt;
use memsweep_domain::{BadInput, Key};
use memsweep_store::{Error, Ledger};

use crate::redacted::Revision;
use crate::{judging, sheet, trace};

/// By the id of a check, whether a person answered it with yes.
pub type Labels = BTreeMap<String, bool>;

const HEADER: [&str; 7] = ["id", "benchmark", "slice", "question", "answer", "check", "label"];

/// Draws checks from each benchmark, main slice and verdict: one of each, and then in proportion,
/// so that agreement on the sheet stands for agreement on the sweep. It shows neither the verdict
/// nor the system, which would sway whoever labels it.
pub(crate) fn draw(
    ledger: &Ledger,
    revision: &Revision,
    size: NonZeroUsize,
    seed: u64,
) -> Result<String, Error> {
    // Each stratum's count, and as many of its rows as could be drawn.
    let mut strata = BTreeMap::<_, (usize, BTreeMap<Key, [String; 7]>)>::new();
    for history in trace::histories(ledger, revision) {
        let history = history?;
        for item in judging::items(&history).filter(|item| item.decision().is_some()) {
            let (benchmark, question) = (&history.variant.label, item.question);
            let slice = question.slices.first().cloned().unwrap_or_default();
            let (count, rows) =
                strata.entry((benchmark, slice.clone(), item.decision())).or_default();
            let lot = Key::of("lot", &(seed, &item.id));
            *count += 1;
            if rows.len() < size.get() || rows.last_key_value().is_some_and(|(last, _)| lot < *last)
            {
                let checks = history.benchmark.describe(&question.rubric).unwrap_or_default();
                let check = checks.get(item.check).map_or("", String::as_str);
                let row =
                    [&item.id, benchmark, &slice, &question.query.text, item.answer, check, ""];
                rows.insert(lot, row.map(sheet::text));
            }
            if rows.len() > size.get() {
                rows.pop_last();
            }
        }
    }
    if strata.is_empty() {
        return Err(
            BadInput::new(format!("`{}` has no verdicts to label", revision.plan.name)).into()
        );
    }
    let turns = strata.into_values().flat_map(|(count, rows)| {
        let turn =
            move |place: usize| if place == 0 { 0.0 } else { (place as f64 + 0.5) / count as f64 };
        rows.into_iter().enumerate().map(move |(place, (lot, row))| (turn(place), lot, row))
    });
    let turns = turns.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let drawn = turns.unique_by(|(_, lot, _)| *lot).take(size.get());
    // Lots are lower in a larger stratum, so their order would hint at the verdict.
    let rows = drawn.sorted_by_key(|(_, lot, _)| Key::of("order", lot)).map(|(.., row)| row);
    Ok(sheet::for_people(HEADER, rows))
}

/// Reads a sheet with the columns `id` and `label`. A row with no label is passed over.
pub fn read_labels(text: &str) -> Result<Labels, BadInput> {
    let mut labels = Labels::new();
    for row in sheet::read(text, &["id", "label"])? {
        let fail = |cause: String| BadInput::new(format!("line {}: {cause}", row.line));
        let (id, label) = (row.get("id").trim().to_lowercase(), row.get("label").trim());
        let said = match label.to_lowercase().as_str() {
            "" => continue,
            "yes" | "y" | "true" | "1" => true,
            "no" | "n" | "false" | "0" => false,
            _ => {
                let error = fail(format!("`{}` is no label", excerpt(label, 40)));
                return Err(error.hint("answer the `check` with yes or no, or leave it empty"));
            }
        };
        if id.is_empty() {
            return Err(fail("the label has no `id`".into()));
        }
        if labels.insert(id.clone(), said) == Some(!said) {
            return Err(fail(format!("`{}` is labelled both yes and no", excerpt(&id, 40))));
        }
    }
    if labels.is_empty() {
        return Err(BadInput::new("no row has a label").hint("put yes or no under `label`"));
    }
    Ok(labels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_read_or_refused_with_their_line() {
        let read =
            |rows: &str| read_labels(&format!("id,label\n{rows}")).map_err(|error| error.cause);
        assert_eq!(
            read("V1, YES\nv2,\nv3,0\nv1,y"),
            Ok([("v1".into(), true), ("v3".into(), false)].into())
        );
        assert_eq!(read("v1,no\nv2,maybe").unwrap_err(), "line 3: `maybe` is no label");
        assert_eq!(read("v1,no\nv1,yes").unwrap_err(), "line 3: `v1` is labelled both yes and no");
        assert_eq!(read(",no").unwrap_err(), "line 2: the label has no `id`");
        assert_eq!(read("v1,").unwrap_err(), "no row has a label");
    }
}
