//! The JSON under `/api/v1`, and who is given it.

use reqwest::Method;
use serde_json::Value;

use crate::browser::{client, serve};
use crate::project::Project;

fn sample() -> Project {
    let project = Project::new();
    project.run("run --name a/b").exits(0);
    project
}

#[test]
fn it_only_reads_and_only_for_whoever_has_the_token_and_one_of_its_names() {
    let project = sample();
    let (_ui, address) = serve(&project, "ui --allow-host lab.example");
    let (origin, token) = address.split_once("/?token=").unwrap();
    assert!(origin.starts_with("http://127.0.0.1:"));
    let ask = |method, path: &str, host: &str, token: &str| {
        let request = client().request(method, format!("{origin}{path}"));
        let reply = request.header("host", host).bearer_auth(token).send().unwrap();
        assert_eq!(reply.headers()["cache-control"], "no-store");
        (reply.status().as_u16(), reply.text().unwrap().contains("a/b"))
    };
    for (host, token, expected) in [
        ("localhost:1", token, (200, true)),
        ("[::1]", token, (200, true)),
        ("LAB.example:443", token, (200, true)),
        ("localhost.other.example", token, (403, false)),
        ("localhost", "wrong", (401, false)),
        ("localhost", &token[1..], (401, false)),
    ] {
        assert_eq!(ask(Method::GET, "/api/v1/sweeps", host, token), expected, "{host} {token}");
    }
    assert_eq!(ask(Method::GET, "/", "localhost", "wrong"), (401, false));
    assert_eq!(ask(Method::DELETE, "/api/v1/sweeps/a%2Fb", "localhost", token), (405, false));
}

#[test]
fn a_token_that_is_given_is_not_printed() {
    let project = sample();
    project.write(".env", "MEMSWEEP_TOKEN=a-secret");
    let (_ui, address) = serve(&project, "ui");
    assert!(!project.read("log").contains("a-secret"));
    assert_eq!(client().get(address).bearer_auth("a-secret").send().unwrap().status(), 200);
}

#[test]
fn lists_are_paged_and_a_bad_request_is_told_its_fault() {
    let project = sample();
    let (_ui, address) = serve(&project, "ui");
    let (origin, token) = address.split_once("/?token=").unwrap();
    let get = |path: &str| {
        let reply =
            client().get(format!("{origin}/api/v1/{path}")).bearer_auth(token).send().unwrap();
        let total = reply.headers().get("x-total-count").map(|it| it.to_str().unwrap().to_owned());
        (
            reply.status().as_u16(),
            total,
            serde_json::from_str::<Value>(&reply.text().unwrap()).unwrap(),
        )
    };
    assert_eq!(get("sweeps/a%2Fb@1/overview").2["report"], project.report("a/b"));

    let (_, total, all) = get("sweeps/a%2Fb/questions");
    assert_eq!(total.unwrap(), "24");
    let page = |offset| get(&format!("sweeps/a%2Fb/questions?offset={offset}&limit=10")).2;
    let pages = [0, 10, 20, 30].map(|offset| page(offset).as_array().unwrap().clone());
    assert_eq!(pages.each_ref().map(Vec::len), [10, 10, 4, 0]);
    assert_eq!(Value::from(pages.concat()), all);

    let row = get("compare?a=a/b:no-context&b=a/b:bm25&limit=1").2["rows"][0].take();
    assert!(
        row["flipped"].as_array().unwrap().len() == 1 && row["flipped_total"].as_u64() > Some(1)
    );

    for (path, status, cause) in [
        ("sweeps/other/overview", 404, "other"),
        ("sweeps/a%2Fb/histories/3/sessions", 404, "no such history"),
        ("sweeps/a%2Fb/histories/0/questions/8", 404, "no such question"),
        ("sweeps/a%2Fb/histories/x/sessions", 400, "`x`"),
        ("sweeps?limit=10001", 400, "at most 10000"),
        ("sweeps?offset=-1", 400, "offset"),
        ("compare?a=a/b", 400, "`b`"),
        ("sweep", 404, "no such"),
    ] {
        let (given, _, body) = get(path);
        assert!(
            given == status && body["error"].as_str().unwrap().contains(cause),
            "{path}: {given} {body}"
        );
    }
}
