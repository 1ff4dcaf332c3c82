//! A user's own system: the manual's example, its code in its keys, and what it declares.

use memsweep_testkit::{Server, needs};
use serde_json::{Value, json};

use super::{BAKERY, noted, on_the_bakery, project, python, repository, serve, system};
use crate::project::{Project, SAMPLE, column, number, overall, pooled_by};
use crate::stand_in::{self, asked, prompt};

const PRICES: &str =
    "[prices.'p/reader']\ninput = 1\noutput = 2\n[prices.'p/writer']\ninput = 10\noutput = 20";

#[needs("python3")]
#[test]
fn the_manuals_example_gets_a_score_and_a_cost() {
    let python = python();
    let read = |file| std::fs::read_to_string(repository().join(file)).unwrap();
    let example = read("python/examples/notes.py");
    assert!(read("docs/guides/own-system.md").contains(&example), "the manual has another example");
    let server = stand_in::start();
    let table = format!(
        "[[systems]]\nname = 'notes'\nmodule = 'notes'\npython = '{python}'\noptions = {{ model = 'p/writer' }}"
    );
    let project = Project::with_sweep(
        &server.url,
        &format!("{PRICES}\n{SAMPLE}\njudges = 'builtin/rules'\n{table}"),
    );
    project.write("notes.py", example);

    let plan = |flags: &str| project.run(&format!("plan s.toml --json {flags}")).exits(0).json();
    assert_eq!(plan("")["usd"], Value::Null, "nothing is known of its calls yet");
    let piloted = plan("--pilot");
    let lines = piloted["lines"].as_array().unwrap();
    // Two more histories of 6 sessions, at 100 tokens in and 10 out.
    assert_eq!((&lines[0]["calls"], &lines[0]["usd"]), (&json!(12), &json!(0.0144)));

    let report = project.run("run s.toml --format json").exits(0).json();
    assert_eq!(overall(&report, "accuracy")[0]["n"], 24);
    let inject = pooled_by(&report, &["stage"])[0];
    assert_eq!((&inject["calls"], asked(&server, "writer").len()), (&json!(18), 18));
    assert!((number(&inject["usd_paid"]) - 18.0 * 0.0012).abs() < 1e-12);
    assert!(prompt(&asked(&server, "reader")[0]).contains("]\nReply "), "the reader has its notes");
}

#[needs("python3")]
#[test]
fn edited_code_keeps_no_old_score_and_search_code_keeps_the_memory() {
    let (project, server) = (project(), stand_in::start());
    project.write("helpers/lazy.py", "");
    project.write("ranking.py", "");
    project.write("prompt.txt", "");
    project.write("unrelated.py", "");
    project.edit(
        "systems.py",
        "    def flush(self):\n",
        "    def never(self):\n        import helpers.lazy, ranking\n\n    def flush(self):\n",
    );
    let table = system(&project, "Keeper", "model = 'p/writer'")
        + "can = 'search'\nsources = 'prompt.txt'\n";
    on_the_bakery(&project, &server.url, &format!("{table}search_sources = 'ranking.py'"));
    let after_editing = |file: &str| {
        project.write(file, project.read(file) + "\n# edited");
        project.write("calls.jsonl", "");
        project.run("run s.toml").exits(0);
        ["add", "search"].map(|word| noted(&project, word).len())
    };
    let files = ["unrelated.py", "unrelated.py", "ranking.py", "helpers/lazy.py", "systems.py"];
    assert_eq!(files.map(after_editing), [[6, 8], [0, 0], [0, 8], [6, 8], [6, 8]]);
    assert_eq!(asked(&server, "writer").len(), 6, "the same requests are not paid for again");
}

