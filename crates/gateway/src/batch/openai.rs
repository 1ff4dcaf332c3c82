//! OpenAI's batches: a file of requests, and two of results.

use async_trait::async_trait;
use memsweep_domain::call::{Batch, Bill, ErrorClass};
use memsweep_domain::model::WireFormat;
use memsweep_domain::{Failure, Key, Reason};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{BatchApi, Ended, Endpoint, Result, json_of, text};
use crate::http::{HttpRequest, call_error};

pub(super) struct OpenAi;

fn path(at: &Endpoint) -> &'static str {
    if at.model.kind == WireFormat::Responses { "/v1/responses" } else { "/v1/chat/completions" }
}

#[async_trait]
impl BatchApi for OpenAi {
    fn line(&self, at: &Endpoint, id: &str, body: &str) -> String {
        format!(r#"{{"custom_id":"{id}","method":"POST","url":"{}","body":{body}}}"#, path(at))
    }

    async fn upload(&self, at: &Endpoint, tag: Key, lines: &str) -> Result<HttpRequest> {
        // No prompt can hold the random tag, so it is the boundary.
        let part = format!("--{tag}\r\nContent-Disposition: form-data; name=");
        let form = format!(
            "{part}\"purpose\"\r\n\r\nbatch\r\n{part}\"file\"; filename=\"memsweep.jsonl\"\r\n\
             Content-Type: application/jsonl\r\n\r\n{lines}\r\n--{tag}--\r\n"
        );
        let base = &at.model.base_url;
        let mut upload = at.request(Method::POST, format!("{base}/files"), Some(form));
        upload.headers.push(("content-type", format!("multipart/form-data; boundary={tag}")));
        let file = json_of(&at.send(upload).await?);
        let batch = json!({
            "input_file_id": text(&file["id"], "the file's id")?, "endpoint": path(at),
            "completion_window": "24h", "metadata": {"memsweep": tag},
        });
        Ok(at.request(Method::POST, format!("{base}/batches"), Some(batch.to_string())))
    }

    async fn candidates(&self, at: &Endpoint, batch: &Batch) -> Result<Vec<String>> {
        let url = format!("{}/batches?limit=100", at.model.base_url);
        let listed = at.list(&url, "data", |page| {
            let last = page["data"].as_array()?.last().filter(|_| page["has_more"] == true)?;
            Some(("after", last["id"].as_str()?))
        });
        let ours =
            listed.await?.into_iter().filter(|it| it["metadata"]["memsweep"] == json!(batch.tag));
        Ok(ours.filter_map(|it| Some(it["id"].as_str()?.to_owned())).collect())
    }

    async fn poll(&self, at: &Endpoint, id: &str) -> Result<Option<Ended>> {
        let base = &at.model.base_url;
        let batch = json_of(&at.get(format!("{base}/batches/{id}")).await?);
        let status = text(&batch["status"], "the batch's status")?.to_lowercase();
        if !["completed", "failed", "expired", "cancelled"].contains(&&*status) {
            return Ok(None);
        }
        let mut lines = Vec::new();
        for field in ["output_file_id", "error_file_id"] {
            if let Some(file) = batch[field].as_str().filter(|file| !file.is_empty()) {
                lines.extend(at.download(format!("{base}/files/{file}/content")).await?);
            }
        }
        // Or the prompts would stay stored for a month. If this fails, they do.
        if let Some(file) = batch["input_file_id"].as_str() {
            let _ = at.send(at.request(Method::DELETE, format!("{base}/files/{file}"), None)).await;
        }
        let if_missing = if status == "completed" { Bill::InDoubt } else { Bill::None };
        let mut ended = Ended::new(&lines, read_line, &status, if_missing);
        if status == "failed" {
            let error = &batch["errors"]["data"][0];
            let detail = format!(
                "its batch failed: {}",
                error["message"].as_str().unwrap_or("no reason is given")
            );
            let (class, reason) = match error["code"].as_str() {
                Some("token_limit_exceeded") => (ErrorClass::Throttled, Reason::Quota),
                _ => (ErrorClass::Request, Reason::Rejected),
            };
            ended.otherwise = call_error(class, Failure::new(reason, detail), Bill::None);
        }
        Ok(Some(ended))
    }
}

/// A line with no response, as when it has expired, was not served.
fn read_line(line: &Value) -> Option<(&str, u16, Value)> {
    let (id, response) = (line["custom_id"].as_str()?, &line["response"]);
    Some(match response["status_code"].as_u64().and_then(|status| status.try_into().ok()) {
        Some(status) => (id, status, response["body"].clone()),
        None => (id, 503, json!({"error": line["error"]})),
    })
}
