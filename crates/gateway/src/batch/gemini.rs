//! Gemini's batches. Requests go in a file, since inline results have lost their keys and their order.

use async_trait::async_trait;
use memsweep_domain::Key;
use memsweep_domain::call::{Batch, Bill};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{BatchApi, Ended, Endpoint, Result, json_of, text, unreadable};
use crate::http::HttpRequest;
use crate::wire::headers;

pub(super) struct Gemini;

/// The address up to its version, as in `https://host/v1beta`.
fn base(at: &Endpoint) -> &str {
    at.url.rsplit_once("/models/").map_or(&at.url, |(base, _)| base)
}

fn display_name(tag: Key) -> String {
    format!("memsweep-{tag}")
}

#[async_trait]
impl BatchApi for Gemini {
    fn line(&self, _: &Endpoint, id: &str, body: &str) -> String {
        format!(r#"{{"key":"{id}","request":{body}}}"#)
    }

    async fn upload(&self, at: &Endpoint, tag: Key, lines: &str) -> Result<HttpRequest> {
        let (root, version) = base(at).rsplit_once('/').unwrap_or_default();
        let file = json!({"file": {"displayName": display_name(tag)}}).to_string();
        let mut start =
            at.request(Method::POST, format!("{root}/upload/{version}/files"), Some(file));
        start.headers.extend([
            ("x-goog-upload-protocol", "resumable".into()),
            ("x-goog-upload-command", "start".into()),
            ("x-goog-upload-header-content-length", lines.len().to_string()),
            ("x-goog-upload-header-content-type", "application/jsonl".into()),
        ]);
        let started = at.send(start).await?;
        let url = headers::text(&started.headers, "x-goog-upload-url")
            .ok_or_else(|| unreadable("the upload's address"))?;
        let mut upload = at.request(Method::POST, url.to_owned(), Some(lines.to_owned()));
        upload.headers.extend([
            ("content-type", "application/jsonl".into()),
            ("x-goog-upload-command", "upload, finalize".into()),
            ("x-goog-upload-offset", "0".into()),
        ]);
        let uploaded = json_of(&at.send(upload).await?);
        let file = text(&uploaded["file"]["name"], "the file's name")?;
        let batch =
            json!({"batch": {"displayName": display_name(tag), "inputConfig": {"fileName": file}}});
        let url = format!("{}:batchGenerateContent", at.url.trim_end_matches(":generateContent"));
        Ok(at.request(Method::POST, url, Some(batch.to_string())))
    }

    async fn candidates(&self, at: &Endpoint, batch: &Batch) -> Result<Vec<String>> {
        let url = format!("{}/batches?pageSize=100", base(at));
        let listed = at.list(&url, "operations", |page| {
            Some(("pageToken", page["nextPageToken"].as_str().filter(|it| !it.is_empty())?))
        });
        let ours = listed
            .await?
            .into_iter()
            .filter(|it| it["metadata"]["displayName"] == display_name(batch.tag));
        Ok(ours.filter_map(|it| Some(it["name"].as_str()?.to_owned())).collect())
    }

    async fn poll(&self, at: &Endpoint, id: &str) -> Result<Option<Ended>> {
        let batch = json_of(&at.get(format!("{}/{id}", base(at))).await?);
        // The API writes BATCH_STATE_, and its guide JOB_STATE_.
        let state = text(&batch["metadata"]["state"], "the batch's state")?
            .rsplit('_')
            .next()
            .unwrap_or_default();
        if !["SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED"].contains(&state) {
            return Ok(None);
        }
        let file = batch["metadata"]["output"]["responsesFile"]
            .as_str()
            .or(batch["response"]["responsesFile"].as_str());
        let lines = match file {
            Some(file) => at.download(format!("{}/{file}:download?alt=media", base(at))).await?,
            None => Vec::new(),
        };
        // Its guide does not say what a batch costs that fails or expires.
        Ok(Some(Ended::new(&lines, read_line, state, Bill::InDoubt)))
    }
}

fn read_line(line: &Value) -> Option<(&str, u16, Value)> {
    let id = line["key"].as_str()?;
    if line["response"].is_object() {
        return Some((id, 200, line["response"].clone()));
    }
    let error = line.get("error").or(line.get("status"))?;
    // 3 is gRPC's code for an invalid argument.
    let status = if matches!(error["code"].as_u64(), Some(3 | 400)) { 400 } else { 500 };
    Some((id, status, json!({"error": error})))
}