#[needs("python3", "shared")]
#[test]
fn a_system_that_drops_sessions_and_one_that_hides_them_are_blamed_at_the_right_step() {
    let (project, shared) = (project(), memsweep_testkit::shared());
    let data = shared.join("datasets/subtlememory-excerpt");
    let read = |file: &str| {
        serde_json::from_slice::<Vec<Value>>(
            &std::fs::read(data.join("persona_0").join(file)).unwrap(),
        )
        .unwrap()
    };
    let (sessions, cases) = (read("history_sessions.json"), read("bench_instances.json"));
    let of_first_case = |(_, session): &(usize, &Value)| session["case_id"] == cases[0]["case_id"];
    let lost = (1..).zip(&sessions).find(of_first_case).unwrap().0;
    // The reader is right if it has every evidence session, but never about the last case.
    let server = Server::start(move |request| {
        let prompt = prompt(request);
        let asks = |case: &&Value| {
            case["qas"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| prompt.contains(it["query"].as_str().unwrap().trim()))
        };
        let case = cases.iter().find(asks).unwrap();
        let evidence = sessions.iter().filter(|session| session["case_id"] == case["case_id"]);
        let knows = evidence
            .into_iter()
            .all(|it| prompt.contains(it["history"][0]["content"].as_str().unwrap().trim()));
        let label = if prompt.contains("I know it all") { "CORRECT" } else { "WRONG" };
        stand_in::chat(&match request.json["model"] == "reader" {
            true if knows && *case != cases[3] => "I know it all".to_owned(),
            true => "I do not".to_owned(),
            false => json!({"label": label}).to_string(),
        })
    });
    let table = |label: &str| {
        format!("{}label = '{label}'\n", system(&project, "Keeper", &format!("{label} = [{lost}]")))
    };
    let benchmark = format!(
        "[[benchmarks]]\nname = 'subtlememory'\npath = '{}'\njudges = 'p/judge'\n",
        data.display()
    );
    project.sweep(
        "",
        &server.url,
        &[
            benchmark,
            table("drops"),
            table("hides"),
            system(&project, "Vague", ""),
            "[[systems]]\nname = 'oracle'".into(),
        ]
        .concat(),
    );
    let report = project.run("run s.toml --setting search,readback --format json").exits(0).json();

    let rows: Vec<_> = report["waterfall"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row["slice"] == "all")
        .collect();
    let counts = |row: &Value| {
        ["correct", "not_kept", "not_retrieved", "not_used"].map(|step| row[step].clone())
    };
    assert_eq!([0, 1, 2].map(|at| counts(rows[at])), [[2, 1, 0, 2], [2, 0, 1, 2], [3, 0, 0, 2]]);
    let rates = |row: &Value| {
        ["p_preserve", "p_retrieve"].map(|rate| format!("{:.1}", number(&row[rate]["value"])))
    };
    assert_eq!([rates(rows[0]), rates(rows[1])], [["66.7", "100.0"], ["100.0", "66.7"]]);
    let export = project.export("s");
    let blamed = export.iter().filter(|row| row["missed_at"] == "not_kept");
    assert_eq!(column(blamed, "system"), json!(["drops"]));
}

#[needs("python3")]
#[test]
fn an_agent_answers_with_the_answer_model_and_is_marked() {
    let (project, server) = (project(), stand_in::start());
    let systems = system(&project, "Agent", "model = 'p/writer'") + crate::project::BM25;
    on_the_bakery(&project, &server.url, &systems);
    assert!(project.run("run s.toml").exits(0).stdout.contains("agent (agent)"));
    let own =
        asked(&server, "reader").into_iter().filter(|it| prompt(it).starts_with("6 sessions. "));
    assert_eq!(own.count(), 8);
    assert!(
        noted(&project, "answer")[0][2].as_str().unwrap().contains("Unknown"),
        "it has the benchmark's rules"
    );
    let report = project.report("s");
    assert_eq!(column(overall(&report, "accuracy"), "agent"), json!([true, null]));
    assert_eq!(column(overall(&report, "gold_in_context"), "system"), json!(["bm25"]));

    // Its memory is cleaned away, and a new answer model needs it again.
    project.run("clean --sweep s --yes").exits(0);
    project.run("run s.toml --model p/other").exits(0);
    assert!(
        project
            .run("run s.toml --model builtin/extractive")
            .exits(2)
            .stderr
            .contains("answers for itself")
    );
}

#[needs("python3")]
#[test]
fn an_empty_answer_is_not_asked_for_again_until_it_scores() {
    let (project, server) = (project(), stand_in::start());
    on_the_bakery(&project, &server.url, &(system(&project, "Tiring", "") + "processes = 1\n"));
    project.run("run s.toml").exits(3);
    assert_eq!(noted(&project, "answer").len(), 8);
}

#[needs("python3")]
#[test]
fn where_reads_change_state_each_question_has_a_fresh_copy() {
    let (project, server) = (project(), stand_in::start());
    on_the_bakery(&project, &server.url, &(system(&project, "Restless", "") + "processes = 1"));
    project.run("run s.toml").exits(0);
    assert_eq!(column(&noted(&project, "search"), 2), json!(vec![[1, 2, 3, 4, 5, 6]; 8]));
}

