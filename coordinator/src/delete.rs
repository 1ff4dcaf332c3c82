//! What deleting a sweep would take with it, and whether it may be deleted now.

use memsweep_domain::{BadInput, input};
use memsweep_proto::v1::{DeleteReply, DeleteRequest};
use memsweep_store::{Ledger, Result};

/// Erases the sweep's rows if the request says so and it has no job left. Gives whether the store
/// then has to be compacted. `is_live` says that what the ledger shows as running really is.
pub(crate) fn delete(
    ledger: &Ledger,
    request: &DeleteRequest,
    is_live: bool,
) -> Result<(DeleteReply, bool)> {
    if request.sweep.contains('@') {
        let error = BadInput::new("a sweep is deleted with all its revisions");
        return Err(error.hint("leave the number out").into());
    }
    // One that was deleted before may have left namespaces, or bytes that a reader was using.
    let names = [ledger.sweeps()?, ledger.deleted_sweeps()?].concat();
    let sweep = input::pick("sweep", &request.sweep, &names, String::as_str)?;
    let revisions = ledger.revisions_of(sweep)?;
    if is_live && revisions.iter().any(|revision| revision.running) {
        return Err(BadInput::new(format!("`{sweep}` is running")).hint("cancel it first").into());
    }
    let leases = if is_live { ledger.leases()? } else { Vec::new() };
    let own = leases.iter().filter(|lease| revisions.iter().any(|it| it.id == lease.revision));
    let mut reply = DeleteReply {
        sweep: sweep.clone(),
        owner: ledger.metadata(sweep)?.owner,
        revisions: revisions.len().try_into().unwrap_or(u32::MAX),
        jobs: own.count() as u64,
        sharing: Vec::new(),
    };
    let erases = request.erase && reply.jobs == 0;
    if erases {
        ledger.erase(sweep)?;
    } else if !request.erase {
        reply.sharing.extend(ledger.sharing_data_with(sweep)?);
    }
    Ok((reply, erases))
}
