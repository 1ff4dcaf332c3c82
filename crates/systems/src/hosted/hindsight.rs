//! Hindsight, self-hosted or in the cloud. A namespace is a bank, and a session a document.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::Service;
use super::adapter::{
    Adapter, BEARER, Found, Habits, Indexing, Listed, Page, Result, USUAL, date, number, task,
};
use super::recall::Kept;
use super::site::Site;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "hindsight",
    summary: "Hindsight: facts, and observations consolidated from them",
    usual: &Hindsight,
    self_hosted: None,
};

const PAGE_SIZE: usize = 100;

struct Hindsight;

fn bank<'a>(at: &'a Site<'_>, rest: &[&'a str]) -> Vec<&'a str> {
    [&[at.namespace], rest].concat()
}

fn memories(rows: &Value) -> Result<Vec<Found>> {
    let found = Found::rows(rows, &["/text"], &["/document_id"], "/scores/final")?;
    Ok(Found::amend(found, rows, |found, row| found.date = date(&row["mentioned_at"])))
}

#[async_trait]
impl Adapter for Hindsight {
    fn api(&self) -> Api {
        Api { root: "/v1/default/banks", ..BEARER }
    }

    /// With no limit on a write, since a second one under a document's id would replace the first.
    fn can(&self) -> Capabilities {
        Capabilities { idempotent: true, ..USUAL }
    }

    fn habits(&self) -> Habits {
        Habits { lists_summaries: true, ..Habits::default() }
    }

    async fn add(&self, at: &Site<'_>, write: &Write<'_>) -> Result<Written> {
        let item = json!({
            "content": write.transcript(),
            // Left out, it would be today.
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
    async fn status(&self, at: &Site<'_>, operation: &str) -> Result<Indexing> {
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
    async fn is_settled(&self, at: &Site<'_>, _: &Kept) -> Result<bool> {
        let call = at
            .get(Status, &bank(at, &["memories", "list"]))
            .query("consolidation_state", "pending");
        Ok(number(&call.query("limit", 1).send().await?["total"], "a count of memories")? == 0)
    }

    /// It has a budget of tokens and no `top_k`, so its list is cut afterwards.
    async fn search(&self, at: &Site<'_>, query: &Query, _: usize) -> Result<Vec<Vec<Found>>> {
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

    async fn list(&self, at: &Site<'_>, session: Option<&Kept>, page: &Page) -> Result<Listed> {
        let call = at
            .get(List, &bank(at, &["memories", "list"]))
            .query_if("document_id", session.map(Kept::name));
        let reply = call
            .query("limit", PAGE_SIZE)
            .query("offset", (page.number - 1) * PAGE_SIZE)
            .send()
            .await?;
        let total = number(&reply["total"], "a count of memories")?;
        Ok(Listed::new(memories(&reply["items"])?, page.number * PAGE_SIZE < total))
    }

    async fn delete(&self, at: &Site<'_>) -> Result<()> {
        at.delete(&bank(at, &[])).send().await.map(drop)
    }
}
