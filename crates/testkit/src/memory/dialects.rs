//! Each service's wire format, over the same state. `None` is a 404.

use serde_json::{Value, json};

use super::exchange::{Exchange, Indexes, Row};

/// A system, whether this is its self-hosted API, and how it replies.
pub(super) type Dialect = (&'static str, bool, fn(&mut Exchange<'_>) -> Option<Value>);

pub(super) const ALL: &[Dialect] = &[
    ("mem0", false, mem0),
    ("mem0", true, mem0_server),
    ("memos", false, memos),
    ("memos", true, memos_server),
    ("evermemos", false, everos),
    ("evermemos", true, everos),
    ("zep", false, zep),
    ("memobase", false, memobase),
    ("supermemory", false, supermemory),
    ("nebula", false, nebula),
    ("mirix-server", false, mirix),
    ("hindsight", false, hindsight),
];

fn each(rows: &[Row], shape: impl Fn(&str, &str, &str) -> Value) -> Value {
    rows.iter().map(|(text, session, id)| shape(text, session, id)).collect()
}

fn part(rows: &[Row], offset: usize, size: usize) -> &[Row] {
    &rows[offset.min(rows.len())..(offset + size).min(rows.len())]
}

fn page(rows: &[Row], number: usize, size: usize) -> &[Row] {
    part(rows, (number - 1) * size, size)
}

fn mem0_rows(rows: &[Row]) -> Value {
    each(rows, |text, session, _| json!({"memory": text, "metadata": {"session_id": session}}))
}

fn mem0_add(x: &mut Exchange<'_>, indexes: &Indexes) -> Option<String> {
    let session = x.get("/run_id").map_or("/metadata/session_id", |_| "/run_id");
    x.add(&x.get("/user_id")?, session, "/messages", None, indexes)
}

fn mem0(x: &mut Exchange<'_>) -> Option<Value> {
    Some(match x.route("")[..] {
        ["POST", "v3", "memories", "add", ""] => {
            json!({"event_id": mem0_add(x, &Indexes::Later)?})
        }
        ["GET", "v1", "event", id, ""] => {
            json!({"status": x.status(id, ["RUNNING", "SUCCEEDED", "FAILED"])?, "results": x.events(id)})
        }
        ["POST", "v3", "memories", "search", ""] => {
            json!({"results": mem0_rows(&x.search(&x.get("/filters/user_id")?))})
        }
        ["POST", "v3", "memories", ""] => {
            let session =
                x.get("/filters/AND/1/metadata/session_id").or(x.get("/filters/AND/1/run_id"));
            let rows = x.rows(&x.get("/filters/AND/0/user_id")?, session.as_deref());
            let (number, size) = (x.number("page"), x.number("page_size"));
            json!({"results": mem0_rows(page(&rows, number, size)), "count": rows.len(), "next": (number * size < rows.len()).then_some("more")})
        }
        ["DELETE", "v2", "entities", "user", user, ""] => x.delete(user),
        _ => return None,
    })
}

fn mem0_server(x: &mut Exchange<'_>) -> Option<Value> {
    let rows = match x.route("")[..] {
        ["POST", "memories"] => {
            let id = mem0_add(x, &Indexes::BeforeReplying)?;
            return Some(json!({"results": x.events(&id)}));
        }
        ["POST", "search"] => x.search(&x.get("/filters/user_id")?),
        ["GET", "memories"] => x.rows(&x.get("user_id")?, x.get("run_id").as_deref()),
        ["DELETE", "memories"] => return Some(x.delete(&x.get("user_id")?)),
        _ => return None,
    };
    Some(json!({"results": mem0_rows(&rows)}))
}

