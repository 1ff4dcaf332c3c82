//! The report's page, in a real browser, and users' text in every format.

use memsweep_testkit::needs;

use crate::browser::Browser;
use crate::project::{Project, SAMPLE, memora_weekly, number, overall};
use crate::stand_in;

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const DOWN: &str = "\u{e015}";

fn open(project: &Project) -> Browser {
    project.write("s.html", project.run("report s --format html").exits(0).stdout);
    Browser::open(&project.path("s.html"))
}

#[needs("chromedriver", "shared")]
#[test]
fn the_page_is_filtered_and_read_by_keyboard_with_no_error_and_no_request() {
    let personas =
        "personas = ['software_engineer', 'sales_manager']\njudges = ['p/judge-a', 'p/judge-b']";
    let memora = memora_weekly(personas);
    let server = stand_in::start();
    let prices = "[prices.'p/reader']\ninput = 1\noutput = 2";
    let project = Project::with_sweep(&server.url, &format!("{prices}\n{memora}"));
    project.run("run s.toml --system bm25,oracle,no-context --setting search,readback").exits(0);
    let browser = open(&project);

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
    assert_eq!(
        browser.texts("article > div > h3")[0],
        browser.texts(".questions button > span")[1]
    );
    let (question, answers) = (&browser.texts("article > div > h3")[0], browser.texts(".answer"));
    assert_eq!(answers.len(), 2);
    for answer in answers {
        assert!(rows.iter().any(|row| row["question"] == **question && row["answer"] == answer));
    }
    assert!(browser.texts(".check p")[0].contains("p/judge-a: {\"answer\""));
    browser.assert_quiet();
}

#[needs("chromedriver")]
#[test]
fn text_from_data_systems_and_models_stays_text() {
    const TEXT: &str = r"=1 </script><img src=x onerror=alert(1)><!-- \input{x} $&% | [a](b)";
    let server = memsweep_testkit::Server::start(|_| stand_in::chat(&format!("{TEXT}\u{1b}[2J")));
    let tables = format!(
        "{SAMPLE}\nlabel = '{TEXT}'\njudges = 'builtin/rules'\n[[systems]]\nname = 'bm25'\nlabel = '{TEXT}'"
    );
    let project = Project::new();
    project.sweep(&format!("note = '{TEXT}'"), &server.url, &tables);
    project.run("run s.toml").exits(0);

    for command in ["report s --full", "compare s s"] {
        let written =
            |format: &str| project.run(&format!("{command} --format {format}")).exits(0).stdout;
        assert!(written("text").contains(TEXT));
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
            sheet.contains(&format!(",'{TEXT},"))
                && !sheet.contains(",=")
                && !sheet.contains('\u{1b}')
        );
    }

    // Nor does the page need the copy of the data, which this takes away.
    project.run("clean --sweep s --yes").exits(0);
    let browser = open(&project);
    assert_eq!(browser.texts(".leaderboard tbody th"), [TEXT]);
    browser.press(&["/", &TAB.repeat(6), ENTER].concat());
    assert!(browser.texts(".answer")[0].starts_with(TEXT));
    browser.assert_quiet();
}
