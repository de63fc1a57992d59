use std::sync::Arc;
use std::time::Duration;

use ibscope_certs::Credentials;
use ibscope_common::wire::{self, AgentMessage, BootId};
use ibscope_tests::topology::host;
use ibscope_tests::{Process, Site, ibscope, run, wait_until};
use quinn::crypto::rustls::QuicClientConfig;
use rustls::client::ResolvesClientCert;

#[derive(Debug)]
struct NoCertificate;

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[rustls::SignatureScheme]) -> Option<Arc<rustls::sign::CertifiedKey>> {
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

/// Sends `bytes` to the site's aggregator, and returns why it closed the connection.
fn refusal(site: &Site, tls: rustls::ClientConfig, bytes: &[u8]) -> String {
    let exchange = async {
        let endpoint = quinn::Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
        let config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).unwrap()));
        let connection = match endpoint.connect_with(config, site.address().parse().unwrap(), "head").unwrap().await {
            Ok(connection) => connection,
            Err(error) => return error,
        };
        let mut streams = connection.open_bi().await;
        if let Ok((send, _)) = &mut streams {
            let _ = send.write_all(bytes).await;
        }
        connection.closed().await
    };
    tokio::runtime::Runtime::new().unwrap().block_on(exchange).to_string()
}

#[test]
fn each_kind_of_bad_agent_is_told_why_and_disturbs_no_other() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    let good = site.agent(3);

    let tls = || Credentials::load(&site.certs().join("agents/node4")).unwrap().client_config().unwrap();
    let mut anonymous = tls();
    anonymous.client_auth_cert_resolver = Arc::new(NoCertificate);
    let hello =
        wire::frame(&AgentMessage::Hello { software: String::new(), host_name: String::new(), boot: BootId(1) });
    let after_hello = |bytes: &[u8]| [&[0, 1], &hello[..], bytes].concat();
    for (count, (tls, bytes, cause)) in (1..).zip([
        (anonymous, after_hello(&[]), "no certificates"),
        (tls(), after_hello(&[0, 0x10, 0, 0]), "a frame of 1048576 bytes is past the limit of 524288"),
        (tls(), after_hello(&[0, 0, 0, 3, 0xF0, 0x0D, 0xFF]), "a frame does not decode"),
        (tls(), vec![0, 9], "protocol version 9 is not supported"),
    ]) {
        let told = refusal(&site, tls, &bytes);
        assert!(told.contains(cause), "{told}");
        wait_until("the refusal to be counted", || site.status()["agents"]["refused"] == count);
        assert!(site.status()["agents"]["last_refusal"].as_str().unwrap().contains(cause));
    }

    let other = site.ibsim.path("other-certs");
    run(ibscope().args(["certs", "init", "--name", "head", "--dir"]).arg(&other)).success();
    run(ibscope().args(["certs", "issue", "node5,node6", "--dir"]).arg(&other)).success();
    std::fs::copy(site.certs().join("ca.crt"), other.join("agents/node6/ca.crt")).unwrap();
    for (number, told, logged) in [
        (5, "its certificate is not trusted here", "it does not trust our certificate"),
        (6, "it refused this agent's certificate", "it has no certificate of our CA (invalid peer certificate"),
    ] {
        let stranger =
            Process::start(site.agent_command(number).arg("--certs").arg(other.join(format!("agents/node{number}"))));
        stranger.wait_for_log(told);
        aggregator.wait_for_log(logged);
        stranger.stop();
    }
    let without = run(site.agent_command(7).args(["--certs", "nowhere"]));
    assert!(without.code == Some(2) && without.err.contains("nowhere/ca.crt is missing"), "{without:?}");

    assert_eq!(site.reread(&host(3), 1)["source"], "agent");
    assert_eq!(site.status()["agents"]["connected"], 1);
    assert!(!good.log().contains("not connected"), "{}", good.log());
}

#[test]
fn packets_of_forgotten_connections_each_get_a_reset() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    for connection in 0..50 {
        // A short header of RFC 9000: the fixed bit, and then the connection's id.
        socket.send_to(&[&[0x40][..], &[connection; 99]].concat(), site.address()).unwrap();
        socket.recv(&mut [0; 100]).unwrap();
        // As a thousand agents a second would come.
        std::thread::sleep(Duration::from_millis(1));
    }
}
