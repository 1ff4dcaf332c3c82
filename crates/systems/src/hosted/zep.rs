//! Zep: API v4. A namespace is a graph, and each message an episode.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, Create, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{
    Adapter, Indexing, Item, Listing, MAX_QUERY_CHARS, Page, items, list, or_empty, task, text,
};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::{Write, WrittenSession};

pub(crate) const SYSTEM: Service = Service {
    name: "zep",
    summary: "Zep: a graph of facts that hold for a time",
    adapter: &Zep,
    self_hosted: None,
};

/// A replaced fact stays in the graph, marked only by an end date.
const REPLACED: &str = "true until";

struct Zep;

/// An empty page may leave its list out.
fn rows(reply: &Value) -> &Value {
    if reply.is_object() { or_empty(&reply["items"]) } else { reply }
}

/// Only the episodes that a fact came from tie it to sessions.
fn fact(row: &Value) -> Result<Item> {
    let mut fact = Item::parse(row, &["/fact"], &[], "/score")?;
    let episodes = row["episode_uuids"].as_array().into_iter().flatten();
    fact.from = episodes.filter_map(Value::as_str).map(str::to_owned).collect();
    if let Some(until) = row["invalid_at"].as_str() {
        fact.text = format!("{} ({REPLACED} {until})", fact.text);
    }
    Ok(fact)
}

/// Entities get no sessions: they list every episode that mentions them, which is not evidence.
fn entity(row: &Value) -> Result<Item> {
    Item::parse(row, &["/name", "/summary"], &[], "/score")
}

#[async_trait]
impl Adapter for Zep {
    fn spec(&self) -> Spec {
        let api = Api { root: "/api/v4", auth: ("authorization", "Api-Key "), ..DEFAULT.api };
        let can = Capabilities {
            idempotent: true,
            max_messages: Some(1),
            // An episode has at most 10,000 characters, with its speaker's name.
            max_message_bytes: Some(9900),
            max_hits: Some(50),
            ..DEFAULT.can
        };
        Spec { api, can, ..DEFAULT }
    }

    async fn create(&self, at: &Client<'_>) -> Result<Value> {
        let call = at.post(Create, &["graphs"], json!({"name": at.namespace}));
        let reply = call.with_options().with_idempotency_key().send().await?;
        text(&reply["uuid"], "a graph's id").map(Value::from)
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "type": "message",
            "data": write.transcript(),
            "reference_time": write.time.as_ref().map(When::rfc3339),
            "document_id": write.session_name(),
            "metadata": {"session_id": write.session_name()},
        });
        let call = at.post(Add, &["graphs", at.id(), "episodes"], body);
        let reply = call.with_options().with_idempotency_key().send().await?;
        let made = vec![text(&reply["episode"]["uuid"], "an episode's id")?.to_owned()];
        Ok(Written { made, ..task(&reply["task"]["uuid"])? })
    }

    async fn status(&self, at: &Client<'_>, task: &str) -> Result<Indexing> {
        let reply = at.get(Status, &["tasks", task]).send().await?;
        if reply["status"] == "partial" {
            return Ok(Indexing::PartlyFailed("it did only a part".into()));
        }
        let error = &reply["error"]["message"];
        Indexing::of(&reply["status"], &["succeeded"], &["failed", "canceled"], error)
    }

    /// Search lags behind tasks by seconds, so one of the last facts is searched for.
    async fn is_settled(&self, at: &Client<'_>, last: &WrittenSession) -> Result<bool> {
        let latest = self.list(at, &Page::first(Some(last))).await?.found;
        let Some(Item { text, .. }) = latest.iter().rfind(|fact| !fact.text.contains(REPLACED))
        else {
            return Ok(true);
        };
        let body = json!({"query": text.chars().take(MAX_QUERY_CHARS).collect::<String>(), "reranker": "rrf"});
        let call =
            at.post(Search, &["graphs", at.id(), "search", "edges"], body).query("page_size", 50);
        let reply = call.with_idempotency_key().send().await?;
        Ok(items(rows(&reply), fact)?.iter().any(|found| found.text == *text))
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let search = |scope, reranker| {
            let body = json!({"query": query.text, "reranker": reranker});
            let call = at.post(Search, &["graphs", at.id(), "search", scope], body);
            call.query("page_size", top_k).with_options().with_idempotency_key().send()
        };
        Ok(vec![
            items(rows(&search("edges", "cross_encoder").await?), fact)?,
            items(rows(&search("nodes", "rrf").await?), entity)?,
        ])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        // The service might treat an empty filter as no filter.
        let episodes = page.session.map(|session| &session.made);
        if episodes.is_some_and(Vec::is_empty) {
            return Ok(Listing::default());
        }
        let body = json!({"filters": episodes.map(|ids| json!({"episode_uuids": ids}))});
        let call =
            at.post(List, &["graphs", at.id(), "edges", "list"], body).query("page_size", 100);
        let reply =
            call.query_if("cursor", page.cursor.as_ref()).with_idempotency_key().send().await?;
        Ok(Listing::by_cursor(items(rows(&reply), fact)?, &reply["next_cursor"]))
    }

    async fn holds_unlisted(&self, at: &Client<'_>) -> Result<bool> {
        let call = at.post(List, &["graphs", at.id(), "nodes", "list"], json!({}));
        let reply = call.query("page_size", 1).with_idempotency_key().send().await?;
        Ok(!list(rows(&reply), "entities")?.is_empty())
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["graphs", at.id()]).with_idempotency_key().send().await.map(drop)
    }
}
