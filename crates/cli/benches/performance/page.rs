//! The web page on a sweep of 100,000 rows, in Chromium.

use std::time::Instant;

use memsweep_testkit::eventually;

use crate::browser::{Browser, serve};
use crate::project::{NOWHERE, Project};
use crate::workload::{self, BENCHMARK, Size};

const SYSTEMS: &str = "[[systems]]\nname = 'bm25'\ntop_k = [1, 3]\n\
                       [[systems]]\nname = 'full-context'\n[[systems]]\nname = 'no-context'";

/// It calls nothing, so that the run wants all the CPU that watching takes.
fn project() -> Project {
    let project =
        Project::with_sweep(NOWHERE, &format!("{BENCHMARK}\njudges = 'builtin/rules'\n{SYSTEMS}"));
    project.edit("s.toml", "p/reader", "builtin/extractive");
    workload::write(&project, &[Size { sessions: 5, tokens: 50, questions: 100 }; 250]);
    project
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// The browser is open in both cases.
fn run(is_watched: bool) -> (Project, f64) {
    let project = project();
    let browser = Browser::open(&project, "about:blank");
    let took = seconds(|| {
        let (mut run, address) = serve(&project, "run s.toml --ui");
        if is_watched {
            eventually("the run to begin", || {
                project.read("log").contains(" jobs, ").then_some(())
            });
            browser.go(&address);
            browser.texts("#progress");
        }
        assert!(run.wait().success());
    });
    (project, took)
}

pub(crate) fn large_sweep() {
    let runs =
        [false, true, true, false, false, true].map(|is_watched| (is_watched, run(is_watched)));
    let times =
        |wanted| runs.iter().filter(move |(it, _)| *it == wanted).map(|(_, (_, took))| *took);
    let [alone, watched] = [false, true].map(|it| times(it).sum::<f64>() / 3.0);
    println!("  run in {alone:.1} s, and watched in {:.3} times that", watched / alone);

    let (_, (project, _)) = &runs[0];
    project.write("s.html", project.run("report s --format html").exits(0).stdout);
    project.write("log", "");
    let (_ui, live) = serve(project, "ui");
    let (live, file) =
        (format!("{live}#sweep=s"), format!("file://{}", project.path("s.html").display()));
    for (name, address) in
        [("the file", &file), ("a server's first page", &live), ("its next", &live)]
    {
        let browser = Browser::open(project, "about:blank");
        let scores = seconds(|| {
            browser.go(address);
            browser.texts(".leaderboard");
        });
        let questions = scores + seconds(|| browser.wait_for("[role=status]", "25,000 of"));
        browser.press("/");
        let filter = seconds(|| {
            browser.press("q");
            assert!(!browser.texts("[role=status]")[0].starts_with("25,000"));
        });
        println!(
            "  {name}: scores in {scores:.2} s, questions in {questions:.2} s, a filter in {filter:.2} s"
        );
    }
}
