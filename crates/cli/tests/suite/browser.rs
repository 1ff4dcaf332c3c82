//! Chromium, through WebDriver.

use std::path::Path;
use std::process::Command;

use memsweep_testkit::{Process, eventually, free_port};
use reqwest::blocking::Client;
use serde_json::{Value, json};

/// Without these Chromium calls home. Its sandbox does not start in a container.
const FLAGS: &str = "--headless --no-sandbox --disable-gpu --disable-quic --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --window-size=1280,900";
const NO_NETWORK: &str = "--host-resolver-rules=MAP * ~NOTFOUND";

/// For servers on loopback.
pub(crate) fn client() -> Client {
    #[allow(deprecated, reason = "as in the binary")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(None).tls_certs_only([]).build().unwrap()
}

pub(crate) struct Browser {
    client: Client,
    session: String,
    _driver: Process,
}

impl Browser {
    pub(crate) fn open(page: &Path) -> Self {
        let (port, log) = (free_port(), page.with_extension("log"));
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
        browser.post("/url", &json!({"url": format!("file://{}", page.display())}));
        browser
    }

    /// The text of each element that a selector finds, once there is one.
    pub(crate) fn texts(&self, selector: &str) -> Vec<String> {
        let script =
            "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)";
        eventually(selector, || {
            let found = self.post("/execute/sync", &json!({"script": script, "args": [selector]}));
            let found: Vec<String> = serde_json::from_value(found).unwrap();
            if found.is_empty() {
                assert_eq!(self.log("browser"), [""; 0]);
            }
            (!found.is_empty()).then_some(found)
        })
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

    /// The page has said nothing on the console, and asked for nothing but itself.
    pub(crate) fn assert_quiet(&self) {
        assert_eq!(self.log("browser"), [""; 0]);
        let events =
            self.log("performance").into_iter().map(|event| serde_json::from_str(&event).unwrap());
        let url =
            |event: Value| Some(event["message"]["params"]["request"]["url"].as_str()?.to_owned());
        let asked: Vec<_> =
            events.filter_map(url).filter(|url| !url.starts_with("data:")).collect();
        assert!(asked.len() == 1 && asked[0].starts_with("file://"), "{asked:?}");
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
