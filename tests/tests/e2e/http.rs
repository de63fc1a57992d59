//! Who is let in over TCP, and what they get.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use ibscope_tests::{Demo, Site, http, ibscope, run, target, wait_until};
use reqwest::Certificate;
use serde_json::{Value, json};

const TOKEN: &str = "correct horse battery";
/// python-jsonschema comes with the Ansible rig.
const VALIDATE: &str = "
import json, sys, jsonschema
for schema, answer in json.load(open(sys.argv[1])):
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.Draft202012Validator(schema).validate(answer)
";

fn url(site: &Site) -> String {
    site.status()["http"].as_str().unwrap().to_owned()
}

#[test]
fn it_is_off_unless_set_and_on_loopback_it_is_read_only_and_checks_the_host() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    assert_eq!(site.status()["http"], Value::Null);
    aggregator.stop();
    let _aggregator = site.serve(&["--http", "127.0.0.1:0"]);
    let url = url(&site);
    let status_as = |host| http::send(http::plain(), |client| client.get(&url).header("host", host)).unwrap().0;
    assert_eq!(["localhost:80", "[::1]", "rebound.example", "localhost.example"].map(status_as), [200, 200, 403, 403]);

    let ask = |line: &str| run(ibscope().args(line.split(' ')).args(["--url", &url]));
    assert_eq!(ask("links leaf1/1 --csv").success().lines().count(), 2);
    for line in [
        "forget leaf1",
        "port disable leaf2/1 --yes",
        "reset leaf1 --yes",
        "silence leaf1 --reason x",
        "notify test",
        "store verify",
    ] {
        let refused = ask(line);
        assert!(refused.code == Some(2) && refused.err.contains("HTTP is read-only"), "{line}: {refused:?}");
    }
    let status = |path: &str, query| http::get(&format!("{url}{path}"), query).unwrap().0;
    assert_eq!(status("/api/v1/store/backup", &[]), 403);
    assert_eq!(status("/api/v1/links", &[("selct", "leaf1")]), 400);
    assert_eq!(status("/api/v1/history", &[("since", "30d"), ("step", "1s")]), 400);

    let (mut stream, mut answer) = (TcpStream::connect(&url["http://".len()..]).unwrap(), [0; 12]);
    stream.write_all(format!("GET / HTTP/1.1\r\nHost: localhost\r\nX: {}", "x".repeat(100_000)).as_bytes()).unwrap();
    stream.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 431");

    assert_eq!(status("/healthz", &[]), 200);
    site.ibsim.console(&format!("Error \"{}\" 100", ibscope_tests::topology::host(2)));
    wait_until("the truth", || {
        http::get(&format!("{url}/healthz"), &[])
            .is_some_and(|(status, why)| status == 503 && why.contains("cannot reach"))
    });
    assert!(http::get(&url, &[]).unwrap().1.contains("not working in full"));
}

#[test]
fn any_other_address_needs_a_token_which_can_travel_over_tls_and_be_changed() {
    let site = Site::healthy();
    let write = |name: &str, text: &str| std::fs::write(site.ibsim.path(name), text).unwrap();
    write("token", "short\n");
    for (settings, cause) in
        [("", "needs a token or password"), ("http_token_file = 'token'", "at least 12 characters")]
    {
        write("open.toml", &format!("http = '192.0.2.1:7473'\n{settings}"));
        assert!(site.ask(&["config", "check", "open.toml"]).err.contains(cause));
        assert!(run(site.serve_command().args(["--config", "open.toml"])).err.contains(cause));
    }

    write("token", &format!("\u{feff}{TOKEN}\r\n"));
    site.ask(&["certs", "init", "--name", "localhost", "--dir", "web"]).success();
    let _aggregator = site.serve(&[
        "--http",
        "127.0.0.1:0",
        "--http-token-file",
        "token",
        "--http-cert-file",
        "web/node.crt",
        "--http-key-file",
        "web/node.key",
    ]);
    let url = url(&site).replace("127.0.0.1", "localhost");
    let status = |path: &str, password: Option<&str>| {
        let trusted = Certificate::from_pem_bundle(&std::fs::read(site.ibsim.path("web/ca.crt")).unwrap()).unwrap();
        let client = reqwest::Client::builder().tls_certs_only(trusted);
        http::send(client, |client| client.get(format!("{url}{path}")).basic_auth("anyone", password)).unwrap().0
    };
    for path in ["/", "/metrics", "/healthz", "/api/v1/status"] {
        assert_eq!(
            [None, Some(&TOKEN[1..]), Some(TOKEN)].map(|password| status(path, password)),
            [401, 401, 200],
            "{path}"
        );
    }
    let ask = |flags: &[&str]| site.ask(&[&["status", "--url", &url], flags].concat());
    ask(&["--tls-ca-file", "web/ca.crt", "--token-file", "token"]).success();
    assert!(ask(&["--tls-ca-file", "web/ca.crt"]).err.contains("give --token-file"));
    assert!(ask(&["--tls-ca-file", "certs/ca.crt", "--token-file", "token"]).err.contains("certificate"));
    assert!(ask(&[]).err.contains("install ca-certificates"));

    write("hook.toml", &format!("[[notify]]\nwebhook = '{url}'"));
    let post = |trusted: &str| {
        let mut test = ibscope();
        test.current_dir(site.ibsim.path("")).env("SSL_CERT_FILE", trusted).env("IBSCOPE_CONFIG", "hook.toml");
        run(test.args(["notify", "test", "--socket", "none"])).out
    };
    assert!(post("/dev/null").contains("install ca-certificates"));
    assert!(post("certs/ca.crt").contains("invalid peer certificate"));
    assert!(post("web/ca.crt").contains("the receiver answered 401"));

    write("token", "a new and better one");
    wait_until("the new token", || status("/", Some("a new and better one")) == 200);
    assert_eq!(status("/", Some(TOKEN)), 401);
}

#[test]
fn every_query_answers_as_the_openapi_document_says() {
    let demo = Demo::played();
    let get = |path: &str, query: &[(&str, &str)]| http::json(&format!("{}/api/v1{path}", demo.url), query);
    let (document, mut cases) = (get("/openapi.json", &[]), Vec::new());
    for (path, operations) in
        document["paths"].as_object().unwrap().iter().filter(|(_, all)| all["get"]["tags"][0] == "Queries")
    {
        let examples = [
            ("select", if path == "/outage" { "leaf02" } else { "leaf02/3" }),
            ("since", "1m"),
            ("from", "node001"),
            ("to", "node009"),
            ("job", "81234"),
        ];
        let takes = |(name, _): &(&str, &str)| {
            operations["get"]["parameters"].as_array().unwrap().iter().any(|one| one["name"] == *name)
        };
        let mut schema = operations["get"]["responses"]["200"]["content"]["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        cases.push(json!([schema, get(path, &examples.into_iter().filter(takes).collect::<Vec<_>>())]));
    }
    assert_eq!(cases.len(), 29);
    let is_valid = |cases: &[Value]| {
        let file = demo.folder.path().join("cases");
        std::fs::write(&file, json!(cases).to_string()).unwrap();
        run(Command::new("python3").env("PYTHONPATH", target().join("rigs/ansible")).args(["-c", VALIDATE]).arg(file))
    };
    is_valid(&cases).success();
    cases[0][1]["link"]["ends"][0]["guid"] = json!("leaf02");
    assert!(is_valid(&cases).err.contains("does not match"));
}
