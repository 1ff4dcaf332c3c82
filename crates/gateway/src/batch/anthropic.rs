//! Anthropic's message batches. One has no name, and its requests cannot be read back.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_domain::call::{Batch, Bill};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{BatchApi, Ended, Endpoint, Result, json_of, text};
use crate::http::HttpRequest;
use crate::wire::headers;

/// Allows for the time that a request takes, and for a clock that has been set meanwhile.
const CLOCK_MARGIN: Duration = Duration::from_mins(10);

pub(super) struct Anthropic;

#[async_trait]
impl BatchApi for Anthropic {
    fn line(&self, _: &Endpoint, id: &str, body: &str) -> String {
        format!(r#"{{"custom_id":"{id}","params":{body}}}"#)
    }

    async fn upload(&self, at: &Endpoint, _: Key, lines: &str) -> Result<HttpRequest> {
        let body = format!(r#"{{"requests":[{}]}}"#, lines.lines().format(","));
        Ok(at.request(Method::POST, format!("{}/batches", at.url), Some(body)))
    }

    fn keeps_tags(&self) -> bool {
        false
    }

    /// Those of as many requests that are no older, by the provider's own clock.
    async fn candidates(&self, at: &Endpoint, batch: &Batch) -> Result<Vec<String>> {
        let reply = at.get(format!("{}/batches?limit=1", at.url)).await?;
        let now = headers::text(&reply.headers, "date")
            .and_then(|date| httpdate::parse_http_date(date).ok());
        let earliest = now.unwrap_or_else(SystemTime::now).checked_sub(batch.age + CLOCK_MARGIN);
        let may_be_ours = |it: &Value| {
            let made =
                it["created_at"].as_str().and_then(|time| humantime::parse_rfc3339_weak(time).ok());
            let counts = it["request_counts"].as_object().into_iter().flatten();
            let requests =
                counts.filter_map(|(_, count)| count.as_u64()).fold(0, u64::saturating_add);
            requests == batch.lines as u64 && (made.is_none() || made >= earliest)
        };
        let url = format!("{}/batches?limit=1000", at.url);
        let listed = at.list(&url, "data", |page| {
            Some(("after_id", page["last_id"].as_str().filter(|_| page["has_more"] == true)?))
        });
        Ok(listed
            .await?
            .into_iter()
            .filter(may_be_ours)
            .filter_map(|it| Some(it["id"].as_str()?.to_owned()))
            .collect())
    }

    async fn poll(&self, at: &Endpoint, id: &str) -> Result<Option<Ended>> {
        let url = format!("{}/batches/{id}", at.url);
        let batch = json_of(&at.get(url.clone()).await?);
        if text(&batch["processing_status"], "the batch's status")? != "ended" {
            return Ok(None);
        }
        // Behind a proxy, `results_url` names an origin that the key is not for.
        let named =
            batch["results_url"].as_str().filter(|named| named.starts_with(&at.model.base_url));
        let lines = at.download(named.map_or(format!("{url}/results"), str::to_owned)).await?;
        let state = if batch["cancel_initiated_at"].is_string() { "cancelled" } else { "ended" };
        Ok(Some(Ended::new(&lines, read_line, state, Bill::InDoubt)))
    }
}

/// Only a line that has succeeded is billed.
fn read_line(line: &Value) -> Option<(&str, u16, Value)> {
    let (id, result) = (line["custom_id"].as_str()?, &line["result"]);
    let status = match result["error"]["error"]["type"].as_str() {
        Some("invalid_request_error" | "request_too_large") => 400,
        Some("billing_error") => 402,
        Some("authentication_error" | "permission_error" | "not_found_error") => 403,
        _ => 500,
    };
    Some(match result["type"].as_str()? {
        "succeeded" => (id, 200, result["message"].clone()),
        "errored" => (id, status, result["error"].clone()),
        other => (id, 503, json!({"error": format!("its line of a batch ended as `{other}`")})),
    })
}