fn memos(x: &mut Exchange<'_>) -> Option<Value> {
    let facts = |rows: &[Row]| {
        each(rows, |text, session, _| json!({"memory_value": text, "conversation_id": session}))
    };
    let data = match x.route("/api/openmem/v1")[..] {
        ["POST", "add", "message"] => {
            json!({"task_id": x.add(&x.get("/user_id")?, "/conversation_id", "/messages", None, &Indexes::Later)?})
        }
        ["POST", "get", "status"] => {
            json!({"status": x.status(&x.get("/task_id")?, ["running", "completed", "failed"])?})
        }
        ["POST", "search", "memory"] => {
            json!({"memory_detail_list": facts(&x.search(&x.get("/user_id")?))})
        }
        ["POST", "get", "memory"] => {
            let (rows, size) = (x.rows(&x.get("/user_id")?, None), x.number("/size"));
            json!({"memory_detail_list": facts(page(&rows, x.number("/page"), size)), "pages": rows.len().div_ceil(size)})
        }
        ["POST", "delete", "memory"] => return Some(x.delete(&x.get("/user_id")?)),
        _ => return None,
    };
    Some(json!({"code": 0, "data": data}))
}

fn memos_server(x: &mut Exchange<'_>) -> Option<Value> {
    let cube = |rows: &[Row]| {
        let memories = each(
            rows,
            |text, session, _| json!({"memory": text, "metadata": {"session_id": session}}),
        );
        json!({"text_mem": [{"memories": memories}]})
    };
    let user = x.get("/user_id")?;
    let data = match x.route("/product")[..] {
        ["POST", "add"] => {
            json!([x.add(&user, "/session_id", "/messages", None, &Indexes::BeforeReplying)?])
        }
        ["POST", "search"] => cube(&x.search(&user)),
        ["POST", "get_memory"] => {
            cube(page(&x.rows(&user, None), x.number("/page"), x.number("/page_size")))
        }
        ["POST", "delete_memory"] => x.delete(&user),
        _ => return None,
    };
    Some(json!({"code": 200, "data": data}))
}

fn everos(x: &mut Exchange<'_>) -> Option<Value> {
    if x.route("") == ["GET", "health"] {
        return Some(json!({"cascade": {"pending": 0}}));
    }
    let episodes = |rows: &[Row]| {
        each(rows, |text, session, _| json!({"episode": text, "session_id": session}))
    };
    let project = x.get("/project_id")?;
    let data = match x.route("/api/v2/memory")[..] {
        ["POST", "add"] => x
            .add(&project, "/session_id", "/messages", None, &Indexes::AfterAFlush)
            .map(|_| json!({"status": "accumulated"}))?,
        ["POST", "flush"] => {
            json!({"status": if x.flush(&project).is_empty() { "no_extraction" } else { "extracted" }})
        }
        ["POST", "search"] => json!({"episodes": episodes(&x.search(&project))}),
        ["POST", "get"] => {
            let rows = x.rows(&project, x.get("/filters/session_id").as_deref());
            json!({"episodes": episodes(page(&rows, x.number("/page"), x.number("/page_size"))), "total_count": rows.len()})
        }
        ["POST", "delete"] => x.delete(&project),
        _ => return None,
    };
    Some(json!({"data": data}))
}

fn zep(x: &mut Exchange<'_>) -> Option<Value> {
    let edges =
        |rows: &[Row]| each(rows, |text, _, id| json!({"fact": text, "episode_uuids": [id]}));
    let route = x.route("/api/v4");
    if let [_, "graphs", graph, ..] = route[..] {
        x.exists(graph.strip_prefix("uuid-")?)?;
    }
    let graph = route.get(2).map(|graph| graph.trim_start_matches("uuid-")).unwrap_or_default();
    Some(match route[..] {
        ["POST", "graphs"] => json!({"uuid": format!("uuid-{}", x.create(&x.get("/name")?))}),
        ["POST", "graphs", _, "episodes"] => {
            let key = x.request.headers.get("idempotency-key")?.to_str().ok()?.to_owned();
            let id = x.add_once(graph, "/document_id", "/data", key)?;
            json!({"episode": {"uuid": id}, "task": {"uuid": id}})
        }
        ["GET", "tasks", id] => {
            json!({"status": x.status(id, ["processing", "succeeded", "failed"])?})
        }
        ["POST", "graphs", _, "search", "edges"] => json!({"items": edges(&x.search(graph))}),
        ["POST", "graphs", _, "search", "nodes"] | ["POST", "graphs", _, "nodes", "list"] => {
            json!({"items": []})
        }
        ["POST", "graphs", _, "edges", "list"] => {
            let (mut rows, wanted) = (x.rows(graph, None), x.get("/filters/episode_uuids"));
            rows.retain(|(.., id)| {
                wanted.as_ref().is_none_or(|wanted| wanted.contains(&format!("\"{id}\"")))
            });
            let (from, size) = (x.number("cursor"), x.number("page_size"));
            json!({"items": edges(part(&rows, from, size)), "next_cursor": (from + size < rows.len()).then(|| (from + size).to_string())})
        }
        ["DELETE", "graphs", _] => x.delete(graph),
        _ => return None,
    })
}

