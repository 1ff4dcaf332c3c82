//! Which of B's series is set against each of A's.

use itertools::Itertools;

use crate::marks::Series;
use crate::page::system_name;

pub(super) type Lineup<'a> = Vec<(&'a Series<'a>, Option<&'a Series<'a>>)>;

/// Benchmarks, systems and readers go together by name. Where each side has only one, those two do,
/// whatever they are called: that is the thing that was changed.
pub(super) fn pairs<'a>(of_a: &'a [Series<'a>], of_b: &'a [Series<'a>]) -> Lineup<'a> {
    let names: [fn(&Series<'_>) -> String; 3] = [
        |series| series.benchmark.label.clone(),
        |series| system_name(&series.system.label, series.system.setting),
        |series| series.reader.map(|reader| reader.name.clone()).unwrap_or_default(),
    ];
    let counterpart = |a: &Series<'_>| {
        let alike =
            |b: &&Series<'_>| (&b.benchmark.name, b.metric) == (&a.benchmark.name, a.metric);
        let (ours, theirs) = (of_a.iter().filter(alike), of_b.iter().filter(alike));
        let is_lone = names
            .map(|name| ours.clone().map(name).all_equal() && theirs.clone().map(name).all_equal());
        let goes_with = |b: &&Series<'_>| {
            names.iter().zip(is_lone).all(|(name, lone)| lone || name(a) == name(b))
        };
        theirs.clone().find(goes_with)
    };
    of_a.iter().map(|a| (a, counterpart(a))).collect()
}
