//! Supermemory: API v5. Each write is a document, which it first indexes and then "dreams" on.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, List, Search, Status};
use memsweep_domain::service::Written;
use serde_json::{Value, json};

use super::adapter::{Adapter, Indexing, Item, Listing, Page, items, list, number, task};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "supermemory",
    summary: "Supermemory: documents, and memories drawn from them",
    adapter: &Supermemory,
    self_hosted: None,
};

struct Supermemory;

/// An id that is used again appends to its document, so each part and each try has its own.
fn document_id(at: &Client<'_>, write: &Write<'_>) -> String {
    match (write.part, at.retries) {
        (0, 0) => write.session_name(),
        (part, retries) => format!("{}-{part}-{retries}", write.session_name()),
    }
}

fn memory(row: &Value) -> Result<Item> {
    Item::parse(row, &["/memory", "/chunk"], &["/metadata/session_id"], "/similarity")
}

#[async_trait]
impl Adapter for Supermemory {
    fn spec(&self) -> Spec {
        Spec { finds: true, merges_silently: true, ..DEFAULT }
    }

    /// Asks it to dream at once. By default it waits minutes, which would delay every session.
    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "content": write.transcript(),
            "id": document_id(at, write),
            "metadata": {"session_id": write.session_name()},
            "date": write.time.as_ref().map(When::rfc3339),
            "dreaming": "instant",
        });
        let call = at.post(Add, &["ns", at.namespace, "document"], body);
        task(&call.with_options().send().await?["id"])
    }

    async fn status(&self, at: &Client<'_>, document: &str) -> Result<Indexing> {
        let system =
            &at.get(Status, &["ns", at.namespace, "document", document]).send().await?["system"];
        match Indexing::of(&system["status"], &["done"], &["failed"], &Value::Null)? {
            Indexing::Done => Indexing::of(&system["dreamingStatus"], &["done"], &[], &Value::Null),
            other => Ok(other),
        }
    }

    async fn find(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Option<Written>> {
        let call = at.get(Status, &["ns", at.namespace, "document", &document_id(at, write)]);
        task(&call.send().await?["id"]).map(Some)
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body =
            json!({"query": query.text, "searchMode": "hybrid", "limit": top_k, "threshold": 0.3});
        let reply =
            at.post(Search, &["ns", at.namespace, "search"], body).with_options().send().await?;
        Ok(vec![items(&reply["results"], memory)?])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let equals = |name| json!({"field": "session_id", "operator": "eq", "value": name});
        let filter = page.session_name().map(equals);
        let call =
            at.post(List, &["ns", at.namespace, "list", "memories"], json!({"filter": filter}));
        let reply = call.query("page", page.number).query("limit", 50).send().await?;
        let pages = number(&reply["pagination"]["totalPages"], "a number of pages")?;
        Ok(Listing::new(items(&reply["memories"], memory)?, page.number < pages)
            .with_total(&reply["pagination"]["totalItems"]))
    }

    /// A document that gave no memory still has chunks.
    async fn holds_unlisted(&self, at: &Client<'_>) -> Result<bool> {
        let call = at.post(List, &["ns", at.namespace, "list", "documents"], json!({}));
        Ok(!list(&call.query("limit", 1).send().await?["documents"], "documents")?.is_empty())
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["ns", at.namespace]).send().await.map(drop)
    }
}
