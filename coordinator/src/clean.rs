//! What a store has made and no kept sweep needs.
//!
//! A sweep that is no longer kept loses its memories and its copy of the data. Its questions,
//! contexts, answers, verdicts and books stay, so its report does.

use std::collections::HashSet;
use std::time::Duration;

use memsweep_domain::BadInput;
use memsweep_domain::job::Output;
use memsweep_proto::v1::{self, CleanReply, CleanRequest};
use memsweep_store::{Error, Ledger, Namespace, Revision};

/// Does what a request asks. `is_live` says that a coordinator is running this store, so that what
/// the ledger shows as running really is.
pub(crate) fn clean(
    ledger: &Ledger,
    request: &CleanRequest,
    is_live: bool,
) -> Result<CleanReply, Error> {
    let revisions = ledger.all_revisions()?;
    let leases = if is_live { ledger.leases()? } else { Vec::new() };
    let busy = !leases.is_empty() || (is_live && revisions.iter().any(|revision| revision.running));

    // A job that outlives its cancelled sweep may still be writing.
    let mut jobs: HashSet<_> = leases.iter().map(|lease| lease.job).collect();
    let mut blobs = HashSet::new();
    let named = request.sweeps.iter().map(|name| Ok((ledger.find(name)?, name.contains('@'))));
    let named: Vec<_> = named.collect::<Result<_, Error>>()?;
    for revision in &revisions {
        if is_kept(revision, request, &named, is_live)? && revision.plan.answers_from.is_none() {
            jobs.extend(ledger.inject_jobs(revision.id)?);
            blobs.extend(revision.plan.blobs());
        }
        blobs.extend(
            revision.plan.benchmarks.iter().flat_map(|b| &b.histories).map(|h| h.questions),
        );
        let imports = revision.plan.systems.iter().flat_map(|system| &system.setup.imported);
        blobs.extend(imports.map(|imported| imported.answers));
    }
    let gone = ledger.gone()?;
    jobs.retain(|job| !gone.contains(job));

    for job in &jobs {
        blobs.extend(ledger.checkpoints(*job)?);
    }
    let mut unneeded = Vec::new();
    for (job, output) in ledger.results_with_blobs()? {
        match (output.snapshot(), output) {
            (Some(snapshot), _) if jobs.contains(&job) => _ = blobs.insert(snapshot),
            (Some(snapshot), _) => unneeded.push((job, snapshot)),
            (None, Output::Context(hits)) => _ = blobs.insert(hits),
            (None, _) => {}
        }
    }
    let mut spare = if busy { Vec::new() } else { ledger.blob_sizes()? };
    spare.retain(|(hash, _)| !blobs.contains(hash));
    let mut namespaces = ledger.namespaces()?;
    namespaces.retain(|namespace| namespace.abandoned || !jobs.contains(&namespace.job));

    if request.release {
        // First of all, so that nothing is ever searched while it is being deleted.
        let emptied = unneeded.iter().filter(|(_, snapshot)| !busy && !blobs.contains(snapshot));
        let in_use = namespaces.iter().filter(|namespace| !namespace.abandoned);
        for job in emptied.map(|(job, _)| *job).chain(in_use.map(|namespace| namespace.job)) {
            ledger.mark_gone(job)?;
        }
        ledger.delete_blobs(spare.iter().map(|(hash, _)| *hash))?;
    }
    for namespace in
        namespaces.extract_if(.., |namespace| request.deleted.contains(&namespace.name))
    {
        ledger.forget_namespace(&namespace.name)?;
    }
    Ok(CleanReply {
        namespaces: namespaces.into_iter().map(on_the_wire).collect(),
        blobs: spare.len() as u64,
        blob_bytes: spare.iter().map(|(_, bytes)| bytes).sum(),
        busy,
    })
}

/// `named` has each revision that the request names, and whether it means that one alone.
fn is_kept(
    revision: &Revision,
    request: &CleanRequest,
    named: &[(Revision, bool)],
    is_live: bool,
) -> Result<bool, BadInput> {
    let is_named = named.iter().any(|(named, alone)| {
        if *alone { named.id == revision.id } else { named.plan.name == revision.plan.name }
    });
    if is_live && revision.running {
        let error = BadInput::new(format!("`{}` is running", revision.plan.name));
        return if is_named { Err(error.hint("cancel it first")) } else { Ok(true) };
    }
    Ok(match request.older_than_seconds.map(Duration::from_secs) {
        Some(limit) => revision.age < limit || !(is_named || named.is_empty()),
        None => !is_named,
    })
}

fn on_the_wire(
    Namespace { name, sweep, system, provider, handle, key_fingerprint, inherited, .. }: Namespace,
) -> v1::Namespace {
    v1::Namespace {
        name,
        sweep,
        system_json: system,
        provider_json: provider,
        handle_json: handle,
        key_fingerprint,
        inherited,
    }
}