fn memobase(x: &mut Exchange<'_>) -> Option<Value> {
    let route = x.route("/api/v1");
    let user = route.iter().find(|step| step.len() == 36).copied();
    if user.is_some_and(|user| x.exists(user).is_none()) {
        return Some(json!({"errno": 404}));
    }
    let data = match route[..] {
        ["POST", "users"] => json!({"id": x.create(&x.get("/id")?)}),
        ["POST", "blobs", "insert", user] => {
            json!({"id": x.add(user, "/fields/session_id", "/blob_data/messages", None, &Indexes::AfterAFlush)?})
        }
        ["POST", "users", "buffer", user, "chat"] => {
            x.flush(user).iter().map(|id| json!({"event_id": id})).collect()
        }
        ["GET", "users", "buffer", "capacity", user, "chat"] => {
            json!({"ids": vec!["b"; if x.get("status")? == "processing" { x.pending(user) } else { 0 }]})
        }
        ["GET", "users", "context", user] => {
            json!({"context": format!("# Memory\n{}", x.search(user).iter().map(|row| &*row.0).collect::<Vec<_>>().join("\n"))})
        }
        ["GET", "users", "event", user] => {
            let rows: Vec<_> = x.rows(user, None).into_iter().rev().collect();
            json!({"events": each(&rows, |text, _, id| json!({"id": id, "event_data": {"event_tip": text}}))})
        }
        ["GET", "users", "profile", _] => json!({"profiles": []}),
        ["DELETE", "users", user] => x.delete(user),
        _ => return None,
    };
    Some(json!({"errno": 0, "data": data}))
}

fn supermemory(x: &mut Exchange<'_>) -> Option<Value> {
    let memories = |rows: &[Row]| {
        each(rows, |text, session, _| json!({"memory": text, "metadata": {"session_id": session}}))
    };
    Some(match x.route("/ns")[..] {
        ["POST", ns, "document"] => {
            let key = Some(format!("{ns} {}", x.get("/id")?));
            json!({"id": x.add(ns, "/metadata/session_id", "/content", key, &Indexes::Later)?})
        }
        ["GET", ns, "document", id] => {
            let id =
                &x.write(|write| write.id == id || write.key == Some(format!("{ns} {id}")))?.id;
            let (status, dreaming) = (
                x.status(id, ["done", "done", "failed"])?,
                x.status(id, ["dreaming", "done", "done"])?,
            );
            json!({"id": id, "system": {"status": status, "dreamingStatus": dreaming}})
        }
        ["POST", ns, "search"] => json!({"results": memories(&x.search(ns))}),
        ["POST", ns, "list", "memories"] => {
            let (rows, size) = (x.rows(ns, x.get("/filter/value").as_deref()), x.number("limit"));
            json!({"memories": memories(page(&rows, x.number("page"), size)), "pagination": {"totalPages": rows.len().div_ceil(size)}})
        }
        ["POST", _, "list", "documents"] => json!({"documents": []}),
        ["DELETE", ns] => x.delete(ns),
        _ => return None,
    })
}

