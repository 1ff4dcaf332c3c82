//! A memory that does not survive being closed is unscored, and is built again.

use memsweep_testkit::needs;
use serde_json::json;

use super::{noted, on_the_bakery, project, searching, system};
use crate::project::{column, overall};
use crate::stand_in::{self, asked};

#[needs("python3")]
#[test]
fn a_system_that_saves_nothing_or_too_little_is_unscored_until_it_is_mended() {
    for (class, more, said) in [
        ("Uncounted", "", "nothing once it is opened again: `close` must save"),
        ("Lossy", "", "held 6 items when it was closed, and 5 when it was opened again"),
        ("Lossy", "snapshot_every = 2", "held 2 items when it was closed, and 1 when"),
    ] {
        let (project, server) = (project(), stand_in::start());
        on_the_bakery(
            &project,
            &server.url,
            &(system(&project, class, "model = 'p/writer'") + more),
        );
        let report = project.run("run s.toml").exits(3).stdout;
        assert!(report.contains("8 memory_vanished") && report.contains(said), "{report}");

        project.write("mended", "");
        project.write("calls.jsonl", "");
        project.run("run s.toml").exits(0);
        assert_eq!(column(&noted(&project, "search"), 2), json!(vec![[1, 2, 3, 4, 5, 6]; 8]));
        assert_eq!(asked(&server, "writer").len(), 6, "no session is paid for twice");
    }
}

#[needs("python3")]
#[test]
fn a_system_that_honestly_finds_nothing_is_scored() {
    let project = project();
    let systems = system(&project, "Uncounted", "is_fussy = true") + &system(&project, "Picky", "");
    searching(&project, &systems);
    let report = project.run("run s.toml --format json").exits(0).json();
    assert_eq!(column(overall(&report, "gold_in_context"), "value"), json!([0.0, 0.0]));
}
