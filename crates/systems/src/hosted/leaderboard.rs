//! The Agent Memory Leaderboard's contract, which every entrant's server keeps: one address adds, and
//! one searches. A namespace is a user.

use async_trait::async_trait;
use memsweep_domain::history::{Query, When};
use memsweep_domain::service::Operation::{Add, Search};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_domain::{Failure, Reason};
use serde_json::{Value, json};

use super::adapter::{Adapter, Item, Listing, Page, items, unexpected};
use super::client::{Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::Write;

pub(crate) const SYSTEM: Service = Service {
    name: "aml",
    summary: "any server with the Agent Memory Leaderboard's add and search",
    adapter: &Leaderboard,
    self_hosted: None,
};

/// A write may have 2,000 words, and a word with its space takes two bytes or more.
const MAX_WRITE_BYTES: usize = 3960;

struct Leaderboard;

fn segments<'a>(path: Option<&'a String>, usual: &'a str) -> Vec<&'a str> {
    path.map_or(usual, |path| path.trim_start_matches('/')).split('/').collect()
}

#[async_trait]
impl Adapter for Leaderboard {
    fn spec(&self) -> Spec {
        let can = Capabilities {
            readback: false,
            provenance: false,
            delete: false,
            max_messages: Some(20),
            max_write_bytes: Some(MAX_WRITE_BYTES),
            max_hits: Some(100),
            ..Capabilities::ALL
        };
        Spec { can, has_own_routes: true, ..DEFAULT }
    }

    /// It replies once the messages can be found.
    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let timestamp = write.time.as_ref().map(|time| When::unix_seconds(time) * 1000);
        let body = json!({
            "request_id": at.uuid(),
            "user_id": at.namespace,
            "session_id": format!("{}-{}", at.namespace, write.session_name()),
            "messages": write.messages(|_, _| json!({"timestamp": timestamp})),
        });
        let call = at.post(Add, &segments(at.settings.add_path.as_ref(), "add"), body);
        match call.with_options().send().await? {
            reply if reply["success"] == true => Ok(Written::default()),
            reply => Err(unexpected("`success: true`", &reply)),
        }
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({"query": query.text, "user_id": at.namespace, "top_k": top_k});
        let call = at.post(Search, &segments(at.settings.search_path.as_ref(), "search"), body);
        let reply = call.with_options().send().await?;
        let item = |row: &Value| {
            Ok(Item::parse(row, &["/content"], &[], "/score")?.dated(&row["created_at"]))
        };
        Ok(vec![items(&reply["data"], item)?])
    }

    /// The contract has no list, so no loss can be noticed.
    async fn list(&self, _: &Client<'_>, _: &Page<'_>) -> Result<Listing> {
        Ok(Listing { is_truncated: true, ..Listing::default() })
    }

    async fn holds_unlisted(&self, _: &Client<'_>) -> Result<bool> {
        Ok(true)
    }

    async fn delete(&self, _: &Client<'_>) -> Result<()> {
        Err(Failure::new(Reason::Rejected, "the contract has no way to delete a memory"))
    }
}
