//! Mail to a real SMTP server, syslog to a real rsyslogd, and the messages for Slack and Teams.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use ibscope_tests::topology::LEAF_1;
use ibscope_tests::{Process, Site, http, ibscope, rig, run, target, wait_for, wait_until};

use crate::notifications::{receive, serve_with};

/// Prints the subject and the text of each mail, as a mail program would show them.
const READ_MAIL: &str = "import email, email.policy, glob, sys
for path in sorted(glob.glob(sys.argv[1] + '/new/*')):
    mail = email.message_from_file(open(path), policy=email.policy.strict)
    print(mail['X-RcptTo'], mail['Subject'], mail.get_content(), sep='\\n')";

const MAILBOX: &str = "import aiosmtpd.handlers
class Mailbox(aiosmtpd.handlers.Mailbox):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith('gone@'):
            return f'550 <{address}> is unknown'
        envelope.rcpt_tos.append(address)
        return '250 OK'";

/// It refuses the address `gone@`.
fn mail_server(folder: &Path, address: &str, options: &[&str]) -> Process {
    std::fs::write(folder.join("refusing.py"), MAILBOX).unwrap();
    let mut command = Command::new("python3");
    command
        .env("PYTHONPATH", target().join("rigs/mail"))
        .current_dir(folder)
        .args(["-m", "aiosmtpd", "-n", "-d", "-l", address]);
    let server = Process::start(command.args(options).args(["-c", "refusing.Mailbox", "mail"]));
    server.wait_for_log("Server is listening");
    server
}

#[test]
fn a_mail_has_all_that_it_takes_to_act_and_its_resolution_says_how_long_it_lasted() {
    let (site, address) = (Site::healthy(), http::free_address());
    let _server = mail_server(&site.ibsim.path(""), &address, &[]);
    std::fs::write(
        site.ibsim.path("plan.csv"),
        "from,from port,from rack,to,to port,cable label\nleaf1,4,A7,node4,1,C-0042\n",
    )
    .unwrap();
    let settings = format!(
        "fabric = 'prod-ïb'\nweb_url = 'https://head.example.org/ib/'\nplan = 'plan.csv'\n[[notify]]\nmail = 'a@example.org, gone@example.org, b@example.org'\nsmtp = '{address}'\nproblems = ['link_down']"
    );
    let _aggregator = serve_with(&site, &settings);
    let mail_with = |text: &str| {
        wait_for("the mail", || {
            Some(run(Command::new("python3").args(["-c", READ_MAIL]).arg(site.ibsim.path("mail"))).success())
                .filter(|all| all.contains(text))
        })
    };
    site.ask(&["post-job", "81234", "--hosts", "node[3-4]", "--user", "ann"]).success();
    site.await_sweeps(3);
    site.ibsim.unlink(LEAF_1, 4);
    let mail = mail_with("a@example.org, b@example.org\n[critical] prod-ïb: The link between leaf1/4 and node4");
    for part in [
        "\nSince: 20",
        "cable C-0042 at leaf1 (rack A7)",
        "Hosts hit: node4 (1 host)",
        "Jobs hit: 81234 (ann)",
        "\nNext: Check",
        "\nType: ibscope show leaf1/4",
        "\nhttps://head.example.org/ib/link?select=0x",
    ] {
        assert!(mail.contains(part), "{part}: {mail}");
    }

    site.ask(&["ack", "node4", "--ticket", "HPC-7"]).success();
    site.ibsim.relink(LEAF_1, 4);
    assert!(
        mail_with("[resolved] prod-ïb: The link between leaf1/4 and node4 HCA-1/1 is back after ")
            .contains("Ticket: HPC-7")
    );
    let trial = site.ask(&["notify", "test"]);
    assert!(trial.code != Some(0) && trial.out.contains("<gone@example.org> is unknown"), "{}", trial.out);
}

#[test]
fn mail_goes_over_tls_only_to_a_server_that_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=mail -config /dev/null -addext subjectAltName=IP:127.0.0.1";
    run(rig("usr/bin/openssl").current_dir(&folder).args(request.split(' '))).success();
    run(ibscope().current_dir(&folder).args(["certs", "init", "--name", "other", "--dir", "other"])).success();
    for (tls, options) in [
        ("starttls", ["--tlscert", "cert", "--tlskey", "key"]),
        ("implicit", ["--smtpscert", "cert", "--smtpskey", "key"]),
    ] {
        let address = http::free_address();
        let _server = mail_server(folder.path(), &address, &options);
        let tried = |tls: &str, trusted: &str| {
            std::fs::write(
                folder.path().join("file"),
                format!("[[notify]]\nmail = ['a@example.org']\nsmtp = '{address}'\nsmtp_tls = '{tls}'"),
            )
            .unwrap();
            run(ibscope()
                .current_dir(&folder)
                .env("SSL_CERT_FILE", trusted)
                .args(["notify", "test", "--config", "file", "--socket", "none"]))
        };
        let accepted = tried(tls, "cert").success();
        assert!(accepted.contains("answered with 250 OK"), "{accepted}");
        assert!(tried(tls, "other/ca.crt").out.contains("invalid peer certificate"));
        assert!(tls == "implicit" || tried("none", "cert").out.contains("Must issue a STARTTLS"));
    }
}

