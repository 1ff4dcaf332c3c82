//! Each adapter against what its maker's SDK sent and its service replied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use memsweep_domain::Reason;
use memsweep_domain::history::{Query, SessionId};
use memsweep_domain::job::Recall;
use memsweep_testkit::{Reply, Request, Server, needs, shared};
use serde_json::{Value, json};

use crate::{Client, NAMESPACE, session};

const SAID: [&str; 2] =
    ["I adopted a greyhound called Pixel last week.", "Congratulations! How is Pixel settling in?"];

/// A file, its system, and every way in which we differ from it: `-` for a field that we leave
/// out, `+` for one that we add, `~` for another value. Fields that are null count as left out.
///
/// What is left out is an SDK's default, a label of the recording's own, or a task's id in a mode
/// that has no tasks. The rest is explained where it stands.
const RECORDINGS: &[(&str, &str, &str)] = &[
    // Duplicates that it has merged are hidden by default, and would be counted as lost.
    ("mem0", "mem0", "add-metadata.source_session_id list+include_merged"),
    ("mem0-selfhosted", "mem0", ""),
    (
        "memos",
        "memos",
        "add-allow_public add-info.sessionId list-include_tool_memory search-context_format \
         search-include_skill search-include_tool_memory search-skill_limit_number \
         search-tool_memory_limit_number",
    ),
    ("memos-selfhosted", "memos", "add-info.source_session_id add-task_id"),
    (
        "evermemos-v2",
        "evermemos",
        "list-sort_by list-sort_order list-with_readable_episode search-enable_llm_rerank \
         search-include_profile search-with_readable_episode",
    ),
    ("evermemos-selfhosted", "evermemos", ""),
    ("zep-v4", "zep", ""),
    // A thousand events would not hold a quarter's sessions.
    ("memobase", "memobase", "list~topk"),
    ("supermemory-v5", "supermemory", ""),
    ("nebula", "nebula", ""),
    // The recording's agents had a model on loopback.
    (
        "mirix",
        "mirix-server",
        "create~config.embedding_config.embedding_endpoint create~config.llm_config.model_endpoint",
    ),
    ("hindsight", "hindsight", HINDSIGHT),
    ("hindsight-selfhosted", "hindsight", HINDSIGHT),
];
/// We also ask what is still being consolidated.
const HINDSIGHT: &str =
    "add-items.0.resolve_entities list+consolidation_state search-tags_match search-trace";

struct Recording {
    exchanges: Vec<Value>,
    server: Server,
    client: Client,
}

impl Recording {
    /// Each request gets the reply to the recorded one that is most like it. A task is pending when
    /// it is first asked after, and from then on `ending`; an `add` is answered by the exchange `add`.
    fn play(file: &str, system: &str, add: &'static str, ending: &'static str) -> Self {
        let text = std::fs::read(shared().join(format!("goldens/wire/{file}.json"))).unwrap();
        let exchanges = serde_json::from_slice::<Value>(&text).unwrap()["exchanges"]
            .as_array()
            .unwrap()
            .clone();
        let (script, asked_before) = (exchanges.clone(), Mutex::new(false));
        let server = Server::start(move |request| {
            let mut nearest = nearest(&script, request);
            let named = |name: &str| script.iter().find(|exchange| exchange["name"] == name);
            let asks_for_failures = request.query.contains("status=failed");
            match nearest["op"].as_str().unwrap() {
                "add" => nearest = named(add).unwrap_or(nearest),
                "list" => {
                    nearest = if nearest["name"] == "list_before_flush" {
                        named("list").unwrap()
                    } else {
                        nearest
                    }
                }
                "search" if nearest["name"] == "search_after_delete" => {
                    nearest = named("search").unwrap();
                }
                _ if nearest["name"].as_str().unwrap().starts_with("status_")
                    && nearest["name"] != "status_health" =>
                {
                    let again = std::mem::replace(&mut *asked_before.lock().unwrap(), true);
                    let is_buffer = request.path.contains("/buffer/");
                    let ending =
                        if is_buffer && !asks_for_failures { "status_done" } else { ending };
                    nearest = named(if again { ending } else { "status_pending" })
                        .or(named(ending))
                        .unwrap();
                }
                _ => {}
            }
            let mut response = nearest["response"].clone();
            // No recording asks what is still being consolidated.
            if request.query.contains("consolidation_state") {
                response["body"]["total"] = 0.into();
            }
            Reply::new(
                response["status"].as_u64().unwrap().try_into().unwrap(),
                response["body"].to_string(),
            )
        });
        let headers = &exchanges[0]["request"]["headers"];
        let has_key = headers.get("authorization").or(headers.get("x-api-key")).is_some();
        let self_hosted = file.ends_with("selfhosted") && system != "hindsight";
        let mut options = json!({"self_hosted": self_hosted});
        // As the recordings do. What is sent by default is tested in `replies`.
        if system == "mem0" {
            options["session_in"] = "run_id".into();
        }
        let client = Client::with(system, &options, &server.url, has_key);
        Self { exchanges, server, client }
    }

