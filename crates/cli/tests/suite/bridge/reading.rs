//! A search that changes a system, which has not said so, changes no other question's result.

use memsweep_testkit::needs;

use super::{noted, plain, project, searching, serve, started_by, system};
use crate::project::{Project, number, overall};

/// How often each system found the answer, in whole per cent. All six sessions give 100.
fn recalls(project: &Project) -> Vec<String> {
    let report = project.run("run s.toml --format json").exits(0).json();
    let scores = overall(&report, "gold_in_context");
    scores.iter().map(|score| format!("{:.0}", number(&score["value"]))).collect()
}

#[needs("python3")]
#[test]
fn every_question_finds_the_memory_as_it_was_built() {
    // One sweep each, since systems that share one process's place would evict each other.
    for place in "list global class database file queue cache variable slowly".split(' ') {
        let project = project();
        let table = system(&project, "Consuming", &format!("uses_up = '{place}'"));
        searching(&project, &(table + "processes = 1"));
        assert_eq!(recalls(&project), ["100"], "{place}");
    }
}

#[needs("python3")]
#[test]
fn so_it_does_at_a_server() {
    let project = project();
    let (_server, url) = serve(&project, "systems:Consuming");
    searching(
        &project,
        &started_by(&project, &format!("url = '{url}'\nprocesses = 1"), "uses_up = 'list'"),
    );
    assert_eq!(recalls(&project), ["100"]);
}

#[needs("python3")]
#[test]
fn and_in_a_program_that_cannot_tell_whether_it_has_changed() {
    for startup in [0.0, 1.1] {
        let project = project();
        let table = plain(&project, &format!("uses_up = true, startup = {startup}"));
        searching(&project, &(table + "processes = 1"));
        assert_eq!(recalls(&project), ["100"], "{startup}");
    }
}

#[needs("python3")]
#[test]
fn such_a_program_is_still_reused_if_it_is_slow_to_start() {
    let project = project();
    searching(&project, &(plain(&project, "startup = 1.1") + "processes = 1"));
    assert_eq!(recalls(&project), ["100"]);
    // The build, the first question, and three of the seven others.
    assert_eq!(noted(&project, "open").len(), 5);
}

#[needs("python3")]
#[test]
fn a_cache_or_a_model_that_is_loaded_on_first_use_costs_no_new_process() {
    for is_lazy in [false, true] {
        let project = project();
        let table = system(&project, "Caching", &format!("is_lazy = {is_lazy}"));
        searching(&project, &(table + "processes = 1"));
        assert_eq!(recalls(&project), ["100"]);
        let counts = ["open", "search", "load"].map(|word| noted(&project, word).len());
        assert_eq!(counts, [2, 8, usize::from(is_lazy)]);
    }
}
