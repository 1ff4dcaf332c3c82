//! Hindsight, self-hosted or in the cloud. A namespace is a bank, and a session a document.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{Adapter, Indexing, Item, Listing, Page, items, number, task};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::{Write, WrittenSession};

pub(crate) const SYSTEM: Service = Service {
    name: "hindsight",
    summary: "Hindsight: facts, and observations consolidated from them",
    adapter: &Hindsight,
    self_hosted: None,
};

const PAGE_SIZE: usize = 100;

struct Hindsight;

fn memory(row: &Value) -> Result<Item> {
    Ok(Item::parse(row, &["/text"], &["/document_id"], "/scores/final")?
        .dated(&row["mentioned_at"]))
}

#[async_trait]
impl Adapter for Hindsight {
    fn spec(&self) -> Spec {
        // A session is one write of any size, since a second write to a document replaces the first.
        let can = Capabilities { idempotent: true, ..DEFAULT.can };
        let api = Api { root: "/v1/default/banks", ..DEFAULT.api };
        Spec { api, can, lists_summaries: true, ..DEFAULT }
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
        let call = at.post(Add, &[at.namespace, "memories"], body);
        task(&call.with_options().send().await?["operation_id"])
    }

    /// A document that is sent again replaces itself, so even a part of one can be retried.
    async fn status(&self, at: &Client<'_>, operation: &str) -> Result<Indexing> {
        let reply = at.get(Status, &[at.namespace, "operations", operation]).send().await?;
        if reply["result_metadata"]["extraction_errors_count"].as_u64() > Some(0) {
            return Ok(Indexing::Failed("some of its extractions failed".into()));
        }
        let failed = ["failed", "cancelled", "not_found"];
        Indexing::of(&reply["status"], &["completed"], &failed, &reply["error_message"])
    }

    /// Facts are consolidated into observations after their operations have ended.
    async fn is_settled(&self, at: &Client<'_>, _: &WrittenSession) -> Result<bool> {
        let call = at.get(Status, &[at.namespace, "memories", "list"]);
        let reply = call.query("consolidation_state", "pending").query("limit", 1).send().await?;
        Ok(number(&reply["total"], "a count of memories")? == 0)
    }

    /// It has a budget of tokens and no `top_k`, so its list is cut afterwards.
    async fn search(&self, at: &Client<'_>, query: &Query, _: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({
            "query": query.text,
            "budget": "mid",
            "max_tokens": 4096,
            "query_timestamp": query.date.as_ref().map(When::rfc3339),
        });
        let call = at.post(Search, &[at.namespace, "memories", "recall"], body);
        Ok(vec![items(&call.with_options().send().await?["results"], memory)?])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let call = at.get(List, &[at.namespace, "memories", "list"]);
        let call = call.query_if("document_id", page.session_name()).query("limit", PAGE_SIZE);
        let reply = call.query("offset", (page.number - 1) * PAGE_SIZE).send().await?;
        let total = number(&reply["total"], "a count of memories")?;
        Ok(Listing::new(items(&reply["items"], memory)?, page.number * PAGE_SIZE < total))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&[at.namespace]).send().await.map(drop)
    }
}
