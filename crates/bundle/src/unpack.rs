//! Reading a bundle's lines into a ledger, with the checks that need no other line.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use memsweep_domain::money::Usage;
use memsweep_domain::plan::Cell;
use memsweep_domain::{Failure, Key};
use memsweep_proto::to_json;
use memsweep_store::{Blob, Booked, Ledger, Result, Seed};

use super::format::{Call, Figures, Job, Line, Reader, State, Tokens};
use super::limits::{MAX_VALUES, check_values};
use super::pack::NO_DETAIL;
use super::verification::Verification;

/// Thirty years. Sums of times that are longer still could overflow.
const MAX_SECONDS: f64 = 1e9;

/// The parts of a bundle that a ledger has no table for.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) builds: HashMap<Cell, Option<Key>>,
    /// Each job, with the first call that it refers to and the bundle lacks.
    pub(super) jobs: HashMap<Key, Option<u32>>,
    /// Blobs whose text does not have their hash.
    pub(super) altered: HashSet<Key>,
    pub(super) figures: Option<Figures>,
}

/// Reads all that follows the plan. `own_key` gives the key that a job is to have in the ledger.
pub(super) fn unpack(
    reader: &mut Reader<'_>,
    ledger: &Ledger,
    seed: Seed,
    own_key: impl Fn(Key) -> Key,
    verification: &mut Verification,
) -> Result<Contents> {
    let (mut contents, mut calls) = (Contents::default(), HashSet::new());
    loop {
        let line = reader.next()?;
        if !times(&line).iter().all(|seconds| (0.0..MAX_SECONDS).contains(seconds)) {
            return Err(reader.line_error("it has a time that nothing can have taken").into());
        }
        match line {
            Line::Blob { hash, text } => {
                check_values(text.as_bytes(), MAX_VALUES)
                    .map_err(|what| reader.line_error(&what))?;
                if ledger.put_blob(&Blob::pack(text.as_bytes()))? != hash {
                    contents.altered.insert(hash);
                }
            }
            Line::Cell(cell) if !is_in_range(cell.at) => {
                return Err(reader.line_error("it has an index that no plan has").into());
            }
            Line::Cell(cell) if !contents.builds.contains_key(&cell.at) => {
                contents.builds.insert(cell.at, cell.build);
                let jobs: Vec<_> = cell.jobs.into_iter().map(&own_key).collect();
                ledger.put_cell(seed.revision, cell.at, &jobs)?;
            }
            Line::Call(call) if calls.insert(call.number) => {
                let (number, stated, booked) = (call.number, call.stated, booked(*call));
                check_charge(number, stated, &booked, verification);
                ledger.seed_call(seed, number, &booked)?;
            }
            Line::Job(mut job) if !contents.jobs.contains_key(&job.key) => {
                let missing = job.calls.extract_if(.., |call| !calls.contains(call)).min();
                contents.jobs.insert(job.key, missing);
                put_job(ledger, seed, Job { key: own_key(job.key), ..job })?;
            }
            Line::Figures(figures) if contents.figures.is_none() => {
                contents.figures = Some(figures);
            }
            Line::Digest(digest) => {
                if digest != reader.digest() {
                    verification.fault("the file does not have its digest, so it has been altered");
                }
                return Ok(contents);
            }
            _ => return Err(reader.line_error("an earlier line is about the same thing").into()),
        }
    }
}

fn times(line: &Line) -> [f64; 2] {
    match line {
        Line::Call(call) => [call.seconds, call.waited],
        Line::Job(Job { state: State::Done { seconds, .. }, .. }) => [*seconds; 2],
        _ => [0.0; 2],
    }
}

fn check_charge(number: u32, stated: bool, call: &Booked, verification: &mut Verification) {
    verification.checked.calls += 1;
    let Some(usage) = call.usage else { return };
    if stated {
        verification.skip("charges that a provider stated, and no price gives");
    } else if usage.cost(call.price.as_ref()) != call.charge {
        let model = &call.model;
        verification.fault(format!("call {number} to {model} is not charged what its tokens cost"));
    }
}

fn put_job(ledger: &Ledger, seed: Seed, Job { key, stage, calls, state }: Job) -> Result<()> {
    calls.into_iter().try_for_each(|call| ledger.seed_use(seed, key, call))?;
    match state {
        State::Done { output, reused, seconds } => {
            if reused {
                ledger.seed_reuse(key)?;
            }
            ledger.put_result(seed.revision, key, &output, Duration::from_secs_f64(seconds))
        }
        State::Failed { reason, partial } => {
            let failure = Failure::new(reason, NO_DETAIL);
            ledger.park(seed.revision, key, stage, &failure, partial.as_ref())
        }
        State::Pending => Ok(()),
    }
}

fn booked(call: Call) -> Booked {
    let Call { key, model, served, price, charge, host, seconds, waited, .. } = call;
    let usage = call.tokens.map(|Tokens { input, cached, cache_write, output, reasoning }| Usage {
        input_tokens: input,
        cached_tokens: cached,
        cache_write_tokens: cache_write,
        output_tokens: output,
        reasoning_tokens: reasoning,
        stated_cost: None,
        tier: None,
    });

    let stored = call.reply.map(|reply| to_json(&reply).into_bytes()).unwrap_or_default();
    let (ours, reply) = (call.paid_here, call.useful.then_some(stored));
    Booked { key, model, ours, served, price, charge, usage, host, seconds, waited, reply }
}

fn is_in_range(Cell { benchmark, history, system, question, reader, .. }: Cell) -> bool {
    let indexes = [benchmark, history, system, question, reader.unwrap_or(0)];
    indexes.iter().all(|index| u32::try_from(*index).is_ok())
}
