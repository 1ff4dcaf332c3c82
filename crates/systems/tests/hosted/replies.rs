//! Replies that no recording has, and that the makers' SDKs or servers allow.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use memsweep_domain::history::{Hit, Query, SessionId};
use memsweep_domain::job::Recall;
use memsweep_domain::{Failure, Reason};
use memsweep_systems::find;
use memsweep_testkit::{Reply, Request, Server};
use serde_json::{Value, json};

use crate::{Client, session};

fn serve(reply: impl Fn(&Request) -> Value + Send + Sync + 'static) -> Server {
    Server::start(move |request| Reply::new(200, reply(request).to_string()))
}

/// Builds a memory of one session, and recalls from it.
async fn recall(system: &str, server: &Server, recall: Recall) -> Result<Vec<Hit>, Failure> {
    let client = Client::new(system, false, &server.url, true);
    let memory = client.build(&[session(1, &["Hello."])]).await?;
    client.recall(&memory, &recall).await
}

fn search() -> Recall {
    Recall::Search { query: Query { text: "What?".into(), date: None }, top_k: 9 }
}

#[tokio::test]
async fn a_namespace_that_is_lost_between_two_sessions_is_begun_again() {
    let writes = AtomicUsize::new(0);
    let server = serve(move |request| {
        let is_lost = writes.fetch_add(usize::from(request.method == "POST"), Relaxed) == 2;
        json!({"results": vec![json!({"memory": "Something."}); usize::from(!is_lost)]})
    });
    let sessions = [1, 2, 3].map(|number| session(number, &["Hello."]));
    Client::new("mem0", true, &server.url, false).build(&sessions).await.unwrap();
    let writes = server.requests().into_iter().filter(|request| request.method == "POST");
    let users: Vec<_> = writes.map(|write| write.json["user_id"].to_string()).collect();
    assert_eq!((users.len(), users.iter().collect::<HashSet<_>>().len()), (2 + 3, 2));
}

#[tokio::test]
async fn nebulas_flags_and_dates_reach_the_reader_and_its_key_does_not() {
    let server = serve(|request| {
        let done = "success";
        json!({"data": [{"text": null, "chunks": [{"text": "Hello."}]}], "results": {
            "id": "i", "ingestion_status": done, "extraction_status": done,
            "semantic": [{"subject": "Ana", "predicate": "is in", "value": "Rome", "is_current": false}],
            "episodic": [{"name": "A trip", "t_start": "2024-03-05T09:30:00Z"}],
            "procedural": [{"statement": "eat shellfish", "is_negated": true}],
            "sources": [{"text": request.headers["authorization"].to_str().unwrap()}],
        }})
    });
    let hits = recall("nebula", &server, search()).await.unwrap();
    let texts: Vec<_> = hits.iter().map(|hit| hit.text.as_str()).collect();
    let expected =
        ["Ana is in Rome (no longer current)", "A trip", "Not so: eat shellfish", "Bearer [key]"];
    assert_eq!(texts, expected);
    assert_eq!(hits[1].date.as_ref().unwrap().wall_clock(), "2024-03-05T09:30:00");
}

#[tokio::test]
async fn a_zep_graph_of_entities_alone_is_searched_and_credits_no_session() {
    let server = serve(|request| {
        let entity = json!({"name": "user", "summary": "A person.", "episode_uuids": ["e"]});
        let rest = json!({"uuid": "g", "episode": {"uuid": "e"}, "task": {"uuid": "t"}, "status": "succeeded"});
        if request.path.contains("nodes") { json!({"items": [entity]}) } else { rest }
    });
    let hits = recall("zep", &server, search()).await.unwrap();
    assert_eq!((hits[0].text.as_str(), hits[0].sessions.len()), ("user\nA person.", 0));
}

