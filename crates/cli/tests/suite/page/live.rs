//! `memsweep ui` and `run --ui`, in a browser.

use std::sync::atomic::Ordering;

use memsweep_testkit::{Server, needs};

use super::{ENTER, HOSTILE, phone};
use crate::browser::{Browser, serve};
use crate::project::{BM25, Project, SAMPLE};
use crate::stand_in;

const PRICES: &str = "[prices.p]\nrequest = 0.01";

#[needs("chromedriver")]
#[test]
fn a_running_sweep_is_watched_to_its_end_and_a_question_shows_all() {
    let (provider, hold) = stand_in::holding();
    let tables = format!("concurrency = 2\n{PRICES}\n{SAMPLE}\njudges = 'p/judge'\n{BM25}");
    let project = Project::with_sweep(&provider.url, &tables);
    let (mut run, beside) = serve(&project, "run s.toml --ui --budget-usd 5");
    let browser = Browser::open(&project, &beside);
    browser.wait_for(".stages", "search24 of 24");
    browser.wait_for(
        ".spending",
        "up to $0.02 more for calls of unknown size · no paid calls · its cap is $5.00",
    );
    browser.wait_for(".lanes tbody", "p/reader");
    browser.texts(".workers tbody tr");
    browser.wait_for(".leaderboard tbody", "24 unscored");

    // This one outlives the run.
    project.write("log", "");
    let (_ui, address) = serve(&project, "ui");
    browser.go(&address);
    browser.wait_for(".sweeps tbody", "running");
    assert_eq!(browser.evaluate("location.search"), "", "the token has left the address");
    browser.click(".sweeps a");
    browser.wait_for(".lanes tbody", "p/reader");
    hold.store(false, Ordering::Relaxed);
    assert!(run.wait().success());
    browser.wait_for("main", "Revision 1 · finished · $0.48 paid for 48 calls");

    browser.click(".questions a");
    let sent =
        stand_in::asked(&provider, "reader").iter().map(stand_in::prompt).collect::<Vec<_>>();
    assert!(sent.contains(&browser.texts(".side:first-child .prompt").join("\n")));
    let calls = browser.texts(".side:first-child .calls tbody th");
    assert_eq!(calls, ["answer: p/reader", "judge: p/judge"]);
    browser.click(".sessions a");
    browser.wait_for(".sessions", "1 to 6 of 6 sessions");
    browser.assert_quiet("http://127.0.0.1:");
}

#[needs("chromedriver")]
#[test]
fn two_revisions_are_compared_down_to_a_flipped_question_whose_text_stays_text() {
    let answer = format!("{HOSTILE}\nשלום, עולם!");
    let said = answer.clone();
    let provider = Server::start(move |request| match request.json["model"].as_str() {
        Some("reader") => stand_in::chat(&format!("{said} {}", request.body.len())),
        _ => stand_in::reply(request),
    });
    let tables = format!("{SAMPLE}\njudges = 'p/judge'\n{BM25}\nlabel = '{HOSTILE}'\ntop_k = 1");
    let project = Project::with_sweep(&provider.url, &tables);
    project.run("run s.toml").exits(0);
    project.edit("s.toml", "top_k = 1", "top_k = 3");
    project.run("run s.toml").exits(0);
    let flipped = project.run("compare s@1 s@2 --format json").json()["rows"][0]["flipped"].take();

    let (_ui, address) = serve(&project, "ui");
    let (origin, token) = address.split_once("?token=").unwrap();
    let browser = Browser::open(&project, &format!("{origin}#sweep=s"));
    browser.wait_for("h1", "A token is needed");
    browser.click("[name=token]");
    browser.press(&[token, ENTER].concat());
    assert_eq!(browser.texts(".leaderboard tbody th"), [HOSTILE]);
    browser.click("a[href*=base]");
    browser.wait_for("[role=status]", &format!("{} flipped", flipped.as_array().unwrap().len()));
    browser.click(".questions a");
    browser.wait_for("article > h3", flipped[0]["question"].as_str().unwrap());
    for (side, revision) in [("first", 1), ("last", 2)] {
        browser.wait_for(&format!(".side:{side}-child h3"), &format!("{HOSTILE} in s@{revision}"));
        browser.wait_for(&format!(".side:{side}-child .answer"), &answer);
    }
    let style = browser.evaluate("['whiteSpace', 'unicodeBidi'].map((it) => getComputedStyle(document.querySelector('.answer'))[it])");
    assert_eq!(style, serde_json::json!(["pre-wrap", "plaintext"]));
    assert_eq!(browser.evaluate("document.images.length"), 0);
    browser.emulate("setDeviceMetricsOverride", &phone());
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 390, "a long label fits");
    let markup = "(() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } })()";
    assert_eq!(browser.evaluate(markup), "TypeError", "the policy forbids markup");
}
