//! Hindsight, self-hosted or in the cloud. A namespace is a bank, and a session a document.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::Service;
use super::adapter::{
    Adapter, BEARER, DEFAULT_CAPABILITIES, Indexing, Item, Listed, Page, Quirks, Result, date,
    number, task,
};
use super::client::Client;
use super::recall::WrittenSession;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "hindsight",
    summary: "Hindsight: facts, and observations consolidated from them",
    usual: &Hindsight,
    self_hosted: None,
};

const PAGE_SIZE: usize = 100;

struct Hindsight;

fn bank<'a>(at: &'a Client<'_>, rest: &[&'a str]) -> Vec<&'a str> {
    [&[at.namespace], rest].concat()
}

fn memories(rows: &Value) -> Result<Vec<Item>> {
    let found = Item::rows(rows, &["/text"], &["/document_id"], "/scores/final")?;
    Ok(Item::amend(found, rows, |found, row| found.date = date(&row["mentioned_at"])))
}

#[async_trait]
impl Adapter for Hindsight {
    fn api(&self) -> Api {
        Api { root: "/v1/default/banks", ..BEARER }
    }

    /// A session is one write of any size, since a second write to a document replaces the first.
    fn can(&self) -> Capabilities {
        Capabilities { idempotent: true, ..DEFAULT_CAPABILITIES }
    }

    fn quirks(&self) -> Quirks {
        Quirks { lists_summaries: true, ..Quirks::default() }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let item = json!({
            "content": write.transcript(),
            // Without a timestamp, Hindsight would use today's date.
            "timestamp": write.time.as_ref().map_or("unset".into(), When::rfc3339),
            "metadata": {"session_id": write.session_name()},
            "document_id": write.session_name(),
        });
        let body = json!({"items": [item], "async": true, "operation_id": at.uuid()});
        task(
            &at.post(Add, &bank(at, &["memories"]), body).with_options().send().await?["operation_id"],
        )
    }

    /// A document that is sent again replaces itself, so even a part of one can be retried.
    async fn status(&self, at: &Client<'_>, operation: &str) -> Result<Indexing> {
        let reply = at.get(Status, &bank(at, &["operations", operation])).send().await?;
        if reply["result_metadata"]["extraction_errors_count"]
            .as_u64()
            .is_some_and(|errors| errors > 0)
        {
            return Ok(Indexing::Failed("some of its extractions failed".into()));
        }
        Indexing::of(
            &reply["status"],
            &["completed"],
            &["failed", "cancelled", "not_found"],
            &reply["error_message"],
        )
    }

    /// Facts are consolidated into observations after their operations have ended.
    async fn is_settled(&self, at: &Client<'_>, _: &WrittenSession) -> Result<bool> {
        let call = at
            .get(Status, &bank(at, &["memories", "list"]))
            .query("consolidation_state", "pending");
        Ok(number(&call.query("limit", 1).send().await?["total"], "a count of memories")? == 0)
    }

    /// It has a budget of tokens and no `top_k`, so its list is cut afterwards.
    async fn search(&self, at: &Client<'_>, query: &Query, _: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({
            "query": query.text,
            "budget": "mid",
            "max_tokens": 4096,
            "query_timestamp": query.date.as_ref().map(When::rfc3339),
        });
        let reply =
            at.post(Search, &bank(at, &["memories", "recall"]), body).with_options().send().await?;
        Ok(vec![memories(&reply["results"])?])
    }

    async fn list(
        &self,
        at: &Client<'_>,
        session: Option<&WrittenSession>,
        page: &Page,
    ) -> Result<Listed> {
        let call = at
            .get(List, &bank(at, &["memories", "list"]))
            .query_if("document_id", session.map(WrittenSession::name));
        let reply = call
            .query("limit", PAGE_SIZE)
            .query("offset", (page.number - 1) * PAGE_SIZE)
            .send()
            .await?;
        let total = number(&reply["total"], "a count of memories")?;
        Ok(Listed::new(memories(&reply["items"])?, page.number * PAGE_SIZE < total))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&bank(at, &[])).send().await.map(drop)
    }
}
