//! What a store has made and no kept sweep needs.
//!
//! A sweep that is no longer kept loses its memories and its copy of the data. Its questions,
//! contexts, answers, verdicts and calls stay, so its report does.

use std::collections::HashSet;
use std::time::Duration;

use memsweep_domain::job::Output;
use memsweep_domain::{BadInput, Key};
use memsweep_proto::v1::{self, CleanReply, CleanRequest};
use memsweep_store::{Error, Ledger, Namespace, Revision};

/// What a request would delete. Finding it only reads, and takes far longer than deleting it.
#[derive(Default)]
pub(crate) struct Cleanup {
    /// The inject jobs whose memories go.
    memories: Vec<Key>,
    blobs: Vec<Key>,
    forgotten: Vec<String>,
    reply: CleanReply,
}

impl Cleanup {
    pub(crate) fn apply(self, ledger: &Ledger) -> Result<CleanReply, Error> {
        // Memories first, so that nothing is ever searched while it is being deleted.
        self.memories.into_iter().try_for_each(|job| ledger.mark_gone(job))?;
        if !self.blobs.is_empty() {
            ledger.delete_blobs(self.blobs)?;
        }
        self.forgotten.iter().try_for_each(|name| ledger.forget_namespace(name))?;
        Ok(self.reply)
    }

    /// `is_live` says that a coordinator is running this store, so that what the ledger shows as
    /// running really is.
    pub(crate) fn find(
        ledger: &Ledger,
        request: &CleanRequest,
        is_live: bool,
    ) -> Result<Self, Error> {
        let revisions = ledger.all_revisions()?;
        let leases = if is_live { ledger.leases()? } else { Vec::new() };
        let busy =
            !leases.is_empty() || (is_live && revisions.iter().any(|revision| revision.running));

        // A job that outlives its cancelled sweep may still be writing.
        let mut jobs: HashSet<_> = leases.iter().map(|lease| lease.job).collect();
        let mut blobs = HashSet::new();
        let named = request.sweeps.iter().map(|name| Ok((ledger.find(name)?, name.contains('@'))));
        let named: Vec<_> = named.collect::<Result<_, Error>>()?;
        for revision in &revisions {
            if is_kept(revision, request, &named, is_live)? && revision.plan.answers_from.is_none()
            {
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
        let mut unused = if busy { Vec::new() } else { ledger.blob_sizes()? };
        unused.retain(|(hash, _)| !blobs.contains(hash));
        let mut namespaces = ledger.namespaces()?;
        namespaces.retain(|namespace| namespace.abandoned || !jobs.contains(&namespace.job));

        let mut cleanup = Self::default();
        if request.release {
            let emptied =
                unneeded.iter().filter(|(_, snapshot)| !busy && !blobs.contains(snapshot));
            let in_use = namespaces.iter().filter(|namespace| !namespace.abandoned);
            cleanup.memories =
                emptied.map(|(job, _)| *job).chain(in_use.map(|it| it.job)).collect();
            cleanup.blobs = unused.iter().map(|(hash, _)| *hash).collect();
        }
        let deleted = namespaces.extract_if(.., |it| request.deleted.contains(&it.name));
        cleanup.forgotten = deleted.map(|namespace| namespace.name).collect();
        cleanup.reply = CleanReply {
            namespaces: namespaces.into_iter().map(to_message).collect(),
            blobs: unused.len() as u64,
            blob_bytes: unused.iter().map(|(_, bytes)| bytes).sum(),
            busy,
        };
        Ok(cleanup)
    }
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

fn to_message(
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
