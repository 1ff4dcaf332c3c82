//! Memobase, in the cloud and self-hosted. It puts errors in a 200, and its search gives one text.

use async_trait::async_trait;
use memsweep_domain::history::{Query, Session, When};
use memsweep_domain::service::Operation::{Add, Create, Flush, List, Search, Status};
use memsweep_domain::service::{Capabilities, Changes, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{Adapter, Indexing, Item, Listing, Page, list, or_empty, text};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "memobase",
    summary: "Memobase: a profile, and a timeline of events",
    adapter: &Memobase,
    self_hosted: None,
};

/// Its list has no pages, only a length.
const ALL_EVENTS: usize = 100_000;

struct Memobase;

/// Events name no session, so only a write's receipt links them to one.
fn written(receipts: &Value) -> Result<Written> {
    let receipts = list(or_empty(receipts), "receipts")?.iter();
    let made: Vec<_> =
        receipts.filter_map(|receipt| receipt["event_id"].as_str()).map(str::to_owned).collect();
    Ok(Written { task: None, changes: Some(Changes::added(made.len())), made })
}

fn event(event: &Value) -> Result<Item> {
    let data = &event["event_data"];
    let changes = list(or_empty(&data["profile_delta"]), "changes")?.iter().map(|change| {
        let about = &change["attributes"];
        let parts = [&about["topic"], &about["sub_topic"], &change["content"]];
        parts.map(|part| part.as_str().unwrap_or_default()).join(": ")
    });
    let lines = itertools::chain(data["event_tip"].as_str().map(str::to_owned), changes);
    let from = vec![text(&event["id"], "an event's id")?.to_owned()];
    Ok(Item { text: itertools::join(lines, "\n"), from, ..Item::default() })
}

#[async_trait]
impl Adapter for Memobase {
    fn spec(&self) -> Spec {
        let status = |status, body: &Value| match body["errno"].as_u64().map(u16::try_from) {
            None | Some(Ok(0)) => status,
            // Its quota of tokens is spent.
            Some(Ok(503)) => 402,
            Some(Ok(errno @ 400..)) => errno,
            Some(_) => 500,
        };
        let api = Api { root: "/api/v1", status, ..DEFAULT.api };
        // A run keeps only the blobs that fit 16,384 tokens, and does not say that it dropped others.
        let can = Capabilities { provenance: false, max_write_bytes: Some(12_000), ..DEFAULT.can };
        Spec { api, can, flushes: true, lists_only_all: true, list_expires: true, ..DEFAULT }
    }

    /// Its reply to a second create is not known, so after any failure the user is looked up.
    async fn create(&self, at: &Client<'_>) -> Result<Value> {
        let id = at.uuid();
        let call =
            at.post(Create, &["users"], json!({"id": id, "data": {"namespace": at.namespace}}));
        if let Err(failure) = call.with_options().send().await {
            at.get(Create, &["users", &id]).send().await.map_err(|_| failure)?;
        }
        Ok(id.into())
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let time = write.time.as_ref().map(When::rfc3339);
        let body = json!({
            "blob_type": "chat",
            "fields": {"session_id": write.session_name()},
            "blob_data": {"messages": write.messages(|_, _| json!({"created_at": time}))},
        });
        let call = at.post(Add, &["blobs", "insert", at.id()], body).query("wait_process", true);
        let data = &call.with_options().send().await?["data"];
        text(&data["id"], "a blob's id")?;
        written(&data["chat_results"])
    }

    /// A second flush would find the buffer empty, and the receipts would be lost.
    async fn flush(&self, at: &Client<'_>, _: &Session) -> Result<Written> {
        let call = at.post(Flush, &["users", "buffer", at.id(), "chat"], Value::Null);
        let reply = call.query("wait_process", true).only_once().send().await?;
        Ok(Written { task: Some("buffer".into()), ..written(&reply["data"])? })
    }

    async fn status(&self, at: &Client<'_>, _: &str) -> Result<Indexing> {
        for (status, means) in [
            ("processing", Indexing::Pending),
            ("failed", Indexing::PartlyFailed("a buffer failed".into())),
        ] {
            let call = at.get(Status, &["users", "buffer", "capacity", at.id(), "chat"]);
            let reply = call.query("status", status).send().await?;
            if !list(&reply["data"]["ids"], "buffers")?.is_empty() {
                return Ok(means);
            }
        }
        Ok(Indexing::Done)
    }

    /// Its size is a budget of tokens, so `top_k` plays no part.
    async fn search(&self, at: &Client<'_>, query: &Query, _: usize) -> Result<Vec<Vec<Item>>> {
        let call = (at.get(Search, &["users", "context", at.id()]))
            .query("max_token_size", 3000)
            .query("chats_str", json!([{"role": "user", "content": query.text}]))
            .query("event_similarity_threshold", 0.2)
            .query("fill_window_with_events", true);
        let reply = call.with_options().send().await?;
        Ok(vec![vec![Item::parse(&reply["data"], &["/context"], &[], "/score")?]])
    }

    async fn list(&self, at: &Client<'_>, _: &Page<'_>) -> Result<Listing> {
        let reply =
            at.get(List, &["users", "event", at.id()]).query("topk", ALL_EVENTS).send().await?;
        let events = list(&reply["data"]["events"], "events")?.iter().rev().map(event);
        Ok(Listing::new(events.collect::<Result<_>>()?, false))
    }

    /// Events are listed for only 21 days, and the profile stays.
    async fn holds_unlisted(&self, at: &Client<'_>) -> Result<bool> {
        let reply = at.get(List, &["users", "profile", at.id()]).send().await?;
        Ok(!list(&reply["data"]["profiles"], "profiles")?.is_empty())
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["users", at.id()]).send().await.map(drop)
    }
}
