//! Drops the unrelated cases that are too like one about the user, since they could bear on its answer.

use std::collections::BTreeSet;

use itertools::{Itertools, izip};
use memsweep_domain::Failure;

use super::case::Draft;
use crate::filter_stats::{Filter, Stage};
use crate::pipeline::Pipeline;

/// The paper's threshold for a cosine. With no embedder it is the share of a case's longer words.
const TOO_CLOSE: f64 = 0.4;

const BY_WORDS: Filter = Filter(Stage::Assembly, "an unrelated case is unlike the user's own");
const BY_EMBEDDING: Filter =
    Filter(Stage::Assembly, "an unrelated case's embedding is far from the user's own");

/// Takes one persona's cases.
pub(super) async fn distinct(
    drafts: Vec<Draft>,
    pipeline: &Pipeline<'_>,
) -> Result<Vec<Draft>, Failure> {
    let texts = drafts.iter().map(|draft| draft.case.text()).collect_vec();
    let vectors = match &pipeline.models {
        Some(models) => models.embed(&texts).await?,
        None => None,
    };
    let words = texts.iter().map(|text| longer_words(text)).collect_vec();
    let likeness = |one: usize, other: usize| match &vectors {
        Some(vectors) => cosine(&vectors[one], &vectors[other]),
        None => words[one].intersection(&words[other]).count() as f64 / words[one].len() as f64,
    };
    let related = drafts.iter().positions(|draft| draft.case.is_about_user).collect_vec();
    let filter = if vectors.is_some() { BY_EMBEDDING } else { BY_WORDS };
    let is_kept = |(index, draft): &(usize, Draft)| {
        let is_close = || related.iter().any(|other| likeness(*index, *other) > TOO_CLOSE);
        draft.case.is_about_user || pipeline.stats.note(filter, !is_close())
    };
    Ok(drafts.into_iter().enumerate().filter(is_kept).map(|(_, draft)| draft).collect())
}

fn longer_words(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3);
    words.map(str::to_lowercase).collect()
}

fn cosine(one: &[f32], other: &[f32]) -> f64 {
    let dot = |a, b| izip!(a, b).map(|(a, b): (&f32, &f32)| f64::from(a * b)).sum::<f64>();
    dot(one, other) / (dot(one, one) * dot(other, other)).sqrt()
}
