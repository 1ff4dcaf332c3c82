//! Tests a hosted system: stores a fact, finds it, checks that another namespace cannot, and cleans up.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use memsweep_client::Error;
use memsweep_domain::history::{Hit, Query, Session, SessionId, Speaker, Turn};
use memsweep_domain::job::Recall;
use memsweep_domain::model::{Model, Provider};
use memsweep_domain::plan::SystemVariant;
use memsweep_domain::service::Entry;
use memsweep_domain::{BadInput, Failure, Key};
use memsweep_gateway::{Caller, DirectClient, Secret};
use memsweep_systems::{Hosted, Journal, Link};
use serde_json::Value;

use super::checks::{CheckResult, Checks};
use super::models::fault;

pub(super) const CALL_TIMEOUT: Duration = Duration::from_mins(5);
/// A name that a system will store unchanged, and cannot guess.
pub(super) const WORD: &str = "quillon";
pub(super) const FACT: &str =
    "I have adopted a tortoise, and her name is Quillon. She loves dandelions.";
pub(super) const OTHER_FACT: &str =
    "I have adopted a parrot, and his name is Brandt. He loves walnuts.";
pub(super) const QUESTION: &str = "What is the name of the tortoise that I adopted?";

pub(super) async fn try_system(
    checks: &mut Checks,
    variant: &SystemVariant,
    system: &Hosted,
    service: &Model,
    provider: &Provider,
    key: Option<Secret>,
) -> Result<(), Error> {
    let connect = || DirectClient::new(provider.clone(), key.clone(), CALL_TIMEOUT);
    let (client, made) = (connect(), Namespaces::default());
    let link = |client| link(client, service);
    let recall = async |fact: &str| {
        let link = link(&client);
        let built = system.build(link, &[session(fact)], None, &made, Vec::new()).await?;
        let ask = Recall::Search { query: Query { text: QUESTION.into(), date: None }, top_k: 10 };
        let found = system.recall(link, &built.memory, &ask, &variant.read_options).await?;
        let all = Recall::Readback(vec![SessionId(1)]);
        let kept = if system.can().readback {
            system.recall(link, &built.memory, &all, &variant.read_options).await?
        } else {
            found.clone()
        };
        Ok::<_, Failure>((found, kept))
    };
    let (name, fault) = (&variant.table, |failure| fault(&failure, provider, service));
    match recall(FACT).await {
        Err(failure) => checks.record(name, Err(fault(failure)))?,
        Ok((found, kept)) => {
            checks.record(
                name,
                expect(has_word(&kept), "kept a planted fact", "did not keep a planted fact"),
            )?;
            checks.record(
                name,
                expect(has_word(&found), "found it by search", "did not find it by search"),
            )?;
            let apart = recall(OTHER_FACT).await.map_err(fault).and_then(|(found, kept)| {
                let apart = !has_word(&found) && !has_word(&kept);
                expect(apart, "a second namespace cannot see it", "a second namespace can see it")
            });
            checks.record(name, apart)?;
        }
    }

    let (cleaning, made) = (connect(), made.0.into_inner().unwrap_or_else(PoisonError::into_inner));
    for (namespace, handle) in made.iter().filter(|(_, handle)| handle.is_some()) {
        let deleted = if system.can().delete {
            let deleted = system.delete(link(&cleaning), namespace, handle.as_ref()).await;
            deleted
                .map(|_| format!("deleted {namespace}"))
                .map_err(|failure| fault(failure).at(namespace))
        } else {
            Ok(format!("left {namespace}, since this server cannot delete"))
        };
        checks.record(name, deleted)?;
    }
    Ok(())
}

/// A namespace is named after its caller, so each link has a new one.
fn link<'a>(client: &'a DirectClient, service: &'a Model) -> Link<'a> {
    let caller =
        Caller { variation: Key::of("doctor", &fastrand::u128(..).to_string()), ..client.caller() };
    Link { gateway: &client.gateway, caller, service }
}

pub(super) fn session(fact: &str) -> Session {
    let turns = vec![
        Turn { speaker: Speaker::User, text: fact.into() },
        Turn { speaker: Speaker::Assistant, text: "Congratulations! I will remember that.".into() },
    ];
    Session { id: SessionId(1), date: "2025-06-01".parse().ok(), turns }
}

pub(super) fn has_word(hits: &[Hit]) -> bool {
    hits.iter().any(|hit| hit.text.to_lowercase().contains(WORD))
}

fn expect(passed: bool, success: &str, failure: &str) -> CheckResult {
    let hint = "see the service's own logs and project settings; do not trust its scores until this passes";
    passed.then(|| success.to_owned()).ok_or_else(|| BadInput::new(failure).hint(hint))
}

/// The namespaces that the test created, with their handles.
#[derive(Default)]
struct Namespaces(Mutex<Vec<(String, Option<Value>)>>);

#[async_trait]
impl Journal for Namespaces {
    async fn append(&self, entry: Entry) -> Result<(), Failure> {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (entry, made.last_mut()) {
            (Entry::Began(namespace), _) => made.push((namespace, None)),
            (Entry::Created(given), Some((_, handle))) => *handle = Some(given),
            _ => {}
        }
        Ok(())
    }
}
