//! A memory that has lost items, or kept none, is never scored. One that merges items is.

use std::slice::from_ref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use memsweep_domain::job::Output;
use memsweep_domain::service::{BuildStats, Built};
use memsweep_store::{Blob, Ledger};
use memsweep_testkit::{Fate, MemoryService, Reply, Server};
use serde_json::json;

use super::{ONE_WORLD, histories, only, sweep_of};
use crate::project::{Project, SAMPLE};

/// A count that is too low is waited on for a tenth of this.
const IMPATIENT: [&str; 3] = [ONE_WORLD, "index_timeout = '5s'", ""];

#[track_caller]
fn assert_unscored(project: &Project, sweep: &str) {
    let rows = project.export(sweep);
    let scored: Vec<_> = rows.iter().filter(|row| row["reason"] != "memory_vanished").collect();
    assert!(!rows.is_empty() && scored.is_empty(), "{scored:?}");
}

/// Mends the services, runs again, and checks that each has searched a whole history.
#[track_caller]
fn assert_rebuilt(project: &Project, services: &[MemoryService], run: &str) {
    for service in services {
        service.capacity(None);
    }
    project.run(run).exits(0);
    let messages = histories(project)[0].len();
    for service in services {
        let memories = service.searched().into_iter();
        let mut sizes = memories.map(|writes| writes.iter().map(|w| w.texts.len()).sum::<usize>());
        assert!(sizes.any(|size| size == messages), "{}", service.system);
    }
}

/// A sweep of one world, on a self-hosted system at a scripted server.
fn scripted(system: &str, server: &Server) -> Project {
    let project = Project::new();
    let provider =
        format!("[providers.{system}]\nbase_url = '{}'\nindex_timeout = '20s'", server.url);
    let system = format!("[[systems]]\nname = '{system}'\noptions.self_hosted = true");
    project.write("s.toml", format!("{provider}\n{SAMPLE}\n{ONE_WORLD}\n{system}"));
    project
}

#[test]
fn a_memory_that_loses_items_during_its_build_is_unscored_until_it_is_rebuilt() {
    // Its count never falls: each session pushes out an older one.
    let evicting = only(&[
        "mem0",
        "mem0-own",
        "evermemos",
        "evermemos-own",
        "zep",
        "supermemory",
        "hindsight",
    ]);
    let project = sweep_of(&evicting, IMPATIENT);
    for service in &evicting {
        service.capacity(Some(2));
    }
    project.run("run s.toml").exits(3);
    assert_unscored(&project, "s");
    assert_rebuilt(&project, &evicting, "run s.toml");
}

#[test]
fn a_loss_in_mid_build_is_noticed_at_every_service() {
    let services = MemoryService::start_all();
    let project = sweep_of(&services, IMPATIENT);
    let history = histories(&project).swap_remove(0);
    for service in &services {
        // The last session's first write, of which Zep has one for each message.
        let last = &history.last().unwrap().0;
        let mut earlier: Vec<_> = history.iter().map(|m| &m.0).filter(|s| *s != last).collect();
        if service.system != "zep" {
            earlier.dedup();
        }
        service.fate(earlier.len() + 1, Fate::LosesEarlier);
    }
    project.run("run s.toml").exits(3);
    assert!(
        services.iter().all(|service| service
            .searched()
            .iter()
            .flatten()
            .all(|write| !write.texts.is_empty()))
    );
    assert_rebuilt(&project, &services, "run s.toml");
}

#[test]
fn a_memory_that_loses_items_after_its_build_keeps_its_earlier_scores_and_gives_no_more() {
    let services = MemoryService::start_all();
    let project = sweep_of(&services, IMPATIENT);
    project.run("run s.toml").exits(0);
    let earlier = project.export("s");
    for service in &services {
        service.capacity(Some(2));
    }
    let again = "run s.toml --name other --top-k 3";
    let said = project.run(again).exits(3).stdout;
    assert!(said.contains("items that it had kept in memsweep-"), "{said}");
    assert_unscored(&project, "other");
    assert_eq!(project.export("s"), earlier);
    assert_rebuilt(&project, &services, again);
}

#[test]
fn a_memory_that_kept_nothing_is_unscored_and_written_again_by_the_next_run() {
    let services = MemoryService::start_all();
    let project = sweep_of(&services, IMPATIENT);
    for service in &services {
        service.capacity(Some(0));
    }
    project.run("run s.toml").exits(3);
    assert_unscored(&project, "s");
    assert_eq!(services[0].namespaces().len(), 1, "it is paid for once a run");
    assert_rebuilt(&project, &services, "run s.toml");
}