#[tokio::test]
async fn memobase_is_searched_and_not_read_back_once_its_events_are_too_old_to_list() {
    let is_old = Arc::new(AtomicBool::new(false));
    let has_aged = Arc::clone(&is_old);
    let server = serve(move |request| {
        let flushes = request.method == "POST" && request.path.contains("/buffer/");
        let events = vec![json!({"id": "e"}); usize::from(!has_aged.load(Relaxed))];
        let rest =
            json!({"id": "b", "ids": [], "events": events, "profiles": [{}], "context": "Ana"});
        json!({"errno": 0, "data": if flushes { json!([{"event_id": "e"}]) } else { rest }})
    });
    let client = Client::new("memobase", false, &server.url, true);
    let memory = client.build(&[session(1, &["Hello."])]).await.unwrap();
    is_old.store(true, Relaxed);
    assert_eq!(client.recall(&memory, &search()).await.unwrap()[0].text, "Ana");
    let refused = client.recall(&memory, &Recall::Readback(vec![SessionId(1)])).await;
    assert_eq!(refused.as_ref().unwrap_err().reason, Reason::Vanished);
    assert!(refused.unwrap_err().detail.contains("no longer lists all of session 1"));
}

#[tokio::test]
async fn a_status_that_everos_never_documented_is_not_taken_for_success() {
    let server = serve(|_| json!({"data": {"status": "failed", "episodes": [], "total_count": 0}}));
    assert_eq!(recall("evermemos", &server, search()).await.unwrap_err().reason, Reason::InDoubt);
}

#[tokio::test]
async fn mem0s_hidden_duplicates_are_counted_and_not_read_back() {
    let server = serve(|request| {
        let rows = if request.json["include_merged"] == true { 2 } else { 1 };
        let rows: Vec<_> = (0..rows).map(|n| json!({"memory": format!("Fact {n}.")})).collect();
        let receipts = json!({"results": [{"event": "ADD"}, {"event": "ADD"}]});
        if request.path.contains("/add/") { receipts } else { json!({"results": rows}) }
    });
    assert_eq!(recall("mem0", &server, Recall::Everything).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_list_that_is_cut_at_the_servers_limit_is_no_loss_and_is_not_read_back() {
    let server = serve(|request| {
        let rows =
            if request.path == "/memories" && request.method == "POST" { 1200 } else { 1000 };
        json!({"results": vec![json!({"memory": "Something.", "event": "ADD"}); rows]})
    });
    let client = Client::new("mem0", true, &server.url, false);
    let memory = client.build(&[session(1, &["Hello."])]).await.unwrap();
    client.recall(&memory, &search()).await.unwrap();
    let refused = client.recall(&memory, &Recall::Readback(vec![SessionId(1)])).await;
    assert!(refused.unwrap_err().detail.contains("more than it can list"));
}

#[tokio::test]
async fn mem0_is_told_the_session_in_metadata_and_its_superseded_facts_are_marked() {
    let server = serve(|request| {
        let fact =
            |id: &str| json!({"id": id, "memory": id, "metadata": {"session_id": "session-0001"}});
        let (mut old, new) = (fact("Lisbon"), fact("Berlin"));
        if request.path == "/v3/memories/" {
            old["replaced_by"] = "Berlin".into();
        }
        match &*request.query {
            "page=1&page_size=100" => json!({"results": [new], "next": "more", "count": 2}),
            "page=2&page_size=100" => json!({"results": [old], "count": 2}),
            _ => json!({"results": [new, old]}),
        }
    });
    for asked in [search(), Recall::Readback(vec![SessionId(1)])] {
        let hits = recall("mem0", &server, asked).await.unwrap();
        assert!(hits.iter().map(|hit| &hit.text).eq(["Berlin", "Lisbon (no longer current)"]));
        assert!(hits.iter().all(|hit| hit.sessions == [SessionId(1)]));
    }
    let own = Client::new("mem0", true, &server.url, false);
    own.build(&[session(1, &["Hello."])]).await.unwrap();
    for request in server.requests() {
        assert!(!format!("{}{}", request.query, request.json).contains("run_id"));
        if request.json["messages"].is_array() {
            assert_eq!(request.json["metadata"]["session_id"], "session-0001");
        }
    }
}

#[test]
fn a_mem0_memory_that_was_built_by_run_id_is_reused_only_by_that_option() {
    let written = |system, options: Value| {
        let configured = find(system).unwrap().configure(options.as_object().unwrap());
        configured.map(|it| Value::Object(it.write_options))
    };
    let released = json!({"self_hosted": false, "on_doubt": "rebuild", "create": {}, "add": {}});
    assert_eq!(written("mem0", json!({"session_in": "run_id"})).unwrap(), released);
    assert_ne!(written("mem0", json!({})).unwrap(), released);
    assert_eq!(written("zep", json!({})).unwrap(), released);
    assert!(written("zep", json!({"session_in": "run_id"})).is_err());
}
