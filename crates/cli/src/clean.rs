//! `memsweep clean`. The store says what is spare, and this process deletes it with its own keys.

use std::io::IsTerminal;
use std::time::Duration;

use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Origin, Provider};
use memsweep_gateway::Unbooked;
use memsweep_proto::from_json;
use memsweep_proto::v1::{CleanReply, CleanRequest, Namespace};
use memsweep_store::Ledger;
use memsweep_systems::{Keeper, Link};
use memsweep_worker::Keys;

use crate::args::Clean;
use crate::outcome::{Error, Exit};
use crate::output::{agrees, print, say, table};
use crate::place::Found;

/// For one namespace.
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) async fn command(args: Clean) -> Result<Exit, Error> {
    let found = args.place.find(args.sweep.first().map(String::as_str)).await?;
    let keys = match found {
        Found::Store(_) => Keys::unbound(crate::dotenv::environment()),
        Found::Coordinator(_) => args.place.remote.keys(&args.key_origin)?,
    };
    let older_than_seconds = args.older_than.map(|age| age.as_secs());
    let request =
        CleanRequest { sweeps: args.sweep, older_than_seconds, ..CleanRequest::default() };
    let spare = ask(&found, request.clone()).await?;
    print(&listing(&spare))?;
    if (spare.namespaces.is_empty() && spare.blobs == 0) || !(args.yes || confirm()) {
        return Ok(Exit::Done);
    }

    let mut released = ask(&found, CleanRequest { release: true, ..request.clone() }).await?;
    released.namespaces.retain(|namespace| spare.namespaces.contains(namespace));
    let (mut gone, mut deleted, mut exit) = (Vec::new(), 0, Exit::Done);
    for namespace @ Namespace { name, .. } in &released.namespaces {
        match delete(namespace, &keys).await {
            Ok(Fate::Deleted) => {
                gone.push(name.clone());
                deleted += 1;
            }
            Ok(Fate::NotThere) => {
                gone.push(name.clone());
                say(format!("warning: {name} was not there, or belongs to another key"));
            }
            Ok(Fate::Undeletable) => {
                say(format!("warning: {name}: its server cannot delete; remove it there"));
            }
            Err(error) => {
                say(format!("error: {name}: {}", error.into_fault().inline()));
                exit = Exit::Failed;
            }
        }
    }
    let summary = format!("Deleted {deleted} namespaces and {} blobs.", released.blobs);
    ask(&found, CleanRequest { deleted: gone, ..request }).await?;
    say(summary);
    Ok(exit)
}

async fn ask(found: &Found, request: CleanRequest) -> Result<CleanReply, Error> {
    match found {
        Found::Coordinator(client) => Ok(client.clone().clean(request).await?.into_inner()),
        Found::Store(folder) => {
            // To fail where there is no store, and not make one.
            Ledger::read(folder)?;
            let ledger = Ledger::write(folder)?;
            ledger.begin()?;
            let reply = memsweep_coordinator::clean(&ledger, &request, false)?;
            Ok(ledger.commit().map(|()| reply)?)
        }
    }
}

fn listing(spare: &CleanReply) -> String {
    let rows = spare.namespaces.iter().map(|namespace| {
        let system = from_json::<SystemSetup>(&namespace.system_json).ok();
        let address =
            system.as_ref().and_then(|system| Some(system.model.as_ref()?.base_url.clone()));
        let name = system.map(|system| system.name).unwrap_or_default();
        [namespace.name.clone(), name, address.unwrap_or_default(), namespace.sweep.clone()]
    });
    let namespaces = table(["namespace", "system", "at", "made by"], rows).unwrap_or_default();
    let blobs = if spare.busy {
        "blobs are left while a sweep runs".to_owned()
    } else {
        format!("{} blobs ({:.1} MB)", spare.blobs, spare.blob_bytes as f64 / 1e6)
    };
    format!("{namespaces}No kept sweep needs: {} namespaces, {blobs}\n", spare.namespaces.len())
}

fn confirm() -> bool {
    if !std::io::stdin().is_terminal() {
        say("Nothing was deleted. Add --yes to delete these.");
        return false;
    }
    agrees("Delete these?")
}

enum Fate {
    Deleted,
    NotThere,
    Undeletable,
}

async fn delete(namespace: &Namespace, keys: &Keys) -> Result<Fate, Error> {
    let (setup, provider): (SystemSetup, Provider) =
        (from_json(&namespace.system_json)?, from_json(&namespace.provider_json)?);
    let keeper = memsweep_systems::keeper(&setup).map_err(Error::other)?;
    let (Keeper::Hosted(system), Some(service)) = (keeper, &setup.model) else {
        return Ok(Fate::Undeletable);
    };
    if !system.can().delete {
        return Ok(Fate::Undeletable);
    }
    let origin = Origin::of(&service.base_url)?;
    let key =
        provider.api_key_env.as_deref().map(|variable| keys.read(variable, &origin)).transpose()?;
    let handle = namespace.handle_json.as_deref().map(from_json).transpose()?;
    let way = Unbooked::briefly(provider, key, PATIENCE);
    let link = Link { gateway: &way.gateway, caller: way.caller(), service };
    let was_there = system.delete(link, &namespace.name, handle.as_ref()).await;
    Ok(if was_there.map_err(Error::other)? { Fate::Deleted } else { Fate::NotThere })
}
