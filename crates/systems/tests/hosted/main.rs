//! The adapters, through the real gateway: against recorded exchanges, and against stand-ins.

#![allow(clippy::unwrap_used, reason = "a test's helpers may fail the test")]

mod recorded;
mod replies;

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::history::{Session, SessionId, Speaker, Turn};
use memsweep_domain::job::Recall;
use memsweep_domain::model::Model;
use memsweep_domain::service::Entry;
use memsweep_gateway::DirectClient;
use memsweep_systems::{Backend, Hosted, Journal, Link, Remote, find};
use memsweep_testkit::MemoryService;
use serde_json::{Value, json};

const NAMESPACE: &str = "run1-persona1";

/// One system at one address, with the key and namespace of the recordings.
struct Client {
    system: Hosted,
    service: Model,
    way: DirectClient,
}

impl Client {
    fn new(name: &str, self_hosted: bool, url: &str, has_key: bool) -> Self {
        Self::with(name, &json!({"self_hosted": self_hosted}), url, has_key)
    }

    fn with(name: &str, options: &Value, url: &str, has_key: bool) -> Self {
        let configured = find(name).unwrap().configure(options.as_object().unwrap()).unwrap();
        let Ok(Backend::Hosted(system)) = find(name).unwrap().backend(&configured.write_options)
        else {
            panic!("{name} is hosted")
        };
        let service = json!({"name": format!("{name}/api"), "kind": "memory", "base_url": url});
        let provider = json!({"origin": url, "limits": {}, "model_limits": {}, "token_rule": "prompt",
            "unpriced": true, "timeout": Duration::from_mins(1), "index_timeout": Duration::from_secs(5), "attempts": 1});
        let key = has_key.then(|| "test-key-0001".into());
        let way = DirectClient::new(
            serde_json::from_value(provider).unwrap(),
            key,
            Duration::from_mins(5),
        );
        Self { system, service: serde_json::from_value(service).unwrap(), way }
    }

    fn link(&self) -> Link<'_> {
        Link { gateway: &self.way.gateway, caller: self.way.caller(), service: &self.service }
    }

    async fn build(&self, sessions: &[Session]) -> Result<Remote, Failure> {
        let past = vec![Entry::Began(NAMESPACE.into())];
        Ok(self.system.build(self.link(), sessions, None, &Forgetful, past).await?.memory)
    }

    async fn recall(
        &self,
        memory: &Remote,
        recall: &Recall,
    ) -> Result<Vec<memsweep_domain::history::Hit>, Failure> {
        self.system.recall(self.link(), memory, recall, &serde_json::Map::new()).await
    }
}

struct Forgetful;

#[async_trait]
impl Journal for Forgetful {
    async fn append(&self, _: Entry) -> Result<(), Failure> {
        Ok(())
    }
}

/// Speakers take turns.
fn session(number: usize, texts: &[&str]) -> Session {
    let turn = |(&speaker, text): (_, &&str)| Turn { speaker, text: (*text).into() };
    let turns = Speaker::ALL.iter().cycle().zip(texts).map(turn).collect();
    Session { id: SessionId(number), date: "2024-03-05T09:30:00Z".parse().ok(), turns }
}

#[tokio::test]
async fn readback_goes_through_every_page_of_one_session_and_no_other() {
    let long: Vec<_> = (0..230).map(|n| format!("Line {n}.")).collect();
    let sessions = [
        session(1, &["Before."]),
        session(2, &long.iter().map(String::as_str).collect::<Vec<_>>()),
        session(3, &[" "]),
        session(4, &["After."]),
    ];
    for service in MemoryService::start_all() {
        let client = Client::new(service.system, service.self_hosted, &service.server.url, true);
        let memory = client.build(&sessions).await.unwrap();
        let hits = client
            .recall(&memory, &Recall::Readback(vec![SessionId(2), SessionId(3)]))
            .await
            .unwrap();
        assert!(
            hits.iter().map(|hit| &hit.text).eq(&long),
            "{}: {} hits",
            service.system,
            hits.len()
        );
        assert!(
            hits.iter().all(|hit| hit.sessions == [SessionId(2)] && hit.date == sessions[1].date)
        );
    }
}

#[tokio::test]
async fn a_long_message_is_split_to_each_services_limits_and_arrives_whole() {
    let text = (0..9000).map(|n| format!("wörd{n} ")).collect::<Vec<_>>().concat();
    for service in MemoryService::start_all() {
        let client = Client::new(service.system, service.self_hosted, &service.server.url, true);
        let memory = client.build(&[session(1, &[&text])]).await.unwrap();
        let hits = client.recall(&memory, &Recall::Readback(vec![SessionId(1)])).await.unwrap();
        let can = client.system.can();
        let most = can.max_message_bytes.or(can.max_write_bytes).unwrap_or(usize::MAX);
        assert!(hits.iter().all(|hit| hit.text.len() <= most));
        assert!(
            hits.into_iter().map(|hit| hit.text).collect::<String>() == text,
            "{}",
            service.system
        );
    }
}

#[tokio::test]
async fn twice_the_sessions_take_at_most_twice_the_calls() {
    let lines: Vec<_> = (0..30).map(|n| format!("Line {n}.")).collect();
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    for service in MemoryService::start_all() {
        // It is counted for as long as its quiet lasts, however many sessions it has.
        if service.system == "evermemos" {
            continue;
        }
        let client = Client::new(service.system, service.self_hosted, &service.server.url, true);
        let mut calls = Vec::new();
        for sessions in [8, 16] {
            let sessions: Vec<_> = (1..=sessions).map(|number| session(number, &lines)).collect();
            let before = service.server.requests().len();
            client
                .system
                .build(client.link(), &sessions, None, &Forgetful, Vec::new())
                .await
                .unwrap();
            calls.push(service.server.requests().len() - before);
        }
        assert!(calls[1] <= 2 * calls[0], "{}: {calls:?}", service.system);
    }
}
