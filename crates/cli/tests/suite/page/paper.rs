//! The table of systems by benchmarks, and charts as files.

use std::process::Command;

use memsweep_testkit::needs;

use super::HOSTILE;
use crate::project::{Project, SAMPLE, finish, number};

/// `a` and `b` share a benchmark, and `b` has another.
fn two_sweeps() -> Project {
    let project = Project::new();
    let head =
        format!("[answer]\nmodels = ['builtin/extractive']\n{SAMPLE}\njudges = 'builtin/rules'");
    project.write("a.toml", &head);
    project.run("run a.toml --system bm25,no-context").exits(0);
    let systems = format!("[[systems]]\nname = 'bm25'\nlabel = '{HOSTILE}'\ntop_k = 1");
    let other =
        format!("{SAMPLE}\nlabel = 'one world'\njudges = 'builtin/rules'\npersonas = ['FIRST']");
    let first = project.export("a")[0]["history"].as_str().unwrap().to_owned();
    project.write("b.toml", format!("{head}\n{}\n{systems}", other.replace("FIRST", &first)));
    project.run("run b.toml").exits(0);
    project
}

#[needs("pdflatex")]
#[test]
fn the_first_table_is_systems_by_benchmarks_and_all_compile() {
    let project = two_sweeps();
    let all = project.run("report a b --format latex").exits(0).stdout;
    let main = project.run("report a b --table main").exits(0).stdout;
    insta::assert_snapshot!("main_table", main);
    let float = |text: &str| {
        text.split("\\begin{table}")
            .nth(1)
            .unwrap()
            .split("\\end{table}")
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(float(&all), float(&main));
    let second = project.run("report a b --table 2").exits(0).stdout;
    assert!(second.matches("\\label").count() == 1 && all.contains(&float(&second)));
    assert!(project.run("report a --table 99").exits(2).stderr.contains("main"));
    assert!(project.run("report a b --format csv").exits(2).stderr.contains("one sweep"));

    project.write("tables.tex", all);
    let paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}\end{document}";
    project.write("paper.tex", paper);
    let mut latex = Command::new("pdflatex");
    finish(
        latex.args(["-halt-on-error", "-no-shell-escape", "paper"]).current_dir(project.path("")),
    )
    .exits(0);
}

#[test]
fn scores_by_other_judges_or_on_other_questions_get_columns_of_their_own() {
    let project = Project::new();
    let head =
        format!("[answer]\nmodels = ['builtin/extractive']\n{SAMPLE}\njudges = 'builtin/rules'");
    project.write("all.toml", &head);
    project.write("some.toml", format!("{head}\nexclude = 'world_modeling'"));
    for sweep in ["all.toml", "some.toml", "all.toml --name kept --setting readback"] {
        project.run(&format!("run {sweep} --system bm25")).exits(0);
    }
    let main = project.run("report all some kept --table main").exits(0).stdout;
    for words in ["{lrr}", "all@1", "some@1", "do not compare", "kept has no ranked scores"] {
        assert!(main.contains(words), "{words}: {main}");
    }
    assert!(project.run("report kept --table main").exits(2).stderr.contains("no ranked scores"));
}

#[test]
fn a_questions_cost_is_the_same_whatever_is_excluded_or_repeated() {
    let server = crate::stand_in::start();
    let cost = |top: &str, benchmark: &str| {
        let tables =
            format!("[prices.p]\ninput = 1\noutput = 2\n{SAMPLE}\njudges = 'p/judge'\n{benchmark}");
        let project = Project::with_sweep(&server.url, &tables);
        let run = project.run(&format!("run s.toml --system bm25 --format json {top}")).exits(0);
        number(&run.json()["leaderboards"][0]["systems"][0]["usd_per_question"])
    };
    let plain = cost("", "");
    assert!(plain > 0.0);
    for other in [cost("--repeats 2", ""), cost("", "exclude = 'world_modeling'")] {
        assert!((other / plain - 1.0).abs() < 1e-9, "{other} for {plain}");
    }
}

#[needs("python3")]
#[test]
fn each_chart_is_a_file_without_colour_whose_labels_are_whole() {
    let project = two_sweeps();
    let files = project.run("report b --charts figures").exits(0).stdout;
    let leaderboard = files.lines().find(|it| it.ends_with("-leaderboard.svg")).unwrap();
    let texts = "import sys, xml.etree.ElementTree as xml\n\
                 print(*[it.text for it in xml.parse(sys.argv[1]).iter() if it.tag.endswith('}text')])";
    for file in files.lines() {
        let read =
            finish(Command::new("python3").args(["-c", texts]).arg(project.path(file))).exits(0);
        assert!(
            file != leaderboard || read.stdout.replace(' ', "").contains(&HOSTILE.replace(' ', ""))
        );
        let svg = project.read(file);
        let mut colours = svg.split(": #").skip(1);
        assert!(colours.all(|it| it[..2] == it[2..4] && it[..2] == it[4..6]), "{file}");
    }
}
