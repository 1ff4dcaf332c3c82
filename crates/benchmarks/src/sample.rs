//! Drawing a sample of a benchmark's questions.
//!
//! The order of a draw depends only on the seed and the names, so it is stable, and a larger limit
//! contains a smaller one.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use itertools::Itertools;
use memsweep_domain::history::{History, Question, SessionId};
use memsweep_domain::plan::Sampling;
use memsweep_domain::{BadInput, Key};

use crate::load::{Names, Selection};

/// How many of its last sessions a smoke test keeps besides the evidence.
const RECENT_SESSIONS: usize = 5;

/// Draws `limit` questions. Calls `each`, in the data's order, for each history cut down to them.
///
/// `load` reads a selection. It is called twice, to draw and then for what was drawn, so that only
/// one history's sessions are held at a time.
pub fn sample(
    load: impl Fn(&Selection, &mut dyn FnMut(History)) -> Result<(), BadInput>,
    selection: &Selection,
    sampling: Sampling,
    each: &mut dyn FnMut(History),
) -> Result<(), BadInput> {
    let mut outlines = Vec::new();
    load(selection, &mut |history| outlines.push(History { sessions: Vec::new(), ..history }))?;
    if outlines.is_empty() {
        return Ok(());
    }
    let Sampling { limit, seed, uniform, .. } = sampling;
    let places = if uniform {
        at_random(&outlines, seed, limit.get())
    } else {
        across_slices(&outlines, seed).take(limit.get()).collect()
    };
    let id = |of: &History, question: &Question| key(seed, of, Some(&question.id));
    let drawn: HashSet<_> =
        places.iter().map(|&(h, q)| id(&outlines[h], &outlines[h].questions[q])).collect();

    let names: BTreeSet<_> = places.iter().map(|&(h, _)| &outlines[h].name).collect();
    let names = Names {
        names: names.into_iter().cloned().collect(),
        place: "the sample".into(),
        are_shared: false,
    };
    load(&Selection { personas: Some(names), ..selection.clone() }, &mut |mut history| {
        let mut questions = std::mem::take(&mut history.questions);
        questions.retain(|question| drawn.contains(&id(&history, question)));
        history.questions = questions;
        if sampling.smoke {
            trim_sessions(&mut history);
        }
        if !history.questions.is_empty() {
            each(history);
        }
    })
}

/// A simple random sample, whose plain mean is unbiased.
fn at_random(histories: &[History], seed: u64, limit: usize) -> Vec<(usize, usize)> {
    let all = histories.iter().enumerate().flat_map(|(index, history)| pool(index, history, seed));
    all.k_smallest_by_key(limit, |it| it.order).map(|it| it.place).collect()
}

struct Candidate<'a> {
    /// The indexes of its history and of itself.
    place: (usize, usize),
    main_slice: Option<&'a String>,
    order: Key,
}

/// The cheapest way to try every kind of question: horizons take turns, each uses up one history
/// before it opens the next, and a history gives a question of the slice drawn least so far.
fn across_slices(histories: &[History], seed: u64) -> impl Iterator<Item = (usize, usize)> {
    let mut horizons = pools_by_horizon(histories, seed);
    let mut drawn = HashMap::new();
    std::iter::from_fn(move || {
        let mut pools = horizons.pop_front()?;
        let pool = pools.last_mut()?;
        let rank = |next: &Candidate| (drawn.get(&next.main_slice).copied(), next.order);
        let next = pool.swap_remove((0..pool.len()).min_by_key(|&index| rank(&pool[index]))?);
        *drawn.entry(next.main_slice).or_insert(0_usize) += 1;
        pools.pop_if(|pool| pool.is_empty());
        if !pools.is_empty() {
            horizons.push_back(pools);
        }
        Some(next.place)
    })
}

/// For each horizon, its histories in seeded order, each a pool of questions. None is empty.
fn pools_by_horizon(histories: &[History], seed: u64) -> VecDeque<Vec<Vec<Candidate<'_>>>> {
    let mut shuffled: Vec<_> = histories.iter().enumerate().collect();
    shuffled.retain(|(_, history)| !history.questions.is_empty());
    let horizons = shuffled.iter().map(|(_, history)| &history.horizon).unique().collect_vec();
    shuffled.sort_by_cached_key(|(_, history)| key(seed, history, None));

    let pools = |horizon| {
        let own = shuffled.iter().filter(|(_, history)| &history.horizon == horizon);
        own.map(|&(index, history)| pool(index, history, seed)).collect()
    };
    horizons.into_iter().map(pools).collect()
}

fn pool(index: usize, history: &History, seed: u64) -> Vec<Candidate<'_>> {
    let candidates = history.questions.iter().enumerate().map(|(position, question)| Candidate {
        place: (index, position),
        main_slice: question.slices.first(),
        order: key(seed, history, Some(&question.id)),
    });
    candidates.collect()
}

fn key(seed: u64, history: &History, question: Option<&str>) -> Key {
    Key::of("sample", &(seed, &history.horizon, &history.name, question))
}

/// Keeps the evidence, the last few sessions and the one before each cut-off, and numbers them from 1 again.
fn trim_sessions(History { sessions, questions, .. }: &mut History) {
    let evidence = questions.iter().flat_map(|question| question.evidence.iter().copied());
    let recent = sessions.iter().rev().take(RECENT_SESSIONS).map(|session| session.id);
    let cutoffs = questions.iter().filter_map(|question| question.cutoff.map(SessionId));
    let kept: BTreeSet<_> = evidence.chain(recent).chain(cutoffs).collect();
    let new_ids: HashMap<_, _> = kept.into_iter().zip((1..).map(SessionId)).collect();
    let renumber = |id: &mut SessionId| new_ids.get(id).map(|new| *id = *new).is_some();

    sessions.retain_mut(|session| renumber(&mut session.id));
    for question in questions {
        question.evidence.retain_mut(renumber);
        question.outdated.retain_mut(renumber);
        question.continued.retain_mut(renumber);
        question.cutoff = question.cutoff.map(|last| new_ids[&SessionId(last)].0);
    }
}
