//! What every local system must do, checked on each one that is registered.

use memsweep_domain::job::Recall;
use std::sync::Mutex;

use async_trait::async_trait;
use memsweep_domain::Failure;
use memsweep_domain::history::{Query, Session, SessionId, Speaker, Turn};
use memsweep_domain::plan::Access;
use memsweep_systems::{Backend, Embedder, Memory, System, all, find};
use serde_json::{Value, json};

/// A stand-in for a model: one dimension for each animal. It notes the size of each batch.
#[derive(Default)]
struct Animals(Mutex<Vec<usize>>);

#[async_trait]
impl Embedder for Animals {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        self.0.lock().expect("no panic").push(texts.len());
        let vector =
            |text: &String| ["otter", "heron", "newt"].map(|a| f32::from(text.contains(a)));
        Ok(texts.iter().map(|text| vector(text).to_vec()).collect())
    }
}

async fn memory(system: &'static dyn System, options: Value, model: &Animals) -> Memory {
    let configured = system.configure(options.as_object().expect("a table")).expect("good options");
    let Ok(Backend::Local(system)) = system.backend(&configured.write_options) else {
        panic!("local")
    };
    let mut sessions = Vec::new();
    for (number, animal) in (1..).zip(["otter", "heron", "newt"]) {
        let turns = vec![
            Turn { speaker: Speaker::User, text: format!("I saw a {animal}.") },
            Turn { speaker: Speaker::Assistant, text: format!("Noted as sighting {number}.") },
        ];
        let date = format!("2025-06-0{number}").parse().ok();
        sessions.push(Session { id: SessionId(number), date, turns });
    }
    let snapshot =
        system.build(sessions, &configured.write_options, model).await.expect("a snapshot");
    system.open(&snapshot, &configured.read_options, None).expect("a memory")
}

fn systems(wanted: impl Fn(Access) -> bool) -> Vec<&'static dyn System> {
    let systems: Vec<_> = all()
        .iter()
        .copied()
        .filter(|s| !s.about().hosted && !s.about().bridged && wanted(s.about().access))
        .collect();
    assert!(!systems.is_empty());
    systems
}

#[tokio::test]
async fn readback_gives_both_speakers_of_the_asked_sessions_with_their_date() {
    for system in systems(|access| access != Access::Nothing) {
        let memory = memory(system, json!({}), &Animals::default()).await;
        let hits = memory
            .recall(&Recall::Readback(vec![SessionId(2)]), &Animals::default())
            .await
            .unwrap();
        let text: Vec<_> = hits.iter().map(|hit| hit.text.as_str()).collect();
        assert_eq!(text.join("\n"), "User: I saw a heron.\nAssistant: Noted as sighting 2.");
        assert!(hits.iter().all(|hit| hit.date == "2025-06-02".parse().ok()));

        let everything = memory.recall(&Recall::Everything, &Animals::default()).await.unwrap();
        let mut order: Vec<_> = everything.iter().map(|hit| hit.sessions[0].0).collect();
        order.dedup();
        assert_eq!(order, [1, 2, 3]);
    }
}

#[tokio::test]
async fn search_puts_the_match_first_and_keeps_to_top_k() {
    let query = Query { text: "Which sighting was the heron?".into(), date: None };
    let search = Recall::Search { query, top_k: 2 };
    for system in systems(|access| access == Access::Ranked) {
        let model = Animals::default();
        let hits = memory(system, json!({}), &model).await.recall(&search, &model).await.unwrap();
        assert_eq!((hits.len(), hits[0].text.as_str()), (2, "User: I saw a heron."));
        // The rest tie, and a tie goes to the earlier passage every time.
        assert_eq!(hits[1].sessions, [SessionId(1)]);
    }
}

#[tokio::test]
async fn embeddings_are_batched_across_sessions() {
    let model = Animals::default();
    memory(find("naive-rag").unwrap(), json!({"batch_size": 4}), &model).await;
    assert_eq!(*model.0.lock().unwrap(), [4, 2]);
}

#[test]
fn an_unknown_option_is_refused_by_name() {
    for system in all() {
        let error = system.configure(json!({"colour": 1}).as_object().unwrap()).unwrap_err();
        assert!(error.cause.starts_with("unknown") && error.cause.contains("`colour`"), "{error}");
    }
}
