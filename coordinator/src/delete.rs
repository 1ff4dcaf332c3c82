//! What deleting a sweep would take with it, and whether it may be deleted now.

use std::collections::HashSet;

use memsweep_domain::{BadInput, input};
use memsweep_proto::v1::{DeleteReply, DeleteRequest};
use memsweep_store::{Lease, Ledger, Result};

/// Erases the sweep's rows if the request says so and it has no job left. The store then has to be
/// compacted. `is_live` says that what the ledger shows as running really is.
pub(crate) fn delete(
    ledger: &Ledger,
    request: &DeleteRequest,
    is_live: bool,
) -> Result<DeleteReply> {
    if request.sweep.contains('@') {
        let error = BadInput::new("a sweep is deleted with all its revisions");
        return Err(error.hint("leave the number out").into());
    }
    // One that was deleted before may have left namespaces, or bytes that a reader was using.
    let names = [ledger.sweeps()?, ledger.deleted_sweeps()?].concat();
    let sweep = input::pick("sweep", &request.sweep, &names, String::as_str)?;
    let is_alike =
        |other: &&String| *other != sweep && other.to_lowercase() == sweep.to_lowercase();
    if let Some(other) = names.iter().find(is_alike).filter(|_| *sweep != request.sweep) {
        let error = BadInput::new(format!("`{}` may mean `{sweep}` or `{other}`", request.sweep));
        return Err(error.hint("write the name exactly").into());
    }
    let revisions = ledger.revisions_of(sweep)?;
    if is_live && revisions.iter().any(|revision| revision.running) {
        return Err(BadInput::new(format!("`{sweep}` is running")).hint("cancel it first").into());
    }
    let mut jobs = HashSet::new();
    if is_live {
        let is_own = |lease: &Lease| revisions.iter().any(|it| it.id == lease.revision);
        jobs.extend(ledger.leases()?.into_iter().filter(is_own).map(|lease| lease.job));
        // It also pays for calls of jobs that it shares, under another sweep's lease.
        let calls = ledger.open_calls(None)?.into_iter().map(|(_, call)| call);
        jobs.extend(calls.filter(|call| call.sweep == *sweep).map(|call| call.job));
    }
    let mut reply = DeleteReply {
        sweep: sweep.clone(),
        owner: ledger.metadata(sweep)?.owner,
        revisions: revisions.len().try_into().unwrap_or(u32::MAX),
        jobs: jobs.len() as u64,
        sharing: Vec::new(),
    };
    if !request.erase {
        reply.sharing.extend(ledger.sharing_data_with(sweep)?);
    } else if jobs.is_empty() {
        ledger.erase(sweep)?;
    }
    Ok(reply)
}
