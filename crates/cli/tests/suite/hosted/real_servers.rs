//! EverOS and Hindsight themselves, with a stand-in for their model that echoes what it is to extract
//! from. `CONTRIBUTING.md` says how to install them. The scores mean nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use memsweep_domain::Key;
use memsweep_testkit::{Process, Reply, Request, Server, eventually, free_port};
use serde_json::{Value, json};

use crate::project::{Project, SAMPLE, overall};

/// Where the conversation is in each kind of prompt: EverOS's two, then Hindsight's.
const MARKS: [(&str, &str); 3] = [
    ("Conversation content:\n", "\n\nCustom instructions:"),
    ("- EPISODE_TEXT: \"", "\"\n- TIME:"),
    ("\nContent:\n", "\0"),
];

fn model(request: &Request) -> Reply {
    let usage = json!({"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2});
    let body = match (&request.json["input"], request.json["messages"].as_array()) {
        (_, Some(messages)) => {
            let content =
                extraction(messages.last().unwrap()["content"].as_str().unwrap()).to_string();
            let message = json!({"role": "assistant", "content": content});
            json!({"model": "m", "usage": usage, "choices": [{"index": 0, "finish_reason": "stop", "message": message}]})
        }
        (input, None) => {
            let texts = input.as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
            let row = |(index, text): (usize, &Value)| json!({"index": index, "embedding": embedding(text.as_str().unwrap())});
            json!({"model": "m", "usage": usage, "data": texts.iter().enumerate().map(row).collect::<Value>()})
        }
    };
    Reply::new(200, body.to_string()).header("content-type", "application/json")
}

/// One object with the keys of every step of both servers.
fn extraction(prompt: &str) -> Value {
    let marked =
        MARKS.iter().find_map(|(start, end)| prompt.split_once(start)?.1.split(end).next());
    // EverOS counts braces even inside strings, and reads the first object that has no other in it.
    let text = marked.unwrap_or("nothing").replace(['{', '}'], " ");
    json!({
        "a": {"should_wait": false},
        "title": "Conversation",
        "content": text,
        "atomic_facts": {"time": "unknown", "atomic_fact": [text]},
        "explicit_info": [], "implicit_traits": [], "operations": [], "creates": [],
        "facts": [{"what": text, "fact_type": "world"}],
    })
}

/// A bag of words, and half of its length in common with every other.
fn embedding(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0f32; 1024];
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()) {
        let Key([high, low, ..]) = Key::of_bytes(word.as_bytes());
        vector[usize::from(u16::from_be_bytes([high, low])) % 1023] = 1.0;
    }
    vector[1023] = vector.iter().sum::<f32>().sqrt();
    let length = vector[1023] * 2f32.sqrt();
    vector.iter().map(|number| number / length).collect()
}

/// Asked to stop, since killing Hindsight would leave its database running.
struct Real(Process);

impl Real {
    fn start(project: &Project, command: &mut Command, port: u16) -> Self {
        let mut real =
            Self(Process::start(command, &project.path("log")).expect("the server is on PATH"));
        eventually("the server to listen", || {
            assert!(real.0.0.try_wait().unwrap().is_none(), "{}", project.read("log"));
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        });
        real
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if let Ok(None) = self.0.0.try_wait() {
            self.0.signal("TERM");
            self.0.wait();
        }
    }
}

#[test]
#[ignore = "needs `everos` and `hindsight-api`, which are 2 GB"]
fn a_sweep_runs_on_the_real_everos_and_hindsight() {
    let (project, model) = (Project::new(), Server::start(model));
    let (url, home) = (format!("{}/v1", model.url), tempfile::tempdir().unwrap());
    // Hindsight's database refuses root, so its command may be one that changes user.
    fs::set_permissions(home.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let [everos_port, hindsight_port, database_port] = [(); 3].map(|()| free_port());

    project.write("everos/everos.toml", "");
    project.write("everos/ome.toml", "");
    let mut everos = Command::new("everos");
    everos.args([
        "server",
        "start",
        "--host",
        "127.0.0.1",
        "--port",
        &everos_port.to_string(),
        "--root",
    ]);
    everos.arg(project.path("everos")).env("EVEROS_OBSERVABILITY__ENABLED", "false");
    for part in ["LLM", "EMBEDDING", "RERANK", "MULTIMODAL"] {
        everos.env(format!("EVEROS_{part}__BASE_URL"), &url);
    }
    everos.envs([("EVEROS_LLM__API_KEY", "x"), ("EVEROS_EMBEDDING__API_KEY", "x")]);
    let _everos = Real::start(&project, &mut everos, everos_port);

    let mut hindsight = Command::new("hindsight-api");
    let database = format!("pg0://hindsight:{database_port}?listen_addresses=127.0.0.1");
    let settings = [
        ("HOST", "127.0.0.1"),
        ("PORT", &hindsight_port.to_string()),
        ("DATABASE_URL", &database),
        ("RERANKER_PROVIDER", "rrf"),
        ("LLM_PROVIDER", "openai"),
        ("LLM_BASE_URL", &url),
        ("LLM_API_KEY", "x"),
        ("LLM_MODEL", "m"),
        ("EMBEDDINGS_PROVIDER", "openai"),
        ("EMBEDDINGS_OPENAI_BASE_URL", &url),
        ("EMBEDDINGS_OPENAI_API_KEY", "x"),
        ("EMBEDDINGS_OPENAI_MODEL", "m"),
        ("OTEL_TRACES_ENABLED", "false"),
    ];
    hindsight.envs(settings.map(|(name, value)| (format!("HINDSIGHT_API_{name}"), value)));
    hindsight.envs([
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
        ("HF_HUB_OFFLINE", "1"),
        ("DO_NOT_TRACK", "1"),
    ]);
    let _hindsight = Real::start(
        &project,
        hindsight.env("HOME", home.path()).current_dir(&home),
        hindsight_port,
    );

    project.write(
        "s.toml",
        format!(
            "providers.evermemos.base_url = 'http://127.0.0.1:{everos_port}'\n\
             providers.hindsight.base_url = 'http://127.0.0.1:{hindsight_port}'\n{SAMPLE}\n\
             [[systems]]\nname = 'evermemos'\noptions.self_hosted = true\n\
             [[systems]]\nname = 'hindsight'\n[[systems]]\nname = 'full-context'"
        ),
    );
    project.run("doctor s.toml --system evermemos,hindsight").exits(0);
    let report = project.run("run s.toml --format json").exits(0).json();
    // Each keeps a session whole, and `top_k` covers a history, so all that was said must come back.
    let found: Vec<_> =
        overall(&report, "gold_in_context").iter().map(|score| &score["value"]).collect();
    assert_eq!(found, [found[2]; 3]);
    assert!(!report["notes"].to_string().contains("Warning"), "{}", report["notes"]);
    assert!(project.run("clean --sweep s --yes").exits(0).stderr.contains("Deleted 3 namespaces"));
}