#[test]
fn an_empty_memory_that_an_earlier_release_scored_is_unscored_and_written_again() {
    let services = only(&["mem0"]);
    let project = sweep_of(&services, IMPATIENT);
    services[0].capacity(Some(0));
    project.run("run s.toml").exits(3);
    let ledger = Ledger::write(&project.path(".memsweep")).unwrap();
    let (revision, no_hits) =
        (ledger.find("s").unwrap().id, ledger.put_blob(&Blob::pack(b"[]")).unwrap());
    let stats = BuildStats { is_empty: true, ..BuildStats::default() };
    let outputs = [Output::Hosted(Built { snapshot: no_hits, stats }), Output::Context(no_hits)];
    for (_, jobs) in ledger.cells(revision, 0, 0).unwrap() {
        for (job, output) in jobs.into_iter().zip(&outputs) {
            ledger.put_result(revision, job, output, Duration::ZERO).unwrap();
        }
    }
    drop(ledger);
    assert_unscored(&project, "s");
    assert_rebuilt(&project, &services, "run s.toml");
}

#[test]
fn a_write_that_is_acknowledged_and_never_indexed_is_not_waited_for_in_every_run() {
    let services = only(&["mem0", "evermemos"]);
    let project = sweep_of(&services, [ONE_WORLD, "index_timeout = '1s'", ""]);
    for service in &services {
        service.lag(Duration::from_hours(1));
    }
    project.run("run s.toml").exits(3);
    for service in &services {
        service.lag(Duration::ZERO);
    }
    assert_rebuilt(&project, &services, "run s.toml");
}

#[test]
fn merging_that_is_reported_is_no_loss() {
    let services = only(&["mem0", "mem0-own"]);
    for service in &services {
        service.fate(5, Fate::Merges);
    }
    sweep_of(&services, IMPATIENT).run("run s.toml").exits(0);
    assert!(services.iter().all(|service| service.namespaces().len() == 1));
}

#[test]
fn a_service_that_merges_silently_is_scored_once_its_rebuild_has_done_the_same() {
    for service in only(&["memos", "memos-own", "mirix-server", "supermemory"]) {
        let project = sweep_of(from_ref(&service), IMPATIENT);
        service.fate(5, Fate::Merges);
        project.run("run s.toml").exits(3);
        service.fate(service.writes() + 5, Fate::Merges);
        project.run("run s.toml").exits(0);
    }
}

#[test]
fn a_search_that_finds_nothing_is_scored_only_if_the_index_works() {
    const FACT: &str = "Something.";
    for (works, code) in [(true, 0), (false, 3)] {
        let server = Server::start(move |request| {
            let finds = request.method == "GET" || (works && request.json["query"] == FACT);
            let rows = vec![json!({"memory": FACT}); usize::from(finds)];
            Reply::new(200, json!({"results": rows}).to_string())
        });
        let said = scripted("mem0", &server).run("run s.toml").exits(code).stdout;
        assert_eq!(said.contains("a search for the text of one finds nothing"), !works, "{said}");
        assert_eq!(said.contains("found nothing in any search"), works, "{said}");
    }
}

#[test]
fn everos_is_not_searched_while_its_count_is_rising() {
    // Episodes that are listed, and those to come: one appears at each look.
    let episodes = Arc::new(Mutex::new((Vec::new(), Vec::new())));
    let shared = Arc::clone(&episodes);
    let server = Server::start(move |request| {
        let (listed, to_come) = &mut *shared.lock().unwrap();
        let data = match request.path.rsplit('/').next().unwrap() {
            "flush" => {
                *to_come = vec![
                    json!({"episode": "A day.", "session_id": request.json["session_id"]});
                    20
                ];
                json!({"status": "extracted"})
            }
            "get" => {
                listed.extend(to_come.pop());
                json!({"episodes": listed, "total_count": listed.len()})
            }
            "search" if to_come.is_empty() => json!({"episodes": listed}),
            "search" => return Reply::new(400, "searched too soon"),
            _ => json!({"status": "accumulated"}),
        };
        Reply::new(200, json!({"data": data, "cascade": {"pending": 0}}).to_string())
    });
    scripted("evermemos", &server).run("run s.toml").exits(0);
    assert!(episodes.lock().unwrap().1.is_empty());
}
