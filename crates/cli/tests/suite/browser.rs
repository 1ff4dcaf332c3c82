//! Chromium, through WebDriver.

use std::process::Command;

use memsweep_testkit::{Process, eventually, free_port};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::project::Project;

/// Without these Chromium calls home. Its sandbox does not start in a container.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --window-size=1280,900";
const NO_NETWORK: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

/// For servers on loopback.
pub(crate) fn client() -> Client {
    #[allow(deprecated, reason = "as in the binary")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(None).tls_certs_only([]).build().unwrap()
}

/// Starts a command that serves the page, and gives the address that it prints.
pub(crate) fn serve(project: &Project, args: &str) -> (Process, String) {
    let server = project.start(args);
    let address = || {
        let log = project.read("log");
        Some(log[log.find("http://")?..].split_once('\n')?.0.to_owned())
    };
    (server, eventually("the page's address", address))
}

pub(crate) struct Browser {
    client: Client,
    session: String,
    _driver: Process,
}

impl Browser {
    pub(crate) fn open(project: &Project, address: &str) -> Self {
        let (port, log) = (free_port(), project.path("browser.log"));
        let driver =
            Process::start(Command::new("chromedriver").arg(format!("--port={port}")), &log);
        let driver = driver.expect("chromedriver");
        let client = client();
        let session = format!("http://127.0.0.1:{port}/session");
        eventually("chromedriver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());

        let mut browser = Self { client, session, _driver: driver };
        let flags: Vec<_> = FLAGS.split(' ').chain([NO_NETWORK]).collect();
        let wishes = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        });
        let started = browser.post("", &json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session = format!("{}/{}", browser.session, started["sessionId"].as_str().unwrap());
        browser.go(address);
        browser
    }

    pub(crate) fn go(&self, address: &str) {
        self.post("/url", &json!({"url": address}));
    }

    /// `back`, `forward` or `refresh`.
    pub(crate) fn navigate(&self, button: &str) {
        self.post(&format!("/{button}"), &json!({}));
    }

    /// The value of an expression.
    pub(crate) fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// A property of each element that a selector finds, once there is one.
    pub(crate) fn properties(&self, selector: &str, property: &str) -> Vec<String> {
        let all =
            format!("[...document.querySelectorAll({selector:?})].map((it) => it.{property})");
        eventually(selector, || {
            let found: Vec<String> = serde_json::from_value(self.evaluate(&all)).unwrap();
            if found.is_empty() {
                let is_ours = |line: &&String| !line.contains("status of 401");
                assert_eq!(self.log("browser").iter().find(is_ours), None);
            }
            (!found.is_empty()).then_some(found)
        })
    }

    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        self.properties(selector, "textContent")
    }

    /// Waits until the first of them has this in its text.
    pub(crate) fn wait_for(&self, selector: &str, text: &str) {
        eventually(text, || self.texts(selector)[0].contains(text).then_some(()));
    }

    /// Clicks the first of them with the mouse, which fails if something covers it.
    pub(crate) fn click(&self, selector: &str) {
        self.texts(selector);
        let found = self.post("/element", &json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.evaluate(&format!(
            "document.querySelector({selector:?}).scrollIntoView({{block: 'center'}})"
        ));
        self.post(&format!("/element/{id}/click"), &json!({}));
    }

    /// One of the `Emulation` commands of Chromium's own protocol.
    pub(crate) fn emulate(&self, command: &str, params: &Value) {
        self.post(
            "/goog/cdp/execute",
            &json!({"cmd": format!("Emulation.{command}"), "params": params}),
        );
    }

    /// Presses keys, wherever the focus is.
    pub(crate) fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post(
            "/actions",
            &json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    /// The page has said nothing on the console, and asked for nothing that does not begin so.
    pub(crate) fn assert_quiet(&self, own: &str) {
        assert_eq!(self.log("browser"), [""; 0]);
        let events =
            self.log("performance").into_iter().map(|event| serde_json::from_str(&event).unwrap());
        let url =
            |event: Value| Some(event["message"]["params"]["request"]["url"].as_str()?.to_owned());
        let asked: Vec<_> =
            events.filter_map(url).filter(|url| !url.starts_with("data:")).collect();
        assert!(!asked.is_empty() && asked.iter().all(|url| url.starts_with(own)), "{asked:?}");
    }

    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.post("/se/log", &json!({"type": kind}));
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["message"].as_str().unwrap().into())
            .collect()
    }

    fn post(&self, path: &str, body: &Value) -> Value {
        let request = self.client.post(format!("{}{path}", self.session));
        let reply = request.body(body.to_string()).send().unwrap();
        let (status, text) = (reply.status(), reply.text().unwrap());
        assert!(status.is_success(), "{text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
    }
}
