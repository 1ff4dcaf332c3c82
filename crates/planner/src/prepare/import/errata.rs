//! The questions that a benchmark's `exclude` and `errata` name.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use memsweep_benchmarks::Selection;
use memsweep_domain::history::{History, Question};
use memsweep_domain::{BadInput, Result};

use super::files;
use super::index::Index;
use crate::prepare::benchmarks::BenchmarkSpec;

/// Each one's horizon, history and id. Names are looked up in all of the data, so that a misspelt
/// one is found whichever part is run.
pub(crate) fn excluded(spec: &BenchmarkSpec, root: &Path) -> Result<BTreeSet<[String; 3]>> {
    if spec.exclude.is_none() && spec.errata.is_none() {
        return Ok(BTreeSet::new());
    }
    let (mut names, mut questions) = (Vec::new(), Vec::new());
    spec.benchmark.load(
        root,
        &Selection { protocol: spec.selection.protocol, ..Selection::default() },
        &mut |History { horizon, name, questions: own, .. }| {
            names.push([horizon, name]);
            questions.push(own);
        },
    )?;
    let all = questions
        .iter()
        .enumerate()
        .flat_map(|(at, own)| (0..own.len()).map(move |number| (at, number)));

    let mut found = Vec::new();
    for (given, place) in
        spec.exclude.iter().flat_map(|it| it.names.iter().map(|name| (name.trim(), &it.place)))
    {
        let named = all
            .clone()
            .filter(|&(at, number)| is_called(given, &names[at], &questions[at][number]))
            .collect_vec();
        if named.is_empty() {
            let error = BadInput::new(format!("{} has no question or slice `{given}`", spec.label));
            return Err(error
                .at(place)
                .hint("write a slice, an id, HISTORY/ID or HORIZON/HISTORY/ID"));
        }
        found.extend(named);
    }
    if let Some(file) = &spec.errata {
        let index = Index::new(spec.benchmark, &spec.label, names.clone(), &questions);
        for row in files::read_errata(file)? {
            found.extend(index.find(&row).map_err(|error| error.at(&row.place))?);
        }
    }
    let name = |(at, number): (usize, usize)| {
        let [horizon, history] = names[at].clone();
        [horizon, history, questions[at][number].id.clone()]
    };
    Ok(found.into_iter().map(name).collect())
}

fn is_called(
    given: &str,
    [horizon, history]: &[String; 2],
    Question { id, slices, .. }: &Question,
) -> bool {
    let paths = [id.clone(), format!("{history}/{id}"), format!("{horizon}/{history}/{id}")];
    paths.iter().chain(slices).any(|name| name.eq_ignore_ascii_case(given))
}
