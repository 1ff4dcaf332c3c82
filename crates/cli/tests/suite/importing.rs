//! `import`, and the exports that it reads back.

use memsweep_testkit::{Reply, Server, needs, shared};
use serde_json::{Value, json};

use crate::project::{BM25, Project, Ran, SAMPLE, column, number, overall, real_slice};
use crate::stand_in::{self, asked};

#[needs("shared")]
#[test]
fn atlas_saved_runs_give_every_published_figure_with_intervals_and_tests() {
    let (project, shared) = (Project::new(), shared());
    let runs = shared.join("datasets/atlas/results");
    let report = project.run(&format!("import {} --format json", runs.display())).exits(0).json();

    let csv = std::fs::read_to_string(shared.join("published/atlas.csv")).unwrap();
    let figures = report["published"][0]["figures"].as_array().unwrap();
    assert_eq!(figures.len(), csv.lines().skip(1).filter(|row| !row.contains("(article)")).count());
    for figure in figures {
        assert!(
            (number(&figure["value"]) - number(&figure["published"])).abs() < 0.0051,
            "{figure}"
        );
        assert!(figure["ci95"].is_array());
    }
    assert_eq!(report["published"][0]["reasons"], json!([]));

    let pooled = &report["leaderboards"][2];
    let systems = pooled["systems"].as_array().unwrap();
    assert_eq!(column(systems, "system"), json!(["nebula", "supermemory", "naive-rag", "mem0"]));
    assert!(systems.iter().all(|it| it["usd"].is_null() && it["seconds"].is_null()));
    assert_eq!(pooled["pairs"].as_array().unwrap().len(), 6);
    assert!(report["notes"].to_string().contains("3 of nebula's saved scores"));
}

/// Each judged figure, without what says in which order it came.
fn judged(report: &Value) -> Vec<String> {
    let scores =
        report["scores"].as_array().unwrap().iter().filter(|it| !it["answer_model"].is_null());
    let fields =
        ["benchmark", "horizon", "system", "setting", "answer_model", "slice", "metric", "n"];
    let line = |score: &Value| {
        let figures = ["value", "unscored"].map(|it| format!("{:.9?}", score[it].as_f64()));
        format!("{:?} {figures:?}", fields.map(|field| score[field].to_string()))
    };
    let mut lines: Vec<_> =
        scores.filter(|it| it["n"] != 0 || it["unscored"] != 0).map(line).collect();
    lines.sort();
    lines
}

#[needs("shared")]
#[test]
fn export_then_import_keeps_every_score() {
    let refuses = |request: &memsweep_testkit::Request| {
        request.json["model"] == "second" && request.body.len().is_multiple_of(7)
    };
    let model = Server::start(move |request| {
        if refuses(request) { Reply::new(200, "{}") } else { stand_in::reply(request) }
    });
    let data = real_slice("['p/judge-a', 'p/judge-b', 'p/judge-c']");
    let data =
        data.replace(", 'sales_manager'", "").replace("'atlas'", "'atlas'\nlabel = 'worlds'");
    let systems =
        format!("attempts = 1\n{data}{BM25}\ntop_k = 3\nsettings = ['search', 'readback']");
    let project = Project::new();
    project.sweep("repeats = 2\nlimit = 6", &model.url, &systems);
    project.edit("s.toml", "'p/reader'", "'p/reader', 'p/second'");
    let original = project.run("run s.toml --format json").exits(3).json();

    project.write("all.jsonl", project.run("export s").exits(0).stdout);
    let imported =
        project.run("import all.jsonl --subset --sweep s.toml --name again --format json").exits(3);
    assert_eq!(judged(&imported.json()), judged(&original));
    assert_eq!(imported.json()["cost"]["calls"], 0);
    let compared = project.run("compare s again --format json").exits(0).json();
    assert_eq!(column(compared["rows"].as_array().unwrap(), "missing"), json!([0; 12].to_vec()));

    // The references' formats have no place for what is unscored.
    project.run("export s --format reference --out saved").exits(0);
    project.run("import saved --sweep s.toml --name saved").exits(3);
    let scores = |sweep| {
        let rows = project.export(sweep).into_iter().filter(|row| !row["score"].is_null());
        rows.map(|mut row| [row["missed_at"].take(), row][1].clone()).collect::<Vec<_>>()
    };
    assert_eq!(scores("saved"), scores("s"));
    let again = project.run("export s --format reference --out saved").exits(2);
    assert!(again.stderr.contains("exists already"));
}

