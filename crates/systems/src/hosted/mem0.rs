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

/// Search rows name the session `run_id`, and list rows `session_id`.
fn memories(reply: &Value) -> Result<Vec<Item>> {
    let memory =
        |row: &Value| Item::parse(row, &["/memory"], &["/run_id", "/session_id"], "/score");
    items(&reply["results"], memory)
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
        Spec { api, can: CAPABILITIES, finds: true, ..DEFAULT }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "messages": write.messages(|_, _| json!({})),
            "user_id": at.namespace,
            "run_id": write.session_name(),
            "timestamp": write.time.as_ref().map(When::unix_seconds),
        });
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
        Ok(vec![memories(&reply)?])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let of_session = page.session_name().map(|name| json!({"run_id": name}));
        let filters: Value =
            [json!({"user_id": at.namespace})].into_iter().chain(of_session).collect();
        let body = json!({"filters": {"AND": filters}, "include_merged": page.with_merged.then_some(true)});
        let call = at.post(List, &["v3", "memories", ""], body);
        let reply = call.query("page", page.number).query("page_size", 100).send().await?;
        Ok(Listing::new(memories(&reply)?, !reply["next"].is_null()).with_total(&reply["count"]))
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
        Spec { api, can: Capabilities { dates: false, ..CAPABILITIES }, finds: true, ..DEFAULT }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "messages": write.messages(|_, _| json!({})),
            "user_id": at.namespace,
            "run_id": write.session_name(),
            "metadata": {"session_time": write.time.as_ref().map(When::rfc3339)},
        });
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
        Ok(vec![memories(&at.post(Search, &["search"], body).with_options().send().await?)?])
    }

    /// The server's list has no pages.
    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let call = at.get(List, &["memories"]).query("user_id", at.namespace);
        let call = call.query_if("run_id", page.session_name()).query("top_k", MAX_ROWS);
        let found = memories(&call.send().await?)?;
        Ok(Listing { is_truncated: found.len() >= MAX_ROWS, ..Listing::new(found, false) })
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["memories"]).query("user_id", at.namespace).send().await.map(drop)
    }
}