fn nebula(x: &mut Exchange<'_>) -> Option<Value> {
    let sources = |rows: &[Row]| {
        each(
            rows,
            |text, session, id| json!({"id": id, "text": text, "metadata": {"session_id": session}}),
        )
    };
    let given = ["/collection_id", "/collection_ids/0", "collection_ids"]
        .iter()
        .find_map(|name| x.get(name));
    let collection = given.as_deref().and_then(|id| id.strip_prefix("uuid-"));
    if let Some(collection) = collection {
        x.exists(collection)?;
    }
    let results = match x.route("/v1")[..] {
        ["POST", "collections"] => json!({"id": format!("uuid-{}", x.create(&x.get("/name")?))}),
        ["POST", "memories"] => {
            json!({"id": x.add(collection?, "/metadata/session_id", "/messages", None, &Indexes::Later)?})
        }
        ["GET", "memories", id] => json!({
            "ingestion_status": x.status(id, ["success", "success", "failed"])?,
            "extraction_status": x.status(id, ["processing", "success", "pending"])?,
        }),
        ["POST", "memories", "search"] => {
            json!({"semantic": [], "sources": sources(&x.search(collection?))})
        }
        ["GET", "memories"] => {
            let rows = x.rows(collection?, x.get("metadata_filters").as_deref());
            let (from, size) = (x.number("cursor"), x.number("limit"));
            let next = (from + size < rows.len()).then(|| (from + size).to_string());
            return Some(json!({"data": sources(part(&rows, from, size)), "next_cursor": next}));
        }
        ["DELETE", "collections", id] => x.delete(id.strip_prefix("uuid-")?),
        _ => return None,
    };
    Some(json!({"results": results}))
}

fn mirix(x: &mut Exchange<'_>) -> Option<Value> {
    Some(match x.route("")[..] {
        ["POST", "agents", "meta", "initialize"] => json!({"id": "agent"}),
        ["POST", "users", "create_or_get"] => json!({"id": x.create(&x.get("/user_id")?)}),
        ["POST", "memory", "add_sync"] if x.get("/meta_agent_id")? == "agent" => {
            x.add(
                &x.get("/user_id")?,
                "/filter_tags/session_id",
                "/messages",
                None,
                &Indexes::BeforeReplying,
            )?;
            json!({"success": true, "status": "processed"})
        }
        ["GET", "memory", "search"] => {
            let user = x.get("user_id")?;
            let rows = if x.get("query")?.is_empty() {
                x.rows(&user, x.get("filter_tags").as_deref())
            } else {
                x.search(&user)
            };
            json!({"results": each(&rows, |text, _, _| json!({"memory_type": "episodic", "summary": text}))})
        }
        ["DELETE", "users", user, "memories"] => x.delete(user),
        _ => return None,
    })
}

fn hindsight(x: &mut Exchange<'_>) -> Option<Value> {
    let facts =
        |rows: &[Row]| each(rows, |text, session, _| json!({"text": text, "document_id": session}));
    Some(match x.route("/v1/default/banks")[..] {
        ["POST", bank, "memories"] => {
            json!({"operation_id": x.add_once(bank, "/items/0/document_id", "/items/0/content", x.get("/operation_id")?)?})
        }
        ["DELETE", bank] => x.delete(bank),
        [_, bank, ..] if x.exists(bank).is_none() => return None,
        ["GET", _, "operations", id] => {
            json!({"status": x.status(id, ["processing", "completed", "failed"])?})
        }
        ["POST", bank, "memories", "recall"] => json!({"results": facts(&x.search(bank))}),
        ["GET", bank, "memories", "list"] if x.get("consolidation_state").is_some() => {
            json!({"total": x.pending(bank)})
        }
        ["GET", bank, "memories", "list"] => {
            let rows = x.rows(bank, x.get("document_id").as_deref());
            json!({"items": facts(part(&rows, x.number("offset"), x.number("limit"))), "total": rows.len()})
        }
        _ => return None,
    })
}