#[needs("python3")]
#[test]
fn the_same_class_serves_by_command_and_over_http() {
    let (project, python, server) = (project(), python(), stand_in::start());
    let (_served, url) = serve(&project, "systems.py:Keeper");

    project.write("main.py", "import memsweep, systems\nmemsweep.serve(systems.Keeper)");
    let by_module = system(&project, "Keeper", "model = 'p/writer'");
    let otherwise = |label: &str, how: &str| {
        by_module
            .replace(&format!("module = 'systems:Keeper'\npython = '{python}'"), how)
            .replace("'keeper'", label)
    };
    let by_command = otherwise("'command'", &format!("command = ['{python}', 'main.py']"));
    let over_http = otherwise("'http'", &format!("url = '{url}'"));
    on_the_bakery(&project, &server.url, &[by_module, by_command, over_http].concat());
    project.run("run s.toml").exits(0);
    let answers = |name: &str| {
        column(project.export("s").iter().filter(|row| row["system"] == name), "answer")
    };
    assert_eq!([answers("command"), answers("http")], [answers("keeper"), answers("keeper")]);
    assert_eq!(asked(&server, "writer").len(), 18);
}

#[needs("python3")]
#[test]
fn doctor_finds_a_system_that_keeps_nothing_in_its_state() {
    let (project, server) = (project(), stand_in::start());
    on_the_bakery(
        &project,
        &server.url,
        &[("Keeper", "model = 'p/writer'"), ("Forgetful", ""), ("Scattered", "")]
            .map(|(class, options)| system(&project, class, options))
            .concat(),
    );
    let sound = project.run("doctor s.toml --system keeper").exits(0).stdout;
    assert!(
        sound.contains("keeper: took in a session, with 1 model calls")
            && sound.contains("a second memory cannot see it")
    );
    for (name, fault) in
        [("forgetful", "left its `state` empty"), ("scattered", "a second memory can see it")]
    {
        let faulty = project.run(&format!("doctor s.toml --system {name}")).exits(1).stdout;
        assert!(faulty.contains(&format!("FAULT  {name}: ")) && faulty.contains(fault), "{faulty}");
    }
}

#[needs("python3")]
#[test]
fn a_table_that_cannot_work_is_refused_before_anything_runs() {
    let (project, python) = (project(), python());
    project.write("broken.py", "import not_installed");
    project
        .write("lazy.py", "import memsweep\nclass Lazy(memsweep.System):\n async def add(): pass");
    project.write("idle.py", "import memsweep\nclass Idle(memsweep.System): pass");
    let module = |name: &str| format!("name = 'x'\npython = '{python}'\nmodule = '{name}'");
    for (table, said) in [
        (module("broken"), "No module named 'not_installed'"),
        (module("systems"), "say which class is meant: systems:Keeper, "),
        (module("idle.py"), "`x` has neither `search` nor `answer`"),
        (module("systems:Keeper") + "\nsources = 'prompt.txt'", "cannot read `prompt.txt`"),
        (
            module("systems:Keeper") + "\noptions = { model = 'anthropic/m' }",
            "speaks OpenAI's format",
        ),
        (module("systems:Keeper") + "\nurl = 'http://127.0.0.1:9'", "`python` goes with `module`"),
        ("name = 'x'\ncommand = './nothing'".into(), "cannot start `./nothing`"),
        ("name = 'x'\ncommand = 'node system.js'".into(), "no shell splits a command"),
        ("name = 'x'\nurl = 'http://memory.invalid'".into(), "must be on loopback"),
        ("name = 'x'\nurl = 'http://127.0.0.1:9'".into(), "no reply from http://127.0.0.1:9"),
        ("name = 'bm25'\nmodule = 'systems'".into(), "that name is a built-in system's"),
        ("name = 'bm25'\nprocesses = 2".into(), "takes no `processes`"),
        ("name = 'mem0-oss'\noptions = { treshold = 1 }".into(), "did you mean `threshold`?"),
        ("name = 'langmem'\npath = '.'".into(), "takes no `path`"),
        (module("lazy"), "`add` would never run"),
        (module("systems:Keeper") + "\ndescribe = false", "needs `can`, and all its files"),
        ("name = 'nemori'".into(), "has no package, so it needs a `path`"),
    ] {
        project.write("s.toml", format!("{SAMPLE}\n{BAKERY}\n[[systems]]\n{table}"));
        let stderr = project.run("run s.toml").exits(2).stderr;
        assert!(stderr.starts_with("error: s.toml:") && stderr.contains(said), "{table}\n{stderr}");
    }
    assert!(!project.path(".memsweep").exists());
}

#[needs("python3")]
#[test]
fn a_system_of_ones_own_may_have_a_librarys_name() {
    let project = super::project();
    let table = super::system(&project, "Keeper", "").replace("'keeper'", "'hybrid'");
    super::searching(&project, &table);
    project.run("run s.toml --option any=1").exits(0);
    assert_eq!(super::noted(&project, "add").len(), 6);
}