    fn has(&self, name: &str) -> bool {
        self.exchanges.iter().any(|exchange| exchange["name"] == name)
    }
}

/// UUIDs are made up, a rebuild has a new namespace, and one moment has two spellings.
fn plain(text: &str) -> String {
    let is_uuid = |step: &str| step.len() == 36 && step.matches('-').count() == 4;
    let is_ours = |step: &str| step == NAMESPACE || step.starts_with("memsweep-");
    let steps = text.split('/').map(|step| match step {
        _ if is_uuid(step) => "UUID",
        _ if is_ours(step) => NAMESPACE,
        step => step,
    });
    steps.collect::<Vec<_>>().join("/").replace("+00:00", "Z").replace("True", "true")
}

fn leaves(value: &Value, at: &str, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, v)| leaves(v, &format!("{at}.{name}"), into));
        }
        Value::Array(items) => {
            (0..).zip(items).for_each(|(n, v): (u8, _)| leaves(v, &format!("{at}.{n}"), into));
        }
        other => {
            _ = into.insert(at[1..].into(), plain(other.as_str().unwrap_or(&other.to_string())));
        }
    }
}

/// A request's headers, query and body as one list of fields. A query's values may be JSON.
fn fields(
    headers: &Value,
    query: impl Iterator<Item = (String, String)>,
    body: &Value,
) -> BTreeMap<String, String> {
    let query = query
        .map(|(name, value)| (name, serde_json::from_str(&value).unwrap_or(Value::from(value))));
    let mut fields = BTreeMap::new();
    for part in [headers, &Value::Object(query.collect()), body] {
        leaves(part, "", &mut fields);
    }
    fields
}

/// `None` if it is another method or path.
fn differences(recorded: &Value, request: &Request) -> Option<Vec<String>> {
    let recorded = &recorded["request"];
    if recorded["method"] != request.method
        || plain(recorded["path"].as_str()?) != plain(&request.path)
    {
        return None;
    }
    let names = ["authorization", "x-api-key", "content-type", "idempotency-key"];
    let headers = names.map(|name| {
        (name.to_owned(), json!(request.headers.get(name).map(|v| v.to_str().unwrap())))
    });
    let query = url::form_urlencoded::parse(request.query.as_bytes()).into_owned();
    let ours = fields(&Value::Object(headers.into_iter().collect()), query, &request.json);
    let query: Vec<(String, String)> = serde_json::from_value(recorded["query"].clone()).unwrap();
    let theirs = fields(&recorded["headers"], query.into_iter(), &recorded["body"]);

    let differs = |name: &String| match (ours.get(name), theirs.get(name)) {
        (None, _) => Some(format!("-{name}")),
        (_, None) => Some(format!("+{name}")),
        (ours, theirs) => (ours != theirs).then(|| format!("~{name}")),
    };
    Some(
        ours.keys()
            .chain(theirs.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(differs)
            .collect(),
    )
}

fn nearest<'a>(exchanges: &'a [Value], request: &Request) -> &'a Value {
    let distances = exchanges.iter().filter_map(|e| Some((differences(e, request)?.len(), e)));
    let nearest = distances.min_by_key(|(distance, _)| *distance);
    nearest
        .unwrap_or_else(|| panic!("nothing recorded is like {} {}", request.method, request.path))
        .1
}

