//! Zep: API v4. A namespace is a graph, and each message an episode.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, Create, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::Service;
use super::adapter::{
    Adapter, BEARER, DEFAULT_CAPABILITIES, Indexing, Item, Listed, Page, Result, list, or_empty,
    task, text,
};
use super::client::Client;
use super::recall::{MAX_QUERY_CHARS, WrittenSession};
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "zep",
    summary: "Zep: a graph of facts that hold for a time",
    usual: &Zep,
    self_hosted: None,
};

/// A replaced fact stays in the graph, marked only by an end date.
const REPLACED: &str = "true until";

struct Zep;

fn graph<'a>(at: &'a Client<'_>) -> &'a str {
    at.handle.as_str().unwrap_or_default()
}

/// An empty page may leave its list out.
fn items(reply: &Value) -> &Value {
    if reply.is_object() { or_empty(&reply["items"]) } else { reply }
}

/// Only the episodes that a fact came from tie it to sessions.
fn facts(reply: &Value) -> Result<Vec<Item>> {
    let found = Item::rows(items(reply), &["/fact"], &[], "/score")?;
    Ok(Item::amend(found, items(reply), |found, item| {
        let episodes = item["episode_uuids"].as_array().into_iter().flatten();
        found.from = episodes.filter_map(Value::as_str).map(str::to_owned).collect();
        if let Some(until) = item["invalid_at"].as_str() {
            found.text = format!("{} ({REPLACED} {until})", found.text);
        }
    }))
}

/// Entities get no sessions: they list every episode that mentions them, which is not evidence.
fn entities(reply: &Value) -> Result<Vec<Item>> {
    Item::rows(items(reply), &["/name", "/summary"], &[], "/score")
}

#[async_trait]
impl Adapter for Zep {
    fn api(&self) -> Api {
        Api { root: "/api/v4", auth: ("authorization", "Api-Key "), ..BEARER }
    }

    /// An episode has at most 10,000 characters, with its speaker's name.
    fn can(&self) -> Capabilities {
        Capabilities {
            idempotent: true,
            max_messages: Some(1),
            max_message_bytes: Some(9900),
            max_hits: Some(50),
            ..DEFAULT_CAPABILITIES
        }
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
        let call = at.post(Add, &["graphs", graph(at), "episodes"], body);
        let reply = call.with_options().with_idempotency_key().send().await?;
        let made = vec![text(&reply["episode"]["uuid"], "an episode's id")?.to_owned()];
        Ok(Written { made, ..task(&reply["task"]["uuid"])? })
    }

    async fn status(&self, at: &Client<'_>, task: &str) -> Result<Indexing> {
        let reply = at.get(Status, &["tasks", task]).send().await?;
        if reply["status"] == "partial" {
            return Ok(Indexing::PartlyFailed("it did only a part".into()));
        }
        Indexing::of(
            &reply["status"],
            &["succeeded"],
            &["failed", "canceled"],
            &reply["error"]["message"],
        )
    }

    /// Search lags behind tasks by seconds, so one of the last facts is searched for.
    async fn is_settled(&self, at: &Client<'_>, last: &WrittenSession) -> Result<bool> {
        let latest = self.list(at, Some(last), &Page::FIRST).await?.found;
        let Some(fact) = latest.iter().rfind(|fact| !fact.text.contains(REPLACED)) else {
            return Ok(true);
        };
        let body = json!({"query": fact.text.chars().take(MAX_QUERY_CHARS).collect::<String>(), "reranker": "rrf"});
        let call =
            at.post(Search, &["graphs", graph(at), "search", "edges"], body).query("page_size", 50);
        Ok(facts(&call.with_idempotency_key().send().await?)?
            .iter()
            .any(|found| found.text == fact.text))
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let search = |scope, reranker| {
            let body = json!({"query": query.text, "reranker": reranker});
            let call = at.post(Search, &["graphs", graph(at), "search", scope], body);
            call.query("page_size", top_k).with_options().with_idempotency_key().send()
        };
        Ok(vec![
            facts(&search("edges", "cross_encoder").await?)?,
            entities(&search("nodes", "rrf").await?)?,
        ])
    }

    async fn list(
        &self,
        at: &Client<'_>,
        session: Option<&WrittenSession>,
        page: &Page,
    ) -> Result<Listed> {
        // The service might treat an empty filter as no filter.
        if session.is_some_and(|session| session.made.is_empty()) {
            return Ok(Listed::default());
        }
        let body =
            json!({"filters": session.map(|session| json!({"episode_uuids": session.made}))});
        let call =
            at.post(List, &["graphs", graph(at), "edges", "list"], body).query("page_size", 100);
        let reply =
            call.query_if("cursor", page.cursor.as_ref()).with_idempotency_key().send().await?;
        Ok(Listed::by_cursor(facts(&reply)?, &reply["next_cursor"]))
    }

    async fn holds_unlisted(&self, at: &Client<'_>) -> Result<bool> {
        let call = at.post(List, &["graphs", graph(at), "nodes", "list"], json!({}));
        let reply = call.query("page_size", 1).with_idempotency_key().send().await?;
        Ok(!list(items(&reply), "entities")?.is_empty())
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["graphs", graph(at)]).with_idempotency_key().send().await.map(drop)
    }
}