#[test]
fn people_answer_a_sheet_however_they_save_it_and_a_judge_is_paid_once() {
    let model = stand_in::start();
    let project = Project::with_sweep(&model.url, &format!("{SAMPLE}\n{BM25}"));
    project.run("run s.toml --stages search").exits(0);
    let sheet = project.run("export s --format questions --size 5").exits(0).stdout;
    let mut sheet = csv::Reader::from_reader(sheet.trim_start_matches('\u{feff}').as_bytes());
    let rows: Vec<_> = sheet.records().map(Result::unwrap).collect();
    assert!(rows.len() == 5 && rows.iter().all(|row| row[5].starts_with("Session 1\nUser: ")));

    // The last is left blank.
    let answers = ["Lisbon; then Porto", "Unknown", "Zoë", "12", ""];
    let save = |top: &str, separator: &str, end: &str| {
        let row = |(row, answer): (&csv::StringRecord, &str)| {
            [&row[0], &row[1], &format!("\"{answer}\"")].join(separator) + end
        };
        let header = ["benchmark", "question_id", "answer"].join(separator);
        project.write(
            "ana.csv",
            format!("{top}{header}{end}") + &rows.iter().zip(answers).map(row).collect::<String>(),
        );
        project
            .run("import ana.csv --sweep s.toml --judge p/judge --name people --format json")
            .exits(3)
            .json()
    };
    let plain = save("", ",", "\n");
    let score = overall(&plain, "accuracy")[0];
    assert_eq!(
        (&score["system"], &score["n"], &score["unscored"]),
        (&"ana".into(), &4.into(), &1.into())
    );
    assert!(plain["notes"].to_string().contains("cover 5 of 24 questions"));
    let saved = save("\u{feff}Our answers;;\r\n;;\r\n", ";", "\r\n;;\r\n");
    assert_eq!((&saved["scores"], &saved["revision"]), (&plain["scores"], &1.into()));
    assert_eq!(asked(&model, "judge").len(), 4);
}

