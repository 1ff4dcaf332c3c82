//! MemOS: the cloud's API, and the open-source server, which has another. Both put errors in a 200.

use async_trait::async_trait;
use memsweep_domain::history::Query;
use memsweep_domain::service::Operation::{Add, Delete, List, Search, Status};
use memsweep_domain::service::{Capabilities, Changes, Written};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::adapter::{
    Adapter, Indexing, Item, Listing, Page, items, list, number, or_empty, task, unexpected,
};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "memos",
    summary: "MemOS: facts and preferences",
    adapter: &Cloud,
    self_hosted: Some(&Server),
};

const PAGE_SIZE: usize = 50;
/// Within 8,000 tokens a write, the lower of the two limits that its maker has stated.
const CAPABILITIES: Capabilities =
    Capabilities { max_message_bytes: Some(8000), max_write_bytes: Some(24_000), ..DEFAULT.can };
const COMMON: Spec =
    Spec { can: CAPABILITIES, lists_only_all: true, merges_silently: true, ..DEFAULT };

fn messages(write: &Write<'_>) -> Value {
    let time = write.time.as_ref().map(|time| time.wall_clock().replace('T', " "));
    write.messages(|_, _| json!({"chat_time": time}))
}

struct Cloud;

impl Cloud {
    /// Facts, then preferences. A row's `sources` are the raw messages, and are left out.
    fn kinds(data: &Value) -> Result<Vec<Vec<Item>>> {
        let rows = |rows, text| {
            items(rows, |row| Item::parse(row, &[text], &["/conversation_id"], "/relativity"))
        };
        Ok(vec![
            rows(&data["memory_detail_list"], "/memory_value")?,
            rows(or_empty(&data["preference_detail_list"]), "/preference")?,
        ])
    }
}

#[async_trait]
impl Adapter for Cloud {
    fn spec(&self) -> Spec {
        let status = |status, body: &Value| match body["code"].as_u64() {
            None | Some(0) => status,
            Some(40_100..40_200) => 401,
            Some(40_300 | 40_304) => 402,
            Some(40_308 | 50_131) => 404,
            Some(50_004 | 50_005 | 50_143) => 503,
            Some(_) if status >= 300 => status,
            Some(..50_000) => 400,
            Some(_) => 500,
        };
        let api = Api { root: "/api/openmem/v1", auth: ("authorization", "Token "), status };
        Spec { api, can: Capabilities { max_hits: Some(25), ..CAPABILITIES }, ..COMMON }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "messages": messages(write),
            "user_id": at.namespace,
            "conversation_id": write.session_name(),
            "async_mode": true,
        });
        let reply = at.post(Add, &["add", "message"], body).with_options().send().await?;
        task(&reply["data"]["task_id"])
    }

    async fn status(&self, at: &Client<'_>, task: &str) -> Result<Indexing> {
        let reply = at.post(Status, &["get", "status"], json!({"task_id": task})).send().await?;
        let data = reply["data"].get(0).unwrap_or(&reply["data"]);
        Indexing::of(&data["status"], &["completed"], &["failed"], &Value::Null)
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({
            "query": query.text,
            "user_id": at.namespace,
            "memory_limit_number": top_k,
            "include_preference": true,
            "preference_limit_number": 6,
        });
        let reply = at.post(Search, &["search", "memory"], body).with_options().send().await?;
        Self::kinds(&reply["data"])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let body = json!({"user_id": at.namespace, "include_preference": true, "page": page.number, "size": PAGE_SIZE});
        let data = &at.post(List, &["get", "memory"], body).send().await?["data"];
        let found = Self::kinds(data)?.concat();
        let pages = number(&data["pages"], "a number of pages")?;
        Ok(Listing::new(found, page.number < pages).with_total(&data["total"]))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        let reply =
            at.post(Delete, &["delete", "memory"], json!({"user_id": at.namespace})).send().await?;
        let is_deleted = reply["data"]["success"] == true;
        if is_deleted { Ok(()) } else { Err(unexpected("word of success", &reply)) }
    }
}

struct Server;

impl Server {
    fn kinds(data: &Value) -> Result<Vec<Vec<Item>>> {
        let facts = list(&data["text_mem"], "cubes")?;
        let preferences = list(or_empty(&data["pref_mem"]), "cubes")?;
        let memory = |row: &Value| {
            Item::parse(row, &["/memory"], &["/metadata/session_id"], "/metadata/relativity")
        };
        facts.iter().chain(preferences).map(|cube| items(&cube["memories"], memory)).collect()
    }
}

#[async_trait]
impl Adapter for Server {
    fn spec(&self) -> Spec {
        let status = |status, body: &Value| match body["code"].as_u64().map(u16::try_from) {
            _ if body["data"]["status"] == "failure" => 500,
            Some(code) if status < 300 => code.unwrap_or(500),
            _ => status,
        };
        Spec { api: Api { root: "/product", status, ..DEFAULT.api }, ..COMMON }
    }

    /// In `sync` mode, since the server can track tasks only if it has a Redis.
    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let body = json!({
            "user_id": at.namespace,
            "writable_cube_ids": [at.namespace],
            "session_id": write.session_name(),
            "async_mode": "sync",
            "messages": messages(write),
        });
        let reply = at.post(Add, &["add"], body).with_options().send().await?;
        let added = list(&reply["data"], "new memories")?.len();
        Ok(Written { changes: Some(Changes::added(added)), ..Written::default() })
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({"query": query.text, "user_id": at.namespace, "readable_cube_ids": [at.namespace], "top_k": top_k});
        Self::kinds(&at.post(Search, &["search"], body).with_options().send().await?["data"])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let body = json!({"mem_cube_id": at.namespace, "user_id": at.namespace, "page": page.number, "page_size": PAGE_SIZE});
        let data = &at.post(List, &["get_memory"], body).send().await?["data"];
        // The kinds that are not read here may take up a page too.
        let kinds = data.as_object().into_iter().flat_map(|kinds| kinds.values());
        let cubes = kinds.filter_map(Value::as_array).flatten();
        let rows: usize = cubes.filter_map(|cube| cube["memories"].as_array()).map(Vec::len).sum();
        Ok(Listing::new(Self::kinds(data)?.concat(), rows >= PAGE_SIZE))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        let body = json!({"writable_cube_ids": [at.namespace], "user_id": at.namespace});
        at.post(Delete, &["delete_memory"], body).send().await.map(drop)
    }
}
