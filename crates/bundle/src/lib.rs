//! Bundles: one revision in one file, which anyone can check and take into a store of their own.
//!
//! - `format` is the file, line by line, and `limits` bounds the memory that reading one takes.
//! - `pack` writes a revision out, less its secrets.
//! - `unpack` reads a file into a ledger: a scratch one, to be verified or copied into a store.
//! - `cells` follows each cell from the plan to its verdicts, `figures` recomputes the report, and
//!   `verification` collects what they find.

mod cells;
mod figures;
mod format;
mod limits;
mod pack;
mod unpack;
mod verification;

use std::fs::File;

use memsweep_domain::plan::Plan;
use memsweep_domain::{BadInput, Key};
use memsweep_planner::prepare::sweep_name;
use memsweep_store::{Error, Ledger, Seed};

use self::format::{Header, Reader};
pub use self::pack::pack;
pub use self::verification::{Checked, Fault, Verification};

/// Checks a bundle against itself. An error means that the file cannot be read as one.
pub fn verify(file: &File) -> Result<Verification, Error> {
    let ((mut reader, plan), ledger) = (Reader::open(file)?, Ledger::scratch()?);
    let header = reader.header.clone();
    let mut verification = Verification::new(&header, &plan);
    let seed = ledger.seed(&plan, header.revision, &header.ran_with, Key([0; 32]))?;
    let contents = unpack::unpack(&mut reader, &ledger, seed, |job| job, &mut verification)?;
    verification.digest = reader.digest();
    verification.is_whole =
        cells::check(&ledger, seed.revision, &plan, &contents, &mut verification)?;
    if verification.is_whole {
        figures::check(&ledger, &plan.name, contents.figures.as_ref(), &mut verification)?;
    } else {
        verification.skip("scores and cost, which cannot be recomputed from what is here");
    }
    Ok(verification)
}

/// A verified bundle's sweep in a scratch ledger, from which a store's writer only has to copy it.
///
/// Its jobs have keys that no other sweep can have, so it replaces no result and lends none.
pub struct Unpacked {
    scratch: Ledger,
    seed: Seed,
    plan: Plan,
    header: Header,
    digest: Key,
}

impl Unpacked {
    /// `name` takes the place of the sweep's own.
    pub fn new(file: &File, verified: &Verification, name: Option<&str>) -> Result<Self, Error> {
        let origin = verified.seed_note()?;
        let (mut reader, mut plan) = Reader::open(file)?;
        let (header, digest) = (reader.header.clone(), verified.digest);
        plan.name = sweep_name(name.unwrap_or(&plan.name)).map_err(|error| error.at("--name"))?;
        memsweep_planner::prepare::add_note(&mut plan, &origin);
        let scratch = Ledger::scratch()?;
        let seed = scratch.seed(&plan, header.revision, &header.ran_with, digest)?;
        let own_key = |job| Key::of("seeded", &(&plan.name, digest, job));
        unpack::unpack(&mut reader, &scratch, seed, own_key, &mut Verification::default())?;
        if reader.digest() != digest {
            return Err(BadInput::new("the bundle changed while it was being read").into());
        }
        Ok(Self { scratch, seed, plan, header, digest })
    }

    /// Puts the sweep in a store, whole or not at all, and gives it as `NAME@NUMBER`. If the store has
    /// it already, this replaces any of its blobs that are damaged.
    pub fn seed(&self, ledger: &Ledger) -> Result<String, Error> {
        let Self { plan, header, digest, .. } = self;
        let seeded = format!("{}@{}", plan.name, header.revision);
        if ledger.seeded_from(&plan.name)? == Some(*digest) {
            return ledger.atomically(|| ledger.copy_blobs(&self.scratch)).map(|()| seeded);
        }
        if ledger.sweeps()?.iter().any(|known| known.to_lowercase() == plan.name.to_lowercase()) {
            let cause = format!("the store has a sweep called `{}` already", plan.name);
            return Err(BadInput::new(cause).hint("give this one another with --name").into());
        }
        ledger.atomically(|| {
            let seed = ledger.seed(plan, header.revision, &header.ran_with, *digest)?;
            ledger.copy_blobs(&self.scratch)?;
            ledger.copy_seed(seed, &self.scratch, self.seed).map(|()| seeded)
        })
    }
}