#[test]
fn a_real_rsyslogd_parses_what_comes_over_a_socket_udp_and_tcp() {
    let (site, address, root) = (Site::healthy(), http::free_address(), target().join("rigs/rsyslog/usr"));
    let (port, here) = (address.rsplit_once(':').unwrap().1, site.ibsim.path("").display().to_string());
    let settings = format!(
        "module(load=\"imuxsock\" SysSock.Use=\"off\") module(load=\"imudp\") module(load=\"imtcp\")\n\
         input(type=\"imuxsock\" Socket=\"{here}/log.sock\")\n\
         input(type=\"imudp\" address=\"127.0.0.1\" port=\"{port}\") input(type=\"imtcp\" address=\"127.0.0.1\" port=\"{port}\")\n\
         template(name=\"fields\" type=\"string\" string=\"%inputname% %pri-text% %app-name% %msg%\\n\")\n\
         action(type=\"omfile\" file=\"{here}/syslog\" template=\"fields\")"
    );
    std::fs::write(site.ibsim.path("rsyslog.conf"), settings).unwrap();
    let libraries = root.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    let mut command = Command::new(root.join("sbin/rsyslogd"));
    command.env("LD_LIBRARY_PATH", &libraries).args(["-n", "-iNONE", "-M"]).arg(libraries.join("rsyslog"));
    let _rsyslogd = Process::start(command.arg("-f").arg(site.ibsim.path("rsyslog.conf")));
    wait_until("rsyslogd", || std::net::TcpStream::connect(&address).is_ok());
    let destinations = [format!("{here}/log.sock"), format!("udp://{address}"), format!("tcp://{address}")];
    let _aggregator = serve_with(
        &site,
        &destinations.map(|to| format!("[[notify]]\nname = '{to}'\nsyslog = '{to}'\nfacility = 'local3'\n")).concat(),
    );
    site.ibsim.unlink(LEAF_1, 4);
    let log = wait_for("three lines", || {
        Some(site.written("syslog")).filter(|log| log.matches("| Type: ibscope show leaf1/4\n").count() == 3)
    });
    for input in ["imuxsock", "imudp", "imtcp"] {
        assert!(
            log.replace("  ", " ")
                .contains(&format!("{input} local3.crit ibscope [critical] The link between leaf1/4")),
            "{log}"
        );
    }
}

#[test]
fn slack_and_teams_get_their_own_formats_and_a_test_shows_what_they_answered() {
    let site = Site::healthy();
    let [slack, teams] = [0; 2].map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let settings = [("slack", &slack), ("teams", &teams)]
        .map(|(key, listener)| format!("[[notify]]\n{key} = 'http://{}/hook'\n", listener.local_addr().unwrap()));
    let _aggregator = serve_with(&site, &format!("web_url = 'https://head'\n{}", settings.concat()));
    site.ibsim.set(LEAF_1, 5, crate::isolation::SYMBOL_ERRORS, 30_000);
    let message = receive(&slack, "200 OK").1;
    let elements = &message["blocks"][0]["elements"][0]["elements"];
    assert!(message["text"] == elements[0]["text"] && elements[2]["type"] == "link", "{message}");
    assert!(elements[1]["text"].as_str().unwrap().ends_with("Type: ibscope port disable leaf1/5\n"), "{message}");
    let card = receive(&teams, "202 Accepted").1["attachments"][0].take();
    assert!(
        card["contentType"] == "application/vnd.microsoft.card.adaptive"
            && card["content"]["body"][0]["inlines"][0]["text"] == message["text"],
        "{card}"
    );

    let mut trial = Process::start(&mut site.command(&["notify", "test"]));
    receive(&slack, "403 Forbidden");
    receive(&teams, "202 Accepted");
    assert!(
        trial.wait().code() == Some(2)
            && ["FAILED: the receiver answered 403 Forbidden", "answered with 202 Accepted"]
                .iter()
                .all(|said| trial.log().contains(said)),
        "{}",
        trial.log()
    );
}
