//! Chromium through WebDriver, and Firefox through Marionette, which has the same commands.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::{Process, http, target, wait_for, wait_until};

/// All its processes end with the first, and it can write only to memory.
const IN_ITS_ROOT: &str = r#"mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount -t tmpfs tmp "$0/tmp" &&
    printf %s "$PREFERENCES" >"$0/tmp/user.js" && exec chroot "$0" env HOME=/tmp "$@""#;
const CHROMIUM_FLAGS: [&str; 10] = [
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

enum Connection {
    /// The session's URL.
    WebDriver(String),
    Marionette(RefCell<BufReader<TcpStream>>),
}

pub struct Driver {
    connection: Connection,
    _process: Process,
}

fn in_its_root() -> Command {
    let root = target().join("rigs/browser");
    assert!(root.exists(), "{} is missing: run the tests with tests/run", root.display());
    let mut command = Command::new("/usr/bin/unshare");
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    command.args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-c", IN_ITS_ROOT]).arg(root);
    command
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap()
}

fn post(url: &str, body: &Value) -> Result<Value, String> {
    let (status, text) =
        http::send(http::plain(), |client| client.post(url).body(body.to_string())).ok_or("no answer")?;
    if status == 200 { Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take()) } else { Err(text) }
}

/// A length, a colon and JSON.
fn read_packet(stream: &mut BufReader<TcpStream>) -> Option<Value> {
    let mut length = Vec::new();
    stream.read_until(b':', &mut length).ok()?;
    let length = str::from_utf8(&length).ok()?.trim_end_matches(':').parse().ok()?;
    serde_json::from_reader(stream.take(length)).ok()
}

impl Driver {
    pub fn chromium() -> Self {
        let address = http::free_address();
        let process = Process::start(in_its_root().args(["chromedriver", &format!("--port={}", port_of(&address))]));
        wait_until("chromedriver", || http::get(&format!("http://{address}/status"), &[]).is_some());
        let wanted = json!({"goog:chromeOptions": {"args": CHROMIUM_FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session =
            post(&format!("http://{address}/session"), &json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        let url = format!("http://{address}/session/{}", session["sessionId"].as_str().unwrap());
        Self { connection: Connection::WebDriver(url), _process: process }
    }

    pub fn firefox() -> Self {
        let address = http::free_address();
        // It looks up no name, so it can reach only the addresses that a test gives it.
        let preferences = [
            ("marionette.port", port_of(&address)),
            ("network.dns.disabled", "true"),
            ("network.trr.mode", "5"),
            ("network.connectivity-service.enabled", "false"),
        ];
        let preferences = preferences.map(|(name, value)| format!("user_pref({name:?}, {value});\n")).concat();
        let flags = ["--headless", "--marionette", "--profile", "/tmp", "--width", "1300", "--height", "900"];
        let process = Process::start(in_its_root().env("PREFERENCES", preferences).arg("firefox-esr").args(flags));
        let stream = wait_for("Firefox", || {
            let mut stream = BufReader::new(TcpStream::connect(&address).ok()?);
            read_packet(&mut stream).map(|_greeting| stream)
        });
        let driver = Self { connection: Connection::Marionette(stream.into()), _process: process };
        driver.order("", "NewSession", &json!({})).unwrap();
        driver
    }

    /// A command has a `path` in WebDriver, and a `name` in Marionette.
    pub fn order(&self, path: &str, name: &str, body: &Value) -> Result<Value, String> {
        let mut stream = match &self.connection {
            Connection::WebDriver(session) => return post(&format!("{session}/{path}"), body),
            Connection::Marionette(stream) => stream.borrow_mut(),
        };
        let command = json!([0, 1, format!("WebDriver:{name}"), body]).to_string();
        stream.get_mut().write_all(format!("{}:{command}", command.len()).as_bytes()).unwrap();
        let mut answer = read_packet(&mut stream).expect("Firefox answers");
        if answer[2].is_null() {
            Ok(answer[3].get_mut("value").map(Value::take).unwrap_or_default())
        } else {
            Err(answer[2].to_string())
        }
    }
}
