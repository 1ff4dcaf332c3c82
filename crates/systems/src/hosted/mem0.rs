//! Mem0: the platform's v3 API, and the open-source server, which has another.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, List, Search, Status};
use memsweep_domain::service::{Capabilities, Changes, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{Adapter, Indexing, Item, Listing, Page, items, list, task};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::{Write, WrittenSession};

pub(crate) const SYSTEM: Service = Service {
    name: "mem0",
    summary: "Mem0: facts that a model extracts",
    adapter: &Platform,
    self_hosted: Some(&Server),
};

/// The most rows that a search, or the server's list, gives.
const MAX_ROWS: usize = 1000;
const CAPABILITIES: Capabilities =
    Capabilities { max_message_bytes: Some(8000), max_hits: Some(MAX_ROWS), ..DEFAULT.can };

/// A `run_id` comes back under that name from a search, and as `session_id` from the platform's list.
/// With one, facts are left unmarked, as by the harness that sends it.
fn memories(at: &Client<'_>, reply: &Value) -> Result<Vec<Item>> {
    items(&reply["results"], |row| {
        let sessions = ["/metadata/session_id", "/run_id", "/session_id"];
        Ok(Item {
            id: row["id"].as_str().map(str::to_owned),
            is_superseded: row["replaced_by"].is_string() && !at.settings.sends_run_id(),
            ..Item::parse(row, &["/memory"], &sessions, "/score")?
        })
    })
}

/// The fields that name a session, in a write or in a filter.
fn session_fields(at: &Client<'_>, name: &str) -> Value {
    if at.settings.sends_run_id() {
        json!({"run_id": name})
    } else {
        json!({"metadata": {"session_id": name}})
    }
}

fn write_body(at: &Client<'_>, write: &Write<'_>) -> Value {
    let mut body = session_fields(at, &write.session_name());
    (body["messages"], body["user_id"]) = (write.messages(|_, _| json!({})), at.namespace.into());
    body
}

/// Reads a write's receipts. The platform may give none although it kept something.
fn changes(reply: &Value) -> Option<Changes> {
    let receipts = reply["results"].as_array().into_iter().flatten();
    let mut changes = None::<Changes>;
    for event in receipts.filter_map(|receipt| receipt["event"].as_str()) {
        let changes = changes.get_or_insert_default();
        match event.to_uppercase().as_str() {
            "ADD" => changes.added += 1,
            "UPDATE" | "NONE" | "NOOP" => {}
            _ => changes.removed += 1,
        }
    }
    changes
}

/// A write's facts are stored together, so any fact from the session proves its first write.
async fn find_by_session(
    adapter: &dyn Adapter,
    at: &Client<'_>,
    write: &Write<'_>,
) -> Result<Option<Written>> {
    if write.part > 0 {
        return Ok(None);
    }
    let listed =
        adapter.list(at, &Page::first(Some(&WrittenSession::named(write.session)))).await?;
    Ok(listed.found.iter().any(|row| row.session == Some(write.session)).then(Written::default))
}

struct Platform;

#[async_trait]
impl Adapter for Platform {
    fn spec(&self) -> Spec {
        // The platform reports a spent quota as a 413.
        let status = |status, _: &Value| if status == 413 { 402 } else { status };
        let api = Api { root: "", auth: ("authorization", "Token "), status };
        Spec {
            api,
            can: CAPABILITIES,
            finds: true,
            has_runs: true,
            lists_superseded: true,
            ..DEFAULT
        }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let mut body = write_body(at, write);
        body["timestamp"] = json!(write.time.as_ref().map(When::unix_seconds));
        let reply =
            at.post(Add, &["v3", "memories", "add", ""], body).with_options().send().await?;
        // With `infer = false` it is done at once.
        if reply["event_id"].is_null() && reply["results"].is_array() {
            return Ok(Written { changes: changes(&reply), ..Written::default() });
        }
        task(&reply["event_id"])
    }

    async fn status(&self, at: &Client<'_>, event: &str) -> Result<Indexing> {
        let reply = at.get(Status, &["v1", "event", event, ""]).send().await?;
        Ok(match Indexing::of(&reply["status"], &["succeeded"], &["failed"], &reply["error"])? {
            Indexing::Done => changes(&reply).map_or(Indexing::Done, Indexing::Changed),
            other => other,
        })
    }

    async fn find(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Option<Written>> {
        find_by_session(self, at, write).await
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({
            "query": query.text,
            "filters": {"user_id": at.namespace},
            "top_k": top_k,
            "reference_date": query.date,
        });
        let reply =
            at.post(Search, &["v3", "memories", "search", ""], body).with_options().send().await?;
        Ok(vec![memories(at, &reply)?])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let of_session = page.session_name().map(|name| session_fields(at, &name));
        let filters: Value =
            [json!({"user_id": at.namespace})].into_iter().chain(of_session).collect();
        let body = json!({"filters": {"AND": filters}, "include_merged": page.with_merged.then_some(true)});
        let call = at.post(List, &["v3", "memories", ""], body);
        let reply = call.query("page", page.number).query("page_size", 100).send().await?;
        Ok(Listing::new(memories(at, &reply)?, !reply["next"].is_null())
            .with_total(&reply["count"]))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["v2", "entities", "user", at.namespace, ""]).send().await.map(drop)
    }
}

struct Server;

#[async_trait]
impl Adapter for Server {
    fn spec(&self) -> Spec {
        let api = Api { auth: ("x-api-key", ""), ..DEFAULT.api };
        Spec {
            api,
            can: Capabilities { dates: false, ..CAPABILITIES },
            finds: true,
            has_runs: true,
            ..DEFAULT
        }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let mut body = write_body(at, write);
        body["metadata"]["session_time"] = json!(write.time.as_ref().map(When::rfc3339));
        let reply = at.post(Add, &["memories"], body).with_options().send().await?;
        list(&reply["results"], "new memories")?;
        Ok(Written { changes: changes(&reply), ..Written::default() })
    }

    async fn find(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Option<Written>> {
        find_by_session(self, at, write).await
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body =
            json!({"query": query.text, "filters": {"user_id": at.namespace}, "top_k": top_k});
        Ok(vec![memories(at, &at.post(Search, &["search"], body).with_options().send().await?)?])
    }

    /// The server's list has no pages, and no filter on metadata.
    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let call = at.get(List, &["memories"]).query("user_id", at.namespace);
        let run_id = page.session_name().filter(|_| at.settings.sends_run_id());
        let call = call.query_if("run_id", run_id).query("top_k", MAX_ROWS);
        let mut found = memories(at, &call.send().await?)?;
        let is_truncated = found.len() >= MAX_ROWS;
        found.retain(|row| page.session.is_none_or(|session| row.session == Some(session.id)));
        Ok(Listing { is_truncated, ..Listing::new(found, false) })
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["memories"]).query("user_id", at.namespace).send().await.map(drop)
    }
}
