//! The page as one file, and users' text in every format.

use memsweep_testkit::{Reply, Request, Server, eventually, needs};
use serde_json::json;

use super::{DOWN, ENTER, HOSTILE, TAB, phone};
use crate::browser::Browser;
use crate::project::{BM25, Project, SAMPLE, memora_weekly, number, overall};
use crate::stand_in;

const PRICES: &str = "[prices.'p/reader']\ninput = 1\noutput = 2";

fn address(project: &Project) -> String {
    format!("file://{}", project.path("s.html").display())
}

fn open(project: &Project, sweep: &str) -> Browser {
    project.write("s.html", project.run(&format!("report {sweep} --format html")).exits(0).stdout);
    Browser::open(project, &address(project))
}

/// Two personas of Memora, with three systems in both settings.
fn memora() -> Project {
    let personas =
        "personas = ['software_engineer', 'sales_manager']\njudges = ['p/judge-a', 'p/judge-b']";
    let server = stand_in::start();
    let project =
        Project::with_sweep(&server.url, &format!("{PRICES}\n{}", memora_weekly(personas)));
    project.run("run s.toml --system bm25,oracle,no-context --setting search,readback").exits(0);
    project
}

fn found(browser: &Browser) -> String {
    browser.texts("[role=status]")[0].split(' ').next().unwrap().to_owned()
}

#[needs("chromedriver", "shared")]
#[test]
fn the_page_is_filtered_and_read_by_keyboard_with_no_error_and_no_request() {
    let project = memora();
    let browser = open(&project, "s");

    let sections = [
        "Leaderboard",
        "Score against cost",
        "Score against latency",
        "Score against context",
        "Presence accuracy against forgetting accuracy",
        "Slices",
        "Where questions are lost",
        "Beside the published figures",
        "Cost by stage",
        "Agreement on verdicts",
        "Questions",
        "Notes",
    ];
    assert_eq!(browser.texts("h2"), sections);
    let report = project.report("s");
    let searched =
        overall(&report, "fama").into_iter().filter(|score| score["setting"] == "search");
    let mut scores: Vec<_> = searched.map(|score| number(&score["value"])).collect();
    scores.sort_by(|a, b| b.total_cmp(a));
    for (shown, score) in browser.texts(".leaderboard strong").iter().zip(scores) {
        assert!((shown.parse::<f64>().unwrap() - score).abs() < 0.051);
    }

    let rows = project.export("s");
    let has_word = |row: &&serde_json::Value| {
        format!("{} {}", row["question"], row["question_id"]).to_lowercase().contains("food")
    };
    let found = rows.iter().filter(has_word).filter(|row| row["system"] == "oracle").count();
    assert!((2..30).contains(&found));
    browser.press("/FOOD");
    assert_eq!(browser.texts("[role=status]"), [format!("{found} of 30 questions")]);
    browser.press(&[DOWN, DOWN, ENTER].concat());
    let (question, answers) = (&browser.texts("article > h3")[0], browser.texts(".answer"));
    assert_eq!(*question, browser.texts(".questions a > span")[1]);
    assert_eq!(answers.len(), 2);
    for answer in answers {
        assert!(rows.iter().any(|row| row["question"] == **question && row["answer"] == answer));
    }
    assert!(browser.texts(".check .hit")[0].contains("p/judge-a{\"answer\""));
    browser.assert_quiet(&address(&project));
}

#[needs("chromedriver", "shared")]
#[test]
fn each_figure_leads_to_its_questions_on_a_phone_in_the_dark() {
    let project = memora();
    let browser = open(&project, "s");
    browser.emulate("setDeviceMetricsOverride", &phone());
    let background =
        || browser.evaluate("getComputedStyle(document.documentElement).backgroundColor");
    let light = background();
    browser.emulate(
        "setEmulatedMedia",
        &json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]}),
    );
    assert_eq!(background(), "rgb(18, 21, 26)");

    for step in 1..=5 {
        let figure = format!(".falls tbody td:nth-child({}) a", 5 + step);
        browser.click(&figure);
        assert_eq!(found(&browser), browser.texts(&figure)[0], "step {step}");
    }
    browser.click(".heat tbody tr:nth-child(2) td:nth-child(3) a");
    assert_eq!(found(&browser), browser.texts(".heat tbody tr:nth-child(2) th small")[0]);
    assert_eq!(browser.properties("[name=a]", "value")[0], browser.texts(".heat thead th")[2]);
    browser.click("#score-against-context [data-system=oracle] circle");
    assert_eq!(
        (found(&browser), browser.properties("[name=a]", "value")),
        ("30".into(), vec!["oracle".into()])
    );
    assert_eq!(browser.evaluate("document.activeElement.id"), "questions");

    browser.click(".questions a");
    browser.texts(".answer");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 390);

    let shade = || browser.properties(".shade", "style.background").remove(0);
    assert!(shade().contains("--blue"));
    browser.click("option[value=outdated_retrieved]");
    assert!(shade().contains("--red"));
    assert!(browser.texts("[name=metric] :checked")[0].ends_with("(lower is better)"));
    browser.click(".heat tbody td a");
    let counted = browser.texts(".heat tbody th small").remove(0);
    eventually("that metric's questions", || (found(&browser) == counted).then_some(()));
    assert!(browser.texts("#questions")[0].contains("Scores are of outdated retrieved"));
    browser.click("#theme");
    assert_eq!(background(), light);
    browser.assert_quiet(&address(&project));
}

