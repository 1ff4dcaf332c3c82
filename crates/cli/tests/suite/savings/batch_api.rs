//! A stand-in for OpenAI's, Anthropic's and Gemini's ordinary and batch APIs, which keeps its own books.
//!
//! A batch is billed when it is made, ends at its second poll, and gives its results in reverse.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use itertools::Itertools;
use memsweep_domain::Key;
use memsweep_testkit::{Reply, Request, Server};
use serde_json::{Value, json};

pub(super) const KINDS: [&str; 3] = ["openai", "anthropic", "gemini"];
/// Small, so that lists have several pages.
const PAGE_SIZE: usize = 2;

pub(super) struct BatchApi {
    pub(super) server: Server,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
pub(super) struct Books {
    files: Vec<String>,
    pub(super) batches: Vec<Batch>,
    /// Each prompt that was billed, and whether it was in a batch.
    pub(super) billed: Vec<(String, bool)>,
    /// In the next batch, how many lines expire and how many have an error.
    pub(super) failures: [usize; 2],
    /// OpenAI fails a batch of more lines than this.
    pub(super) queue_limit: Option<usize>,
    /// While it is set, no batch ends.
    pub(super) is_slow: bool,
    /// OpenAI says of each batch that has ended that it was cancelled.
    pub(super) cancels: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    /// The body that made it.
    made_by: Value,
    pub(super) lines: usize,
    /// Its files of results and of errors.
    output: [usize; 2],
    is_refused: bool,
    polls: usize,
    pub(super) has_ended: bool,
}

impl BatchApi {
    pub(super) fn start() -> Self {
        Self::with(|_, serve| serve())
    }

    /// `around` is given each request, and a function that serves it.
    pub(super) fn with(
        around: impl Fn(&Request, &dyn Fn() -> Reply) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let books = Arc::new(Mutex::new(Books::default()));
        let own = Arc::clone(&books);
        Self {
            server: Server::start(move |it| around(it, &|| own.lock().unwrap().serve(it))),
            books,
        }
    }

    pub(super) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }
}

/// Which step of a batch's life a request is, if any.
pub(super) fn step(request: &Request) -> Option<&'static str> {
    let ends = |ends: &[&str]| ends.iter().any(|end| request.path.ends_with(end));
    Some(match &*request.method {
        "POST" if ends(&["/files", "/resume"]) => "upload",
        "POST" if ends(&["/batches", ":batchGenerateContent"]) => "create",
        "GET" if ends(&["/batches"]) => "list",
        "GET" if ends(&["/content", "/results", ":download"]) => "download",
        "GET" => "poll",
        _ => return None,
    })
}

fn ok(body: &Value) -> Reply {
    Reply::new(200, body.to_string())
}

fn number(id: &str) -> usize {
    id.rsplit('-').next().unwrap().trim_end_matches(":download").parse().unwrap()
}

impl Books {
    /// The prompts that were billed more than once, and in a batch at least once.
    pub(super) fn billed_twice(&self) -> Vec<&String> {
        let times = self.billed.iter().map(|(prompt, _)| prompt).counts();
        self.billed
            .iter()
            .filter(|(prompt, in_batch)| *in_batch && times[prompt] > 1)
            .map(|it| &it.0)
            .collect()
    }

    pub(super) fn ordinary_calls(&self) -> usize {
        self.billed.iter().filter(|(_, in_batch)| !in_batch).count()
    }