#[needs("shared")]
#[test]
fn a_failure_that_a_reference_scored_is_kept_flagged_and_never_judged_again() {
    // A verdict that passes a failed answer would be no verdict.
    let model = Server::start(|request| match request.json["model"].as_str() {
        Some("judge") => stand_in::chat(r#"{"answer": "no", "label": "WRONG"}"#),
        _ => stand_in::reply(request),
    });
    let (project, data) = (Project::new(), real_slice("'p/judge'"));
    // A smoke run keeps to one history, so that Memora saves one file.
    project.sweep("limit = 3\nsmoke = true", &model.url, &format!("{data}{BM25}"));
    project.run("run s.toml").exits(0);
    project.run("export s --format reference --out saved").exits(0);
    let file = |name: &str| {
        let files = walkdir::WalkDir::new(project.path("saved")).into_iter().map(Result::unwrap);
        files.map(|it| it.path().display().to_string()).find(|path| path.contains(name)).unwrap()
    };

    // As the reference saves a run on whole histories.
    let mut memora: Value = serde_json::from_str(&project.read(&file("eval_results_"))).unwrap();
    memora["metadata"] = json!({"model_name": "qwen/qwen3-32b"});
    memora["results"][0]["model_response"] = "ERROR: 400".into();
    let votes = &mut memora["results"][1]["evaluation_questions"][0]["evaluation_result"];
    votes["per_judge_results"]["p/judge"]["llm_answer"] = "unclear".into();
    project.write(&file("eval_results_"), memora.to_string());
    project.edit(&file("search_results"), "\"ok\"", "\"error\"");

    let import = "import saved/memora saved/subtlememory --subset --sweep s.toml --name i";
    let notes =
        project.run(&format!("{import} --format json")).exits(0).json()["notes"].to_string();
    for flag in
        ["full-context's saved scores", "empty, or an error", "guessed votes", "the search failed"]
    {
        assert!(notes.contains(flag), "{flag}: {notes}");
    }
    assert_eq!(project.export("i").iter().filter(|row| !row["flag"].is_null()).count(), 3);
    let again = project.run(&format!("{import} --judge p/judge-b --format json")).exits(3).json();
    assert_eq!(again["unscored"].as_array().unwrap()[..].len(), 1);
    assert_eq!(
        (&again["unscored"][0]["reason"], &again["unscored"][0]["count"]),
        (&"empty_reply".into(), &2.into())
    );
    let rejudged = project.run("rejudge i --judge p/judge-b --providers s.toml --format json");
    assert_eq!(rejudged.exits(3).json()["unscored"], again["unscored"]);
}

#[test]
fn a_row_that_fits_no_question_or_two_is_refused_and_nothing_is_stored() {
    let project = Project::new();
    project.run("run --name sample --store other").exits(0);
    let export = project.run("export sample --store other").exits(0).stdout;
    let row: Value = serde_json::from_str(export.lines().next().unwrap()).unwrap();
    let (id, world) = (row["question_id"].as_str().unwrap(), row["history"].as_str().unwrap());
    let copy = project.read(&format!("sample/simple_test_set/{world}.json"));
    project.write("sample/complex_test_set/benchmark_other.json", copy);
    for (rows, cause) in [
        ("nothing,,a".to_owned(), "a.csv:2: the data of atlas has no such question: `nothing`"),
        (format!("{id},,a"), "questions of atlas have the id"),
        (format!("{id},{world},a\n{id},{world},b"), "already, in a.csv:2"),
        (format!("{id},{world},"), "no row has an answer"),
    ] {
        project.write("a.csv", format!("question_id,history,answer\n{rows}"));
        let refused = project.run("import a.csv --benchmark atlas --path sample").exits(2).stderr;
        assert!(refused.contains(cause), "{refused}");
    }
    assert!(!project.path(".memsweep").exists());
}

#[test]
fn answers_keep_to_their_questions_and_their_system_or_are_refused() {
    let project = Project::new();
    let asked =
        [r#"{"question": "Pet?", "answer": "Rex"}"#, r#"{"question": "Town?", "answer": "Oslo"}"#];
    project.write("d/sessions.jsonl", r#"{"messages": [{"role": "user", "content": "Hi"}]}"#);
    project.write("d/questions.jsonl", asked.join("\n"));
    project.run("run --benchmark custom --path d --system bm25 --stages search --name s").exits(0);
    let sheet = project.run("export s --format questions").exits(0).stdout;
    let id = |question| sheet.lines().find(|it| it.contains(question)).unwrap().split(',').nth(1);
    let (pet, town) = (id("Pet?").unwrap(), id("Town?").unwrap());
    let import = |system: &str| {
        let rows = format!("{pet},Rex,ana,GPT,1\n{town},Oslo,{system},gpt,1");
        project.write("a.csv", format!("question_id,answer,system,answer_model,repeat\n{rows}"));
        project.run("import a.csv --benchmark custom --path d --judge builtin/rules --format json")
    };

    let report = import("Ana").exits(0).json();
    assert_eq!(column(overall(&report, "accuracy"), "value"), json!([100.0]));
    assert!(import("").exits(2).stderr.contains("a.csv:3: the row has no `system`"));
    project.write("d/questions.jsonl", [asked[1], asked[0]].join("\n"));
    assert!(import("ana").exits(2).stderr.contains("has no such question"));
}

#[needs("shared")]
#[test]
fn evermemos_results_give_the_accuracy_of_their_verdicts() {
    let (project, data) = (Project::new(), shared().join("datasets"));
    let runs = ["4.1-mini-cot", "4.1-mini-memos", "4o-mini-cot", "4o-mini-memos"]
        .map(|run| format!("{}/locomo-audit/full-context_gpt-{run}.json", data.display()));
    let import =
        format!("import {} --benchmark locomo --path {}/locomo", runs.join(" "), data.display());
    let report = project.run(&format!("{import} --format json")).exits(0).json();
    assert_eq!(column(overall(&report, "accuracy"), "n"), json!([1540; 4].to_vec()));
    for (score, run) in overall(&report, "accuracy").into_iter().zip(runs) {
        let stated = number(&project.read(&run).parse::<Value>().unwrap()["correct"]);
        assert!((number(&score["value"]) - stated / 15.4).abs() < 1e-9, "{score}");
    }
}

#[needs("shared")]
#[test]
fn longmemevals_real_records_load_and_its_hypotheses_import() {
    let (project, data) = (Project::new(), shared().join("datasets/longmemeval-excerpt"));
    for (file, questions) in [("first_release_s_5", 5), ("cleaned_s_1", 1), ("oracle_1", 1)] {
        let data = format!("--benchmark longmemeval --path {}/{file}.json", data.display());
        project.run(&format!("run {data} --system bm25 --name {file}")).exits(0);
        let row = |it: &Value| {
            let label = json!({"model": "m", "label": true});
            json!({"question_id": it["question_id"], "hypothesis": "So", "autoeval_label": label})
                .to_string()
        };
        project
            .write("a.jsonl", project.export(file).iter().map(row).collect::<Vec<_>>().join("\n"));
        project.run(&format!("import a.jsonl {data} --name i")).exits(0);
        assert_eq!(column(&project.export("i"), "score"), json!(vec![1.0; questions]));
    }
}

/// Imports rows about two questions, of which the first is asked twice.
fn import_rows(rows: &Value) -> (Project, Ran) {
    let project = Project::new();
    let (pet, town) =
        (r#"{"question": "Pet?", "answer": "Rex"}"#, r#"{"question": "Town?", "answer": "Oslo"}"#);
    project.write("d/sessions.jsonl", r#"{"messages": [{"role": "user", "content": "Hi"}]}"#);
    project.write("d/questions.jsonl", [pet, town, pet].join("\n"));
    project.write("results_a.json", format!("{rows:#}"));
    let ran = project.run("import results_a.json --benchmark custom --path d --name s");
    (project, ran)
}

#[test]
fn zeps_rows_find_their_questions_by_their_text() {
    let row = |question, answer, gold| json!({"question": question, "answer": answer, "golden_answer": gold, "grade": answer == gold});
    let rows =
        [row("town ?", "Oslo", "Oslo"), row("Pet?", "Tom", "Rex"), row("Pet?", "Rex", "Rex")];
    let (project, ran) = import_rows(&json!({"experiment_user_0": rows}));
    ran.exits(0);
    let rows = project.export("s");
    assert_eq!(column(&rows, "answer"), json!(["Tom", "Oslo", "Rex"]));
    assert_eq!(column(&rows, "score"), json!([0.0, 1.0, 1.0]));
}

#[test]
fn no_score_comes_of_the_gold_column_another_question_or_a_blank() {
    for (row, cause) in [
        (json!({"qid": 1, "answer": "Rex", "gpt": "Tom"}), "every `answer` is the gold answer"),
        (
            json!({"qid": 1, "question": "Town?", "answer": "Oslo"}),
            r#"asks "Town?", but `1` is "Pet?""#,
        ),
        (json!({"qid": 1, "answer": "rex", "my_pred": 7}), "`my_pred` is not read"),
        (json!({"qid": 1, "answer": "Tom", "response": "NO"}), "both `answer` and `response` may"),
        (json!({"question": "Age?", "answer": "7"}), "has no such question: `Age?`"),
    ] {
        let refused = import_rows(&json!([row])).1.exits(2).stderr;
        assert!(refused.contains(cause), "{refused}");
    }
    let row = |id, answer, score| json!({"question_id": id, "answer": answer, "score": score});
    let (project, ran) =
        import_rows(&json!([row(1, " ", 1), row(2, "", 0), row(3, "<think>Rex?", 1)]));
    ran.exits(3);
    assert_eq!(column(&project.export("s"), "score"), json!([null, 0.0, null]));
}
