//! Nebula. A namespace is a collection. It lists only the sources that it was given, not its facts.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, Create, List, Search, Status};
use memsweep_domain::service::{Capabilities, Changes, Written};
use serde_json::{Value, json};

use super::adapter::{
    Adapter, Indexing, Item, Listing, Page, items, list, or_empty, task, text, unexpected,
};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::{Write, WrittenSession};

pub(crate) const SYSTEM: Service = Service {
    name: "nebula",
    summary: "Nebula: semantic, episodic and procedural memory",
    adapter: &Nebula,
    self_hosted: None,
};

struct Nebula;

/// Flags can reverse what a hit's words say, so they are shown with them.
fn hits(rows: &Value, texts: &[&str]) -> Result<Vec<Item>> {
    items(or_empty(rows), |row| {
        let mut hit = Item::parse(row, texts, &["/metadata/session_id"], "/activation_score")?;
        if row["is_negated"] == true {
            hit.text = format!("Not so: {}", hit.text);
        }
        hit.is_superseded = row["is_current"] == false;
        Ok(hit.dated(&row["t_start"]))
    })
}

async fn sources(at: &Client<'_>, page: &Page<'_>) -> Result<Value> {
    let filter = page.session_name().map(|name| json!({"metadata.session_id": {"$eq": name}}));
    let call =
        at.get(List, &["v1", "memories"]).query("limit", 100).query("collection_ids", at.id());
    call.query_if("metadata_filters", filter).query_if("cursor", page.cursor.as_ref()).send().await
}

#[async_trait]
impl Adapter for Nebula {
    fn spec(&self) -> Spec {
        // Of its hits, only sources name a session.
        Spec { can: Capabilities { provenance: false, ..DEFAULT.can }, finds: true, ..DEFAULT }
    }

    /// A second create is an error, so after any failure the name is looked up.
    async fn create(&self, at: &Client<'_>) -> Result<Value> {
        let call = at.post(Create, &["v1", "collections"], json!({"name": at.namespace}));
        let lookup = at.get(Create, &["v1", "collections", "name", at.namespace]);
        let reply = match call.with_options().send().await {
            Ok(reply) => reply,
            Err(failure) => lookup.send().await.map_err(|_| failure)?,
        };
        text(&reply["results"]["id"], "a collection's id").map(Value::from)
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let time = write.time.as_ref().map(When::rfc3339);
        let body = json!({
            "collection_id": at.id(),
            "kind": "conversation",
            "name": write.session_name(),
            "messages": write.messages(|_, _| json!({"timestamp": time})),
            "metadata": {"session_id": write.session_name()},
        });
        task(&at.post(Add, &["v1", "memories"], body).with_options().send().await?["results"]["id"])
    }

    async fn status(&self, at: &Client<'_>, memory: &str) -> Result<Indexing> {
        let results = &at.get(Status, &["v1", "memories", memory]).send().await?["results"];
        let status =
            |field: &str| Indexing::of(&results[field], &["success"], &["failed"], &Value::Null);
        Ok(match (status("ingestion_status")?, status("extraction_status")?) {
            // Its text is stored by then.
            (Indexing::Done, Indexing::Failed(_)) => {
                Indexing::PartlyFailed("extraction failed".into())
            }
            // Each write is listed as one source.
            (Indexing::Done, Indexing::Done) => Indexing::Changed(Changes::added(1)),
            (Indexing::Done, extraction) => extraction,
            (ingestion, _) => ingestion,
        })
    }

    /// A session is one write. An earlier try that failed does not count as a match.
    async fn find(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Option<Written>> {
        // Nothing tells a session's later writes from its first.
        if write.part > 0 {
            return Ok(None);
        }
        let reply = sources(at, &Page::first(Some(&WrittenSession::named(write.session)))).await?;
        let is_it = |row: &&Value| {
            row["metadata"]["session_id"] == write.session_name()
                && row["ingestion_status"] != "failed"
        };
        list(&reply["data"], "memories")?.iter().find(is_it).map(|row| task(&row["id"])).transpose()
    }

    /// It has no `top_k`, so its lists are cut afterwards.
    async fn search(&self, at: &Client<'_>, query: &Query, _: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({
            "query": query.text,
            "collection_ids": [at.id()],
            "effort": "auto",
            "search_settings": {"verbose": true},
        });
        let call = at.post(Search, &["v1", "memories", "search"], body);
        let results = &call.with_options().send().await?["results"];
        if !results.is_object() {
            return Err(unexpected("a search's results", results));
        }
        let triples =
            hits(&results["semantic"], &["/subject", "/predicate", "/value", "/description"])?;
        let on_one_line = |fact: Item| Item { text: fact.text.replacen('\n', " ", 2), ..fact };
        Ok(vec![
            triples.into_iter().map(on_one_line).collect(),
            hits(&results["episodic"], &["/name", "/description"])?,
            hits(&results["procedural"], &["/entity_name", "/statement", "/name", "/description"])?,
            hits(&results["sources"], &["/text"])?,
        ])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let mut reply = sources(at, page).await?;
        // A source has its text only "if available", and otherwise its chunks.
        let rows = reply.get_mut("data").and_then(Value::as_array_mut).into_iter().flatten();
        for row in rows.filter(|row| row["text"].is_null() && row["chunks"].is_array()) {
            let chunks = list(&row["chunks"], "chunks")?.iter();
            row["text"] = chunks.map(|chunk| chunk.get("text").unwrap_or(chunk).clone()).collect();
        }
        let source =
            |row: &Value| Item::parse(row, &["/text"], &["/metadata/session_id"], "/score");
        Ok(Listing::by_cursor(items(&reply["data"], source)?, &reply["next_cursor"]))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        let reply = at.delete(&["v1", "collections", at.id()]).send().await?;
        let refused = reply["results"]["success"] == false;
        if refused { Err(unexpected("word that it is deleted", &reply)) } else { Ok(()) }
    }
}
