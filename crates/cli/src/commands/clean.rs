//! `memsweep clean` and `delete`.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use memsweep_client::{CleanOptions, CleanSummary, Client, Deletion, Error};
use memsweep_domain::BadInput;
use memsweep_domain::input::excerpt;
use memsweep_domain::job::SystemSetup;
use memsweep_proto::from_json;
use memsweep_proto::v1::{CleanReply, DeleteReply, Namespace};
use memsweep_store::UNKNOWN_OWNER;

use crate::exit::Exit;
use crate::output::{confirm, confirm_or_refuse, print, say, table};
use crate::target::TargetArgs;

#[derive(Args)]
pub(crate) struct CleanArgs {
    /// Keep this sweep's memories no longer. Its scores, answers and books stay
    #[arg(long, value_name = "NAME[@REVISION]")]
    sweep: Vec<String>,
    /// The same for every revision last run longer ago than this, as in 30d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    #[command(flatten)]
    flags: DeletionFlags,
}

#[derive(Args)]
pub(crate) struct DeleteArgs {
    /// The sweep, with all its revisions
    #[arg(value_name = "NAME")]
    sweep: String,
    #[command(flatten)]
    flags: DeletionFlags,
}

#[derive(Args)]
struct DeletionFlags {
    /// Delete without asking
    #[arg(long)]
    yes: bool,
    /// In a copy of a store, also delete the original's namespaces, as when the original is lost
    #[arg(long)]
    adopt: bool,
    /// Stop listing the namespaces that cannot be found or deleted from here. Any data in them stays
    #[arg(long)]
    forget: bool,
    /// With --coordinator: let the key in a variable be sent to an origin, as for a worker
    #[arg(
        long,
        env = "MEMSWEEP_KEY_ORIGIN",
        value_name = "VARIABLE=ORIGIN",
        value_delimiter = ','
    )]
    key_origin: Vec<String>,
    #[command(flatten)]
    target: TargetArgs,
}

impl DeletionFlags {
    fn options(&self) -> CleanOptions {
        let (adopt, forget, key_origins) = (self.adopt, self.forget, self.key_origin.clone());
        CleanOptions { adopt, forget, key_origins, ..CleanOptions::default() }
    }
}

pub(crate) async fn command(
    CleanArgs { sweep: sweeps, older_than, flags }: CleanArgs,
) -> Result<Exit, Error> {
    let client = flags.target.connect(sweeps.first().map(String::as_str)).await?;
    let options = CleanOptions { sweeps, older_than, ..flags.options() };
    let unneeded = client.unneeded(&options).await?;
    print(&listing(&unneeded))?;
    if (unneeded.namespaces.is_empty() && unneeded.blobs == 0) || !(flags.yes || confirm_deletion())
    {
        return Ok(Exit::Done);
    }
    let (deleted, exit) = clean(&client, &options, &unneeded.namespaces).await?;
    say(format!("Deleted {} namespaces and {} blobs.", deleted.namespaces, deleted.blobs));
    Ok(exit)
}

pub(crate) async fn delete(DeleteArgs { sweep, flags }: DeleteArgs) -> Result<Exit, Error> {
    let (client, options) = (flags.target.connect(Some(&sweep)).await?, flags.options());
    let DeleteReply { sweep, owner, revisions, sharing, .. } = client.deletion(&sweep).await?;
    let owner = owner.as_deref().unwrap_or(UNKNOWN_OWNER);
    say(match revisions {
        0 => format!("`{sweep}` was deleted before. This removes whatever that left."),
        _ => format!("This erases `{sweep}` (owner: {owner}, revisions: {revisions}) for good."),
    });
    if !sharing.is_empty() {
        let sharing = excerpt(&sharing.join(", "), 400);
        say(format!(
            "warning: these sweeps have some of the same data, which stays for them: {sharing}"
        ));
    }
    confirm_or_refuse(flags.yes, "Delete it?", "nothing was deleted")?;
    let erased = client.delete(&sweep).await;
    if erased.is_ok() {
        say(format!("Deleted `{sweep}`. `memsweep spend` still has its cost."));
    } else if client.deletion(&sweep).await?.revisions > 0 {
        return erased.map(|()| Exit::Done);
    }
    // Its rows are gone, even if the store's files could not yet be written anew.
    let mut namespaces = client.unneeded(&options).await?.namespaces;
    namespaces.retain(|namespace| namespace.sweep == sweep);
    if namespaces.is_empty() {
        return erased.map(|()| Exit::Done);
    }
    let (deleted, exit) = clean(&client, &options, &namespaces).await?;
    say(format!("Deleted {} of its {} hosted namespaces.", deleted.namespaces, namespaces.len()));
    erased.map(|()| exit)
}

/// Also gives the worst exit that any namespace calls for.
async fn clean(
    client: &Client,
    options: &CleanOptions,
    approved: &[Namespace],
) -> Result<(CleanSummary, Exit), Error> {
    let mut exit = Exit::Done;
    let report = |name: &str, deletion| match (print_deletion(name, deletion), exit) {
        (Exit::Done, _) | (_, Exit::Failed) => {}
        (worse, _) => exit = worse,
    };
    Ok((client.clean(options, approved, report).await?, exit))
}

fn print_deletion(name: &str, deletion: Deletion) -> Exit {
    let refused = |cause: &str, hint: &str| {
        let error = BadInput::new(cause).hint(hint).inline();
        (format!("error: {name} was not deleted: {error}"), Exit::BadInput)
    };
    let (message, exit) = match deletion {
        Deletion::Deleted => return Exit::Done,
        Deletion::Forgotten => (format!("Forgot {name}, and did not delete it."), Exit::Done),
        Deletion::Unsupported => {
            let hint = "remove it there, then add --forget";
            (format!("warning: {name}: its server cannot delete; {hint}"), Exit::Done)
        }
        Deletion::Inherited => refused(
            "this store is a copy, and the original may still need it",
            "clean the original, or if that is lost or was moved here, add --adopt",
        ),
        Deletion::NotFound(variable) => refused(
            &format!("the key in `{variable}` finds nothing in it, and may be another account's"),
            "set the key that wrote it, or if you know that it is gone, add --forget",
        ),
        Deletion::Failed(error) => {
            (format!("error: {name}: {}", error.into_bad_input().inline()), Exit::Failed)
        }
    };
    say(message);
    exit
}

fn listing(unneeded: &CleanReply) -> String {
    let rows = unneeded.namespaces.iter().map(|namespace| {
        let system = from_json::<SystemSetup>(&namespace.system_json);
        let SystemSetup { name, model, .. } = system.unwrap_or_default();
        let address = model.map(|service| service.base_url).unwrap_or_default();
        let store = if namespace.inherited { ", in the original store" } else { "" };
        [namespace.name.clone(), name, address, format!("{}{store}", namespace.sweep)]
    });
    let namespaces = table(["namespace", "system", "at", "made by"], rows).unwrap_or_default();
    let blobs = if unneeded.busy {
        "blobs are left while a sweep runs".to_owned()
    } else {
        format!("{} blobs ({:.1} MB)", unneeded.blobs, unneeded.blob_bytes as f64 / 1e6)
    };
    format!("{namespaces}No kept sweep needs: {} namespaces, {blobs}\n", unneeded.namespaces.len())
}

fn confirm_deletion() -> bool {
    if !std::io::stdin().is_terminal() {
        say("Nothing was deleted. Add --yes to delete these.");
        return false;
    }
    confirm("Delete these?")
}
