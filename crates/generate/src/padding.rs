//! Lengthens a history with sessions of near misses and small talk.

use itertools::{Itertools, chain};
use memsweep_benchmarks::BYTES_PER_TOKEN;
use memsweep_domain::Result;
use memsweep_domain::history::{Turn, transcript};

use crate::script::{Script, Utterance};
use crate::templates::Templater;

/// The most near misses that one session holds.
pub(crate) const NEAR_MISSES: usize = 3;

/// A session's dialogue, with the index of its script unless it is padding.
pub(crate) type Placed = (Option<usize>, Vec<Turn>);

/// The dialogues that were kept, in order, with as much between them as brings them to `tokens`.
///
/// Padding has a random stream of its own, so the questions are the same at every length.
pub(crate) fn pad<'a>(
    templater: &Templater<'a>,
    benchmark: &str,
    tokens: Option<usize>,
    dialogues: impl IntoIterator<Item = Option<Vec<Turn>>>,
    mut near_miss: impl FnMut(&mut Templater<'a>) -> Result<Option<Utterance>>,
) -> Result<Vec<Placed>> {
    let mut templater = templater.fork("padding");
    let kept = dialogues.into_iter().enumerate();
    let kept = kept.filter_map(|(index, turns)| Some((Some(index), turns?))).collect_vec();
    let mut bytes: usize = kept.iter().map(|(_, turns)| transcript(turns).len()).sum();
    let mut gaps = vec![Vec::new(); kept.len() + 1];
    while bytes < tokens.unwrap_or(0) * BYTES_PER_TOKEN {
        let count = templater.rng.within(1..=NEAR_MISSES);
        let said =
            (0..count).filter_map(|_| near_miss(&mut templater).transpose()).try_collect()?;
        let turns = Script::new(&mut templater, benchmark, None, said)?.plain;
        bytes += transcript(&turns).len();
        gaps[templater.rng.below(kept.len() + 1)].push((None, turns));
    }
    let mut kept = kept.into_iter();
    Ok(gaps.into_iter().flat_map(|gap| chain(gap, kept.next())).collect())
}