fn one_session(client: &Client) -> [memsweep_domain::history::Session; 1] {
    [session(1, &SAID[..client.system.can().max_messages.unwrap_or(2).min(2)])]
}

#[needs("shared")]
#[tokio::test]
async fn requests_agree_with_the_recorded_ones_and_the_replies_are_read() {
    let mut found = Vec::new();
    for (file, system, _) in RECORDINGS {
        let Recording { exchanges, server, client } =
            Recording::play(file, system, "", "status_done");
        let memory = client.build(&one_session(&client)).await.unwrap();
        let date = (*system == "hindsight").then(|| "2024-04-01".parse().unwrap());
        let query = Query { text: "What is the name of the user's dog?".into(), date };
        let top_k = if ["evermemos", "supermemory"].contains(system) { 10 } else { 20 };
        let hits = client.recall(&memory, &Recall::Search { query, top_k }).await.unwrap();
        assert!(hits[0].text.contains("Pixel"), "{file}: {hits:?}");
        assert_eq!(hits[0].sessions == [SessionId(1)], client.system.can().provenance, "{file}");
        let kept = client.recall(&memory, &Recall::Readback(vec![SessionId(1)])).await.unwrap();
        assert!(
            kept[0].text.contains("Pixel") && kept[0].sessions == [SessionId(1)],
            "{file}: {kept:?}"
        );
        if client.system.can().delete {
            client.system.delete(client.link(), NAMESPACE, Some(&memory.handle)).await.unwrap();
        }

        // Of the requests that are like one recording, the likest counts, and what any of them adds.
        let mut by_name = BTreeMap::<_, Vec<Vec<String>>>::new();
        for request in server.requests() {
            let nearest = nearest(&exchanges, &request);
            let mark = |difference| format!("{}{difference}", nearest["op"].as_str().unwrap());
            let marked = differences(nearest, &request).unwrap().into_iter().map(mark).collect();
            by_name.entry(nearest["name"].to_string()).or_default().push(marked);
        }
        let all = by_name.values().flat_map(|requests| {
            let added = requests.iter().flatten().filter(|difference| difference.contains('+'));
            requests.iter().min_by_key(|differences| differences.len()).unwrap().iter().chain(added)
        });
        found.push((
            *file,
            *system,
            Vec::from_iter(all.cloned().collect::<BTreeSet<_>>()).join(" "),
        ));
    }
    let expected = RECORDINGS.iter().map(|(file, system, all)| (*file, *system, (*all).to_owned()));
    assert_eq!(found, expected.collect::<Vec<_>>());
}

#[needs("shared")]
#[tokio::test]
async fn a_recorded_failure_is_never_taken_for_success() {
    let mut reasons = Vec::new();
    for (file, system, _) in RECORDINGS {
        for (add, ending) in [("add_error_in_200", "status_done"), ("add_async", "status_failed")] {
            let recording = Recording::play(file, system, add, ending);
            if recording.has(if ending == "status_done" { add } else { ending })
                && !file.ends_with("selfhosted")
            {
                let built = recording.client.build(&one_session(&recording.client)).await;
                reasons.push((*file, built.unwrap_err().reason));
            }
        }
    }
    let expected = [
        ("mem0", Reason::NotIndexed),
        ("memos", Reason::Rejected),
        ("memos", Reason::NotIndexed),
        ("evermemos-v2", Reason::InDoubt),
        ("zep-v4", Reason::NotIndexed),
        ("memobase", Reason::Quota),
        ("memobase", Reason::InDoubt),
        ("supermemory-v5", Reason::NotIndexed),
        ("nebula", Reason::NotIndexed),
        ("hindsight", Reason::NotIndexed),
    ];
    assert_eq!(reasons, expected);
}
