//! MIRIX's REST server, as the server's own code has it where its client disagrees.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{self, Add, Create, List, Search};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{Adapter, Item, Listing, Page, list, text, unexpected};
use super::client::{Call, Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "mirix-server",
    summary: "MIRIX: several kinds of memory, each kept by an agent",
    adapter: &Mirix,
    self_hosted: None,
};

/// For each kind of memory. It has no pages.
const MAX_ROWS: usize = 1000;

const TEXT_FIELDS: [&str; 8] =
    ["/title", "/caption", "/summary", "/details", "/steps", "/content", "/secret_value", "/value"];

struct Mirix;

/// Rows of all kinds come in one list, kind after kind.
fn kinds(reply: &Value) -> Result<Vec<Vec<Item>>> {
    let kinds =
        list(&reply["results"], "memories")?.chunk_by(|a, b| a["memory_type"] == b["memory_type"]);
    let memory =
        |row: &Value| Ok(Item::parse(row, &TEXT_FIELDS, &[], "/score")?.dated(&row["occurred_at"]));
    kinds.map(|rows| rows.iter().map(memory).collect()).collect()
}

fn search<'a>(at: &'a Client<'_>, operation: Operation, query: &str, method: &str) -> Call<'a> {
    let call = at.get(operation, &["memory", "search"]).query("user_id", at.namespace);
    call.query("query", query).query("memory_type", "all").query("search_method", method)
}

#[async_trait]
impl Adapter for Mirix {
    fn spec(&self) -> Spec {
        let status = |status, body: &Value| {
            if status < 300 && body["success"] == false { 500 } else { status }
        };
        let api = Api { root: "", auth: ("x-api-key", ""), status };
        let can = Capabilities { provenance: false, ..DEFAULT.can };
        Spec { api, can, merges_silently: true, ..DEFAULT }
    }

    /// A key has one set of agents. If it has them already, they stay as they are.
    async fn create(&self, at: &Client<'_>) -> Result<Value> {
        let config: Value =
            serde_json::from_str(include_str!("mirix-agents.json")).expect("a tested file");
        let body = json!({"update_agents": false, "config": config});
        let call = at.post(Create, &["agents", "meta", "initialize"], body);
        let agent = call.with_options().send().await?;
        let user = json!({"user_id": at.namespace, "name": at.namespace});
        at.post(Create, &["users", "create_or_get"], user).send().await?;
        text(&agent["id"], "an agent's id").map(Value::from)
    }

    /// A queued add returns no id to poll, so this uses `add_sync`.
    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "user_id": at.namespace,
            "meta_agent_id": at.handle,
            "messages": write.messages(|_, _| json!({})),
            "chaining": true,
            "filter_tags": {"session_id": write.session_name()},
            "occurred_at": write.time.as_ref().map(When::wall_clock),
        });
        let reply = at.post(Add, &["memory", "add_sync"], body).with_options().send().await?;
        (reply["status"] == "processed")
            .then(Written::default)
            .ok_or_else(|| unexpected("word that it is processed", &reply))
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let call = search(at, Search, &query.text, "embedding").query("limit", top_k);
        kinds(&call.with_options().send().await?)
    }

    /// Only a search can be narrowed to a session.
    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let call = search(at, List, "", "bm25").query("limit", MAX_ROWS);
        let tags = page.session_name().map(|name| json!({"session_id": name}));
        let kinds = kinds(&call.query_if("filter_tags", tags).send().await?)?;
        let is_truncated = kinds.iter().any(|kind| kind.len() >= MAX_ROWS);
        Ok(Listing { is_truncated, ..Listing::new(kinds.concat(), false) })
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        at.delete(&["users", at.namespace, "memories"]).send().await.map(drop)
    }
}
