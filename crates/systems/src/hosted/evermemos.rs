//! EverMemOS, now EverOS: API v2, in the cloud and self-hosted.
//!
//! Messages wait in a buffer, and the end of a session becomes an episode only when it is flushed.

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::history::{Query, Session, Speaker, When};
use memsweep_domain::service::Operation::{self, Add, Delete, Flush, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_domain::{Failure, Reason};
use serde_json::{Value, json};

use super::adapter::{
    Adapter, Indexing, Item, Listing, Page, items, number, task, text, unexpected, wrong_address,
};
use super::client::{Call, Client, Result};
use super::config::{DEFAULT, Spec};
use super::service::Service;
use super::steps::{Write, WrittenSession, session_name, session_of};

pub(crate) const SYSTEM: Service = Service {
    name: "evermemos",
    summary: "EverMemOS (EverOS): episodes told as stories",
    adapter: &EverOs { self_hosted: false },
    self_hosted: Some(&EverOs { self_hosted: true }),
};

const PAGE_SIZE: usize = 100;
/// Every message needs a time, so undated sessions are placed an hour apart from 2020 on.
const UNDATED_FROM: i64 = 1_577_836_800;
/// EverOS reads a millisecond timestamp before September 2001 as seconds.
const MIN_TIMESTAMP: i64 = 1_000_000_000;
/// No signal is exact: a session is listed before its last episode is, and a server's count of
/// pending work is 0 while a model is drawing facts from one.
const SETTLE_TIME: Duration = Duration::from_secs(15);

struct EverOs {
    self_hosted: bool,
}

/// Each namespace is a project, because a flush names only the project and the session.
fn post<'a>(at: &'a Client<'_>, operation: Operation, action: &str, mut body: Value) -> Call<'a> {
    (body["app_id"], body["project_id"]) = (json!("default"), json!(at.namespace));
    at.post(operation, &["api", "v2", "memory", action], body)
}

fn episodes(reply: &Value) -> Result<Vec<Item>> {
    let episode = |row: &Value| Item::parse(row, &["/episode"], &["/session_id"], "/score");
    items(&reply["data"]["episodes"], episode)
}

/// A queued write is tracked by its task, and an extracted one until its session is listed.
/// A session with no user message produces no episode.
fn written(reply: &Value, session: &str, user_spoke: bool) -> Result<Written> {
    match text(&reply["data"]["status"], "a status")? {
        "queued" => task(&reply["request_id"]),
        "extracted" if user_spoke => task(&json!(session)),
        "extracted" | "accumulated" | "no_extraction" => Ok(Written::default()),
        _ => Err(unexpected("word that it was taken", &reply["data"])),
    }
}

#[async_trait]
impl Adapter for EverOs {
    fn spec(&self) -> Spec {
        let can = Capabilities {
            delete: !self.self_hosted,
            max_messages: Some(500),
            max_hits: Some(100),
            ..DEFAULT.can
        };
        Spec { can, flushes: true, quiet: SETTLE_TIME, ..DEFAULT }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let seconds = |count: usize| i64::try_from(count).unwrap_or_default();
        let undated = UNDATED_FROM + 3600 * seconds(write.session.0);
        let start = write.time.as_ref().map_or(undated, When::unix_seconds);
        if start < MIN_TIMESTAMP {
            let detail = "EverOS cannot take a date before September 2001";
            return Err(Failure::new(Reason::Rejected, detail));
        }
        let messages = write.messages(|place, speaker| {
            let sender = if speaker == Speaker::User { at.namespace } else { "assistant" };
            json!({"sender_id": sender, "timestamp": 1000 * (start + seconds(place))})
        });
        let name = write.session_name();
        let body = json!({"session_id": name, "messages": messages, "async_mode": false});
        let user_spoke = write.messages.iter().any(|(speaker, _)| *speaker == Speaker::User);
        written(&post(at, Add, "add", body).with_options().send().await?, &name, user_spoke)
    }

    /// A failed flush still empties the buffer, so a retry would succeed with the session lost.
    async fn flush(&self, at: &Client<'_>, session: &Session) -> Result<Written> {
        let name = session_name(session.id);
        let call = post(at, Flush, "flush", json!({"session_id": name}));
        let mut said = session.turns.iter().filter(|turn| !turn.text.trim().is_empty());
        let user_spoke = said.any(|turn| turn.speaker == Speaker::User);
        written(&call.only_once().send().await?, &name, user_spoke)
    }

    async fn status(&self, at: &Client<'_>, task: &str) -> Result<Indexing> {
        if let Some(session) = session_of(task) {
            let listed = self.list(at, &Page::first(Some(&WrittenSession::named(session)))).await?;
            return Ok(if listed.found.is_empty() { Indexing::Pending } else { Indexing::Done });
        }
        let data = &at.get(Status, &["api", "v2", "tasks", task]).send().await?["data"];
        // Its messages may be in the buffer all the same.
        Ok(match Indexing::of(&data["status"], &["success"], &["failed"], &data["error"])? {
            Indexing::Failed(why) => Indexing::PartlyFailed(why),
            Indexing::Pending if data["finished_at"].is_string() => {
                Indexing::PartlyFailed(data["status"].to_string())
            }
            other => other,
        })
    }

    /// A self-hosted server reports how much it has yet to index.
    async fn is_settled(&self, at: &Client<'_>, _: &WrittenSession) -> Result<bool> {
        if !self.self_hosted {
            return Ok(true);
        }
        let health = at.get(Status, &["health"]).send().await.map_err(wrong_address)?;
        Ok(number(&health["cascade"]["pending"], "a count of pending work")? == 0)
    }

    async fn search(&self, at: &Client<'_>, query: &Query, top_k: usize) -> Result<Vec<Vec<Item>>> {
        let body = json!({"user_id": at.namespace, "query": query.text, "method": "hybrid", "top_k": top_k});
        Ok(vec![episodes(&post(at, Search, "search", body).with_options().send().await?)?])
    }

    async fn list(&self, at: &Client<'_>, page: &Page<'_>) -> Result<Listing> {
        let body = json!({
            "user_id": at.namespace,
            "memory_type": "episode",
            "filters": page.session_name().map(|name| json!({"session_id": name})),
            "page": page.number,
            "page_size": PAGE_SIZE,
        });
        let reply = post(at, List, "get", body).send().await?;
        let total = number(&reply["data"]["total_count"], "a count of episodes")?;
        Ok(Listing::new(episodes(&reply)?, page.number * PAGE_SIZE < total)
            .with_total(&total.into()))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        post(at, Delete, "delete", json!({"user_id": at.namespace})).send().await.map(drop)
    }
}
