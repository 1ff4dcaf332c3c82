//! `memsweep backup`.

use std::path::Path;

use memsweep_client::Error;
use memsweep_domain::BadInput;

use crate::output::say;
use crate::signals::Signals;
use crate::target::TargetArgs;

pub(crate) async fn command(folder: &Path, target: TargetArgs) -> Result<(), Error> {
    if folder.symlink_metadata().is_ok() {
        let error = BadInput::new("this exists already").at(folder.display());
        return Err(error.hint("name a new folder").into());
    }
    let client = target.connect(None).await?;
    let backup =
        Signals::interruptible(client.backup(folder), "stopped, and no backup was written");
    let (folder, megabytes) = (folder.display(), backup.await? as f64 / 1e6);
    say(format!("Wrote {folder} ({megabytes:.1} MB). It is a store: restore it with --store."));
    Ok(())
}