    fn serve(&mut self, request: &Request) -> Reply {
        let (body, text) = (&request.json, String::from_utf8_lossy(&request.body));
        let origin = format!("http://{}", request.headers["host"].to_str().unwrap());
        match (&*request.method, &request.path.split('/').skip(1).collect_vec()[..]) {
            ("POST", ["v1", "chat", "completions"]) => ok(&self.reply("openai", "", body, false)),
            ("POST", ["v1", "messages"]) => ok(&self.reply("anthropic", "", body, false)),
            ("POST", ["v1", "files"]) => {
                assert!(text.contains("name=\"purpose\"\r\n\r\nbatch\r\n"));
                let id = self.file(text.lines().filter(|it| it.starts_with('{')).join("\n"));
                ok(
                    &json!({"id": format!("file-{id}"), "object": "file", "bytes": text.len(), "created_at": 1,
                    "filename": "a.jsonl", "purpose": "batch", "status": "processed"}),
                )
            }
            ("POST", ["upload", "v1beta", "files"]) => {
                assert_eq!(request.headers["x-goog-upload-command"], "start");
                ok(&json!({})).header("x-goog-upload-url", &format!("{origin}/resume"))
            }
            ("POST", ["resume"]) => {
                assert_eq!(request.headers["x-goog-upload-command"], "upload, finalize");
                let name = format!("files/f-{}", self.file(text.into()));
                ok(&json!({"file": {"name": name}})).header("x-goog-upload-status", "final")
            }
            ("POST", ["v1", "batches"]) => ok(&self.create("openai", "", body, &origin)),
            ("POST", ["v1", "messages", "batches"]) => {
                ok(&self.create("anthropic", "", body, &origin))
            }
            ("POST", ["v1beta", "models", method]) => ok(&match method.split_once(':').unwrap() {
                (model, "generateContent") => self.reply("gemini", model, body, false),
                (model, _) => self.create("gemini", model, body, &origin),
            }),
            ("GET", ["v1", "batches"]) => ok(&self.list("openai", &request.query, &origin)),
            ("GET", ["v1", "messages", "batches"]) => {
                ok(&self.list("anthropic", &request.query, &origin))
            }
            ("GET", ["v1beta", "batches"]) => ok(&self.list("gemini", &request.query, &origin)),
            ("GET", ["v1", "batches", id]) => ok(&self.poll("openai", number(id), &origin)),
            ("GET", ["v1", "messages", "batches", id]) => {
                ok(&self.poll("anthropic", number(id), &origin))
            }
            ("GET", ["v1beta", "batches", id]) => ok(&self.poll("gemini", number(id), &origin)),
            ("GET", ["v1", "files", id, "content"] | ["v1beta", "files", id]) => {
                Reply::new(200, &*self.files[number(id)])
            }
            ("GET", ["v1", "messages", "batches", id, "results"]) => {
                Reply::new(200, &*self.files[self.batches[number(id)].output[0]])
            }
            ("DELETE", ["v1", "files", id]) => {
                ok(&json!({"id": id, "object": "file", "deleted": true}))
            }
            _ => Reply::new(404, r#"{"error": {"message": "no such route"}}"#),
        }
    }

    fn file(&mut self, text: String) -> usize {
        self.files.push(text);
        self.files.len() - 1
    }

    /// It depends on the prompt alone. Each has 100 tokens in and 10 out.
    fn reply(&mut self, kind: &str, model: &str, body: &Value, in_batch: bool) -> Value {
        let model = body["model"].as_str().unwrap_or(model);
        let prompt = json!([
            model,
            body["system"],
            body["messages"],
            body["systemInstruction"],
            body["contents"]
        ])
        .to_string();
        let hash = Key::of_bytes(prompt.as_bytes());
        self.billed.push((prompt, in_batch));
        let label = if hash.0[0].is_multiple_of(2) { "CORRECT" } else { "WRONG" };
        let text = if model == "judge" {
            json!({"label": label}).to_string()
        } else {
            format!("Reply {hash:.12}.")
        };
        let tier = body.get("service_tier").or(body.get("serviceTier"));
        match kind {
            "openai" => json!({
                "id": "c", "object": "chat.completion", "created": 1, "model": model, "service_tier": tier.unwrap_or(&json!("default")),
                "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
            }),
            "anthropic" => json!({
                "id": "m", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn",
                "content": [{"type": "text", "text": text}], "usage": {"input_tokens": 100, "output_tokens": 10},
            }),
            _ => json!({
                "modelVersion": model, "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "serviceTier": tier},
            }),
        }
    }

    fn create(&mut self, kind: &str, model: &str, body: &Value, origin: &str) -> Value {
        let file =
            body["input_file_id"].as_str().or(body["batch"]["inputConfig"]["fileName"].as_str());
        let parse = |file| {
            self.files[number(file)].lines().map(|it| serde_json::from_str(it).unwrap()).collect()
        };
        let lines: Vec<Value> =
            file.map_or_else(|| body["requests"].as_array().unwrap().clone(), parse);
        let id_of =
            |line: &Value| line["custom_id"].as_str().or(line["key"].as_str()).unwrap().to_owned();
        let is_valid = |id: String| {
            id.len() <= 64 && id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        assert!(lines.iter().map(id_of).all_unique() && lines.iter().map(id_of).all(is_valid));
        let is_refused = self.queue_limit.is_some_and(|limit| lines.len() > limit);
        let ([expired, errored], mut files) =
            (std::mem::take(&mut self.failures), HashMap::<bool, Vec<_>>::new());
        for (at, line) in lines.iter().enumerate().rev().filter(|_| !is_refused) {
            let request =
                ["body", "params", "request"].iter().find_map(|field| line.get(field)).unwrap();
            let reply = (at >= expired + errored).then(|| self.reply(kind, model, request, true));
            let is_error = kind == "openai" && reply.is_none();
            files.entry(is_error).or_default().push(result_line(
                kind,
                &id_of(line),
                reply,
                at < expired,
            ));
        }
        let output = [false, true].map(|is_error| {
            self.file(files.remove(&is_error).unwrap_or_default().iter().join("\n"))
        });
        self.batches.push(Batch {
            made_by: body.clone(),
            lines: lines.len(),
            output,
            is_refused,
            ..Batch::default()
        });
        self.describe(kind, self.batches.len() - 1, origin)
    }

    fn poll(&mut self, kind: &str, id: usize, origin: &str) -> Value {
        let batch = &mut self.batches[id];
        batch.polls += 1;
        batch.has_ended |= batch.is_refused || (batch.polls > 1 && !self.is_slow);
        self.describe(kind, id, origin)
    }

    /// The oldest come first, which is the worst order for one who looks for a new batch.
    fn list(&self, kind: &str, query: &str, origin: &str) -> Value {
        let after = url::form_urlencoded::parse(query.as_bytes())
            .find(|(name, _)| name.starts_with("after") || name == "pageToken");
        let first = after.map_or(0, |(_, id)| number(&id) + 1);
        let page = (first..self.batches.len())
            .take(PAGE_SIZE)
            .map(|id| self.describe(kind, id, origin))
            .collect_vec();
        let (has_more, last) =
            (first + page.len() < self.batches.len(), format!("b-{}", first + PAGE_SIZE - 1));
        match kind {
            "gemini" if page.is_empty() => json!({}),
            "gemini" => json!({"operations": page, "nextPageToken": has_more.then_some(last)}),
            _ => json!({"object": "list", "data": page, "has_more": has_more, "last_id": last}),
        }
    }

    fn describe(&self, kind: &str, id: usize, origin: &str) -> Value {
        let Batch { made_by, lines, output, is_refused, has_ended, .. } = &self.batches[id];
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let file = |at: usize, prefix: &str| {
            (*has_ended && !self.files[output[at]].is_empty())
                .then(|| format!("{prefix}-{}", output[at]))
        };
        let state = |running, ended| if *has_ended { ended } else { running };
        match kind {
            "openai" => json!({
                "id": format!("b-{id}"), "object": "batch", "created_at": 1, "completion_window": "24h", "endpoint": made_by["endpoint"],
                "input_file_id": made_by["input_file_id"], "metadata": made_by["metadata"],
                "status": state("in_progress", if *is_refused { "failed" } else if self.cancels { "cancelled" } else { "completed" }),
                "errors": is_refused.then(|| json!({"data": [{"code": "token_limit_exceeded", "message": "Too many tokens are queued"}]})),
                "output_file_id": file(0, "file"), "error_file_id": file(1, "file"),
            }),
            "anthropic" => json!({
                "id": format!("b-{id}"), "type": "message_batch", "created_at": now, "expires_at": now, "processing_status": state("in_progress", "ended"),
                "request_counts": {"processing": lines * usize::from(!has_ended), "succeeded": lines * usize::from(*has_ended), "errored": 0, "canceled": 0, "expired": 0},
                "results_url": has_ended.then(|| format!("{origin}/v1/messages/batches/b-{id}/results")),
            }),
            _ => json!({"name": format!("batches/b-{id}"), "metadata": {
                "displayName": made_by["batch"]["displayName"], "state": state("BATCH_STATE_RUNNING", "BATCH_STATE_SUCCEEDED"),
                "output": file(0, "files/f").map(|file| json!({"responsesFile": file})),
            }}),
        }
    }
}

fn result_line(kind: &str, id: &str, reply: Option<Value>, has_expired: bool) -> Value {
    let error = json!({"error": {"type": "api_error", "code": 13, "message": "Something broke"}});
    match (kind, reply) {
        ("openai", Some(body)) => {
            json!({"custom_id": id, "response": {"status_code": 200, "body": body}, "error": null})
        }
        ("openai", None) if has_expired => {
            json!({"custom_id": id, "response": null, "error": {"code": "batch_expired"}})
        }
        ("openai", None) => {
            json!({"custom_id": id, "response": {"status_code": 500, "body": error}, "error": null})
        }
        ("anthropic", Some(body)) => {
            json!({"custom_id": id, "result": {"type": "succeeded", "message": body}})
        }
        ("anthropic", None) if has_expired => {
            json!({"custom_id": id, "result": {"type": "expired"}})
        }
        ("anthropic", None) => {
            json!({"custom_id": id, "result": {"type": "errored", "error": {"type": "error", "error": error["error"]}}})
        }
        (_, Some(body)) => json!({"key": id, "response": body}),
        (_, None) => json!({"key": id, "error": error["error"]}),
    }
}