#[needs("chromedriver")]
#[test]
fn the_address_holds_the_whole_view_through_a_reload_a_link_and_back() {
    let project = Project::new();
    let sweep =
        format!("[answer]\nmodels = ['builtin/extractive']\n{SAMPLE}\njudges = 'builtin/rules'");
    project
        .write("s.toml", format!("{sweep}\n{SAMPLE}\nlabel = 'again'\njudges = 'builtin/rules'"));
    project.run("run s.toml --system bm25,no-context,oracle").exits(0);
    let browser = open(&project, "s");
    let seen =
        |browser: &Browser| (browser.properties("select, input", "value"), browser.texts("main"));

    let first = seen(&browser);
    browser.click("[name=board] option:last-child");
    let second = seen(&browser);
    assert_ne!(first.0, second.0);
    browser.click("[name=b] [value=oracle]");
    browser.click("[name=outcome] [value=missed]");
    browser.click("[type=search]");
    browser.press(&["wh", DOWN, ENTER].concat());
    browser.texts(".answer");
    let last = seen(&browser);

    browser.navigate("refresh");
    browser.texts(".answer");
    assert_eq!(seen(&browser), last);
    let other = Browser::open(&project, browser.evaluate("location.href").as_str().unwrap());
    other.texts(".answer");
    assert_eq!(seen(&other), last);
    for (steps, expected) in [(3, second), (1, first)] {
        (0..steps).for_each(|_| browser.navigate("back"));
        assert_eq!(seen(&browser), expected);
    }
}

#[needs("chromedriver")]
#[test]
fn a_partial_run_and_an_import_do_not_mislead() {
    // Some questions, and only where the reader is shown its history.
    let refuses = |request: &Request| {
        let prompt = stand_in::prompt(request);
        prompt.contains("User:") && prompt.len().is_multiple_of(3)
    };
    let server =
        Server::start(
            move |it| if refuses(it) { Reply::new(200, "{}") } else { stand_in::reply(it) },
        );
    let tables = format!("attempts = 1\n{PRICES}\n{SAMPLE}\njudges = 'builtin/rules'\n{BM25}");
    let project = Project::with_sweep(&server.url, &tables);
    let report =
        project.run("run s.toml --system full-context,no-context --format json").exits(3).json();
    let unscored = &report["unscored"][0]["count"];

    let browser = open(&project, "s");
    let costs = browser.texts(".leaderboard td:nth-child(8)");
    assert_eq!(costs.iter().filter(|it| it.ends_with("partial")).count(), 1, "{costs:?}");
    assert!(costs.contains(&"$0.00012".to_owned()), "100 tokens in and 10 out: {costs:?}");
    browser.click(".alert a");
    browser.click("#unscored a");
    assert_eq!(found(&browser), unscored.to_string());

    project.write("rows.jsonl", project.run("export s").exits(0).stdout);
    project.run("import rows.jsonl --path sample --name saved").exits(3);
    let browser = open(&project, "saved");
    browser.click(".questions a");
    browser.wait_for(".side", "Retrieval was not recorded.");
}

#[needs("chromedriver", "shared")]
#[test]
fn a_sweep_of_readback_alone_has_scores_and_questions() {
    let server = stand_in::start();
    let memora = memora_weekly("personas = ['sales_manager']\njudges = 'p/judge'");
    let project = Project::with_sweep(&server.url, &memora);
    project.run("run s.toml --system bm25 --setting readback").exits(0);
    let browser = open(&project, "s");
    assert_eq!(browser.texts(".leaderboard thead th")[2], "fama");
    assert_eq!(browser.texts(".leaderboard tbody th"), ["bm25 (readback)"]);
    browser.click(".questions a");
    browser.texts(".answer");
    browser.assert_quiet(&address(&project));
}

#[needs("chromedriver")]
#[test]
fn text_from_data_systems_and_models_stays_text() {
    let server = Server::start(|_| stand_in::chat(&format!("{HOSTILE}\u{1b}[2J")));
    let tables = format!(
        "{SAMPLE}\nlabel = '{HOSTILE}'\njudges = 'builtin/rules'\n[[systems]]\nname = 'bm25'\nlabel = '{HOSTILE}'"
    );
    let project = Project::new();
    project.sweep(&format!("note = '{HOSTILE}'"), &server.url, &tables);
    project.run("run s.toml").exits(0);

    for command in ["report s --full", "compare s s"] {
        let written =
            |format: &str| project.run(&format!("{command} --format {format}")).exits(0).stdout;
        assert!(written("text").contains(HOSTILE));
        assert!(
            written("md")
                .contains(r"&lt;img src=x onerror=alert(1)\>&lt;!-- \\input{x} \$\&% \| \[a\](b)")
        );
        assert!(!written("md").contains('<'));
        assert!(written("latex").contains(r"\textbackslash{}input\{x\} \$\&\% \textbar{}"));
        assert!(!written("latex").contains(r"\input"));
    }
    for command in ["report s --format csv", "export s --format verdicts"] {
        let sheet = project.run(command).exits(0).stdout;
        assert!(
            sheet.contains(&format!(",'{HOSTILE},"))
                && !sheet.contains(",=")
                && !sheet.contains('\u{1b}')
        );
    }

    // Nor does the page need the copy of the data, which this takes away.
    project.run("clean --sweep s --yes").exits(0);
    let browser = open(&project, "s");
    assert_eq!(browser.texts(".leaderboard tbody th"), [HOSTILE]);
    browser.press(&["/", &TAB.repeat(6), ENTER].concat());
    assert!(browser.texts(".answer")[0].starts_with(HOSTILE));
    browser.assert_quiet(&address(&project));
}
