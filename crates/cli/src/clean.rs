//! `memsweep clean`. The store says what is spare, and this process deletes it with its own keys.

use std::io::IsTerminal;
use std::time::Duration;

use memsweep_domain::BadInput;
use memsweep_domain::job::SystemSetup;
use memsweep_domain::model::{Origin, Provider};
use memsweep_gateway::DirectClient;
use memsweep_proto::from_json;
use memsweep_proto::v1::{CleanReply, CleanRequest, Namespace};
use memsweep_store::Ledger;
use memsweep_systems::{Backend, Link};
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
    let (mut forgotten, mut deleted, mut exit) = (Vec::new(), 0, Exit::Done);
    for namespace @ Namespace { name, .. } in &released.namespaces {
        let fate = if namespace.inherited && !args.adopt {
            Ok(Fate::Inherited)
        } else {
            delete(namespace, &keys).await
        };
        let refusal = match fate {
            Ok(Fate::Deleted) => {
                forgotten.push(name.clone());
                deleted += 1;
                continue;
            }
            Ok(_) if args.forget => {
                forgotten.push(name.clone());
                say(format!("Forgot {name}, and did not delete it."));
                continue;
            }
            Ok(Fate::Undeletable) => {
                say(format!(
                    "warning: {name}: its server cannot delete; remove it there, then add --forget"
                ));
                continue;
            }
            Ok(Fate::Inherited) => {
                BadInput::new("this store is a copy, and the original may still need it")
                    .hint("clean the original, or if that is lost or was moved here, add --adopt")
            }
            Ok(Fate::NotFound { variable }) => BadInput::new(format!(
                "the key in `{variable}` finds nothing in it, and may be another account's"
            ))
            .hint("set the key that wrote it, or if you know that it is gone, add --forget"),
            Err(error) => {
                say(format!("error: {name}: {}", error.into_fault().inline()));
                exit = Exit::Failed;
                continue;
            }
        };
        say(format!("error: {name} was not deleted: {}", refusal.inline()));
        if matches!(exit, Exit::Done) {
            exit = Exit::BadInput;
        }
    }
    let summary = format!("Deleted {deleted} namespaces and {} blobs.", released.blobs);
    ask(&found, CleanRequest { deleted: forgotten, ..request }).await?;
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
        let store = if namespace.inherited { ", in the original store" } else { "" };
        [
            namespace.name.clone(),
            name,
            address.unwrap_or_default(),
            format!("{}{store}", namespace.sweep),
        ]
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
    /// Or known to be gone already.
    Deleted,
    /// By the key in this variable, which is not known to be the one that wrote to it.
    NotFound {
        variable: String,
    },
    /// It belongs to the store that this one is a copy of.
    Inherited,
    Undeletable,
}

async fn delete(namespace: &Namespace, keys: &Keys) -> Result<Fate, Error> {
    let (setup, provider): (SystemSetup, Provider) =
        (from_json(&namespace.system_json)?, from_json(&namespace.provider_json)?);
    let backend = memsweep_systems::backend(&setup).map_err(Error::other)?;
    let (Backend::Hosted(system), Some(service)) = (backend, &setup.model) else {
        return Ok(Fate::Undeletable);
    };
    if !system.can().delete {
        return Ok(Fate::Undeletable);
    }
    let origin = Origin::of(&service.base_url)?;
    let key =
        provider.api_key_env.as_deref().map(|variable| keys.read(variable, &origin)).transpose()?;
    let handle = namespace.handle_json.as_deref().map(from_json).transpose()?;
    let fingerprint = key.as_ref().map(|key| key.fingerprint(&namespace.name).to_string());
    // With no handle, nothing was ever written to it.
    let is_certain = fingerprint == namespace.key_fingerprint || handle.is_none();
    let uncertain_key = provider.api_key_env.clone().filter(|_| !is_certain);
    let way = DirectClient::briefly(provider, key, PATIENCE);
    let link = Link { gateway: &way.gateway, caller: way.caller(), service };
    let was_seen =
        system.delete(link, &namespace.name, handle.as_ref()).await.map_err(Error::other)?;
    Ok(match uncertain_key {
        Some(variable) if !was_seen => Fate::NotFound { variable },
        _ => Fate::Deleted,
    })
}
