//! EverMemOS, now EverOS: API v2, in the cloud and self-hosted.
//!
//! Messages wait in a buffer, and the end of a session becomes an episode only when it is flushed.

use std::time::Duration;

use async_trait::async_trait;
use memsweep_domain::history::{Query, Session, Speaker, When};
use memsweep_domain::service::Operation::{Add, Delete, Flush, List, Search, Status};
use memsweep_domain::service::{Capabilities, Written};
use memsweep_domain::{Failure, Reason};
use memsweep_gateway::Api;
use serde_json::{Value, json};

use super::Service;
use super::adapter::{
    Adapter, BEARER, DEFAULT_CAPABILITIES, Indexing, Item, Listed, Page, Quirks, Result, number,
    task, text, unexpected, wrong_address,
};
use super::client::Client;
use super::recall::WrittenSession;
use super::steps::{Write, session_name, session_of};

pub(crate) const SYSTEM: Service = Service {
    name: "evermemos",
    summary: "EverMemOS (EverOS): episodes told as stories",
    usual: &EverOs { self_hosted: false },
    self_hosted: Some(&EverOs { self_hosted: true }),
};

const PAGE_SIZE: usize = 100;
/// Every message needs a time. A history with no dates has a session an hour from 2020 on.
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
fn scoped(at: &Client<'_>, mut body: Value) -> Value {
    (body["app_id"], body["project_id"]) = (json!("default"), json!(at.namespace));
    body
}

fn episodes(reply: &Value) -> Result<Vec<Item>> {
    Item::rows(&reply["data"]["episodes"], &["/episode"], &["/session_id"], "/score")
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
    fn api(&self) -> Api {
        BEARER
    }

    fn can(&self) -> Capabilities {
        Capabilities {
            delete: !self.self_hosted,
            max_messages: Some(500),
            max_hits: Some(100),
            ..DEFAULT_CAPABILITIES
        }
    }

    fn quirks(&self) -> Quirks {
        Quirks { flushes: true, quiet: SETTLE_TIME, ..Quirks::default() }
    }

    async fn add(&self, at: &Client<'_>, write: &Write<'_>) -> Result<Written> {
        let seconds = |count: usize| i64::try_from(count).unwrap_or_default();
        let start = write
            .time
            .as_ref()
            .map_or(UNDATED_FROM + 3600 * seconds(write.session.0), When::unix_seconds);
        if start < MIN_TIMESTAMP {
            return Err(Failure::new(
                Reason::Rejected,
                "EverOS cannot take a date before September 2001",
            ));
        }
        let messages = write.messages(|place, speaker| {
            let sender = if speaker == Speaker::User { at.namespace } else { "assistant" };
            json!({"sender_id": sender, "timestamp": 1000 * (start + seconds(place))})
        });
        let body =
            json!({"session_id": write.session_name(), "messages": messages, "async_mode": false});
        let call = at.post(Add, &["api", "v2", "memory", "add"], scoped(at, body));
        let user_spoke = write.messages.iter().any(|(speaker, _)| *speaker == Speaker::User);
        written(&call.with_options().send().await?, &write.session_name(), user_spoke)
    }

    /// A failed flush still empties the buffer, so a retry would succeed with the session lost.
    async fn flush(&self, at: &Client<'_>, session: &Session) -> Result<Written> {
        let name = session_name(session.id);
        let call = at.post(
            Flush,
            &["api", "v2", "memory", "flush"],
            scoped(at, json!({"session_id": name})),
        );
        let user_spoke = session
            .turns
            .iter()
            .any(|turn| turn.speaker == Speaker::User && !turn.text.trim().is_empty());
        written(&call.only_once().send().await?, &name, user_spoke)
    }

    async fn status(&self, at: &Client<'_>, task: &str) -> Result<Indexing> {
        if let Some(session) = session_of(task) {
            let listed = self.list(at, Some(&WrittenSession::named(session)), &Page::FIRST).await?;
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
        let call = at.post(Search, &["api", "v2", "memory", "search"], scoped(at, body));
        Ok(vec![episodes(&call.with_options().send().await?)?])
    }

    async fn list(
        &self,
        at: &Client<'_>,
        session: Option<&WrittenSession>,
        page: &Page,
    ) -> Result<Listed> {
        let body = json!({
            "user_id": at.namespace,
            "memory_type": "episode",
            "filters": session.map(|session| json!({"session_id": session.name()})),
            "page": page.number,
            "page_size": PAGE_SIZE,
        });
        let reply = at.post(List, &["api", "v2", "memory", "get"], scoped(at, body)).send().await?;
        let total = number(&reply["data"]["total_count"], "a count of episodes")?;
        Ok(Listed::new(episodes(&reply)?, page.number * PAGE_SIZE < total)
            .with_total(&total.into()))
    }

    async fn delete(&self, at: &Client<'_>) -> Result<()> {
        let body = scoped(at, json!({"user_id": at.namespace}));
        at.post(Delete, &["api", "v2", "memory", "delete"], body).send().await.map(drop)
    }
}
