//! Headless Chromium, through WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Process, http, target, wait_for, wait_until};

/// All its processes end with the first, and it can write only to memory.
const IN_ITS_ROOT: &str = r#"mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount -t tmpfs tmp "$0/tmp" &&
    exec chroot "$0" env HOME=/tmp chromedriver --port="$1""#;
const FLAGS: [&str; 10] = [
    "--headless",
    // It is root in its namespace.
    "--no-sandbox",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--window-size=1300,900",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    session: String,
    _driver: Process,
}

fn post(url: &str, body: &Value) -> Result<Value, String> {
    let (status, text) =
        http::send(http::plain(), |client| client.post(url).body(body.to_string())).ok_or("no answer")?;
    if status == 200 { Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take()) } else { Err(text) }
}

impl Browser {
    pub fn start() -> Self {
        let (root, address) = (target().join("rigs/browser"), http::free_address());
        assert!(root.exists(), "{} is missing: run the tests with tests/run", root.display());
        let mut command = Command::new("/usr/bin/unshare");
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-c", IN_ITS_ROOT]);
        let driver = Process::start(command.arg(root).arg(address.rsplit(':').next().unwrap()));
        wait_until("chromedriver", || http::get(&format!("http://{address}/status"), &[]).is_some());
        let wanted = json!({"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session =
            post(&format!("http://{address}/session"), &json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        Self {
            session: format!("http://{address}/session/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    fn order(&self, path: &str, body: &Value) -> Result<Value, String> {
        post(&format!("{}/{path}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.order("url", &json!({"url": url})).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.order("execute/sync", &json!({"script": format!("return {expression}"), "args": []})).unwrap()
    }

    pub fn text(&self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?})?.textContent ?? ''")).as_str().unwrap().to_owned()
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll({selector:?}).length")).as_u64().unwrap()
    }

    /// The page may refresh itself between finding an element and using it.
    #[track_caller]
    fn act(&self, path: &str, action: &str, body: &Value) {
        wait_for(path, || {
            let found = self.order("element", &json!({"using": "xpath", "value": path})).ok()?;
            self.order(&format!("element/{}/{action}", found.as_object()?.values().next()?.as_str()?), body).ok()
        });
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act(xpath, "click", &json!({}));
    }

    /// And presses Enter.
    pub fn enter(&self, xpath: &str, text: &str) {
        self.act(xpath, "value", &json!({"text": format!("{text}\u{e007}")}));
    }

    /// What has gone to its console since the last call.
    pub fn complaints(&self) -> Value {
        self.order("se/log", &json!({"type": "browser"})).unwrap()
    }
}
