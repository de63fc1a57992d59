//! Our umad code on the real `ib_umad`, over soft-RoCE. It prints a line for each check that passes.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::notice::InformInfo;
use ibscope_common::mad::perf::PortCounters;
use ibscope_common::mad::sa::{NodeRecord, Query};
use ibscope_common::mad::{
    Address, Class, Client, Key, Limits, Mad, MadError, Received, Route, Transport, TransportError, Umad, method,
};
use ibscope_common::sysfs::Sysfs;
use ibscope_common::{Guid, Lid};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::peer;

const DEVICE: Guid = Guid(1);
/// An emulated machine is slow.
const PATIENCE: Duration = Duration::from_secs(10);

fn open(sysfs: &Path) -> Umad {
    let sysfs = Sysfs::new(sysfs);
    Umad::open(&sysfs, &sysfs.ports()[0], &[Class::Administration, Class::Performance]).unwrap()
}

fn client(sysfs: &Path) -> Client {
    Client::new(Box::new(open(sysfs)), Limits { timeout: PATIENCE, retries: 0, ..Limits::default() })
}

/// RoCE has no LIDs, so the port is addressed by its GID.
fn own_port() -> Address {
    let gid: Ipv6Addr =
        std::fs::read_to_string("/sys/class/infiniband/rxe0/ports/1/gids/0").unwrap().trim().parse().unwrap();
    Address { gid: Some(gid.octets()), sa_key: Key(peer::SA_KEY), ..Address::new(Route::Lid(Lid(1)), 0) }
}

async fn symbol_errors(client: &Client, port: u8) -> Result<Option<u64>, MadError> {
    let answer =
        client.ask(method::GET, DEVICE, &own_port(), 0, &PortCounters::selecting(port, CounterSet::NONE)).await?;
    Ok(answer.value.values(CounterSet::ALL).get(Counter::SymbolErrors))
}

fn exchange(sysfs: &Path, header: &str) {
    let client = client(sysfs);
    assert_eq!(client.run(symbol_errors(&client, 1)), Ok(Some(peer::SYMBOL_ERRORS.into())));
    println!("passed: {header}: a request is answered");

    let (mut umad, to) = (open(sysfs), own_port());
    let mut request = Mad::request(method::GET, &to, 0, &PortCounters::selecting(peer::SILENT_PORT, CounterSet::NONE));
    request.set_transaction(77);
    umad.send(&to, &request, Duration::from_millis(50)).unwrap();
    assert!(matches!(umad.receive(PATIENCE), Ok(Some(Received::Unanswered(mad))) if mad.transaction() == 77));
    println!("passed: {header}: the kernel reports a timeout");

    let names = |query| {
        let records: Vec<NodeRecord> = client.run(client.table(DEVICE, &to, &query)).unwrap();
        records.iter().map(|record| (record.lid.get(), record.description.bytes().to_vec())).collect::<Vec<_>>()
    };
    let expected: Vec<_> = (1..=peer::TABLE_RECORDS).map(|lid| (lid, format!("node{lid:04}").into_bytes())).collect();
    assert_eq!(names(Query::all()), expected);
    assert_eq!(names(NodeRecord::at(Lid(1))), expected[..1]);
    println!("passed: {header}: a table larger than the buffer arrives whole");

    let refused = umad.send(&Address { pkey_index: 1, ..to }, &request, PATIENCE).err().map(|error| error.to_string());
    assert_eq!(refused.is_some_and(|error| error.contains("only use the P_Key at index 0")), header.starts_with("56"));
}

/// From now on this thread's REGISTER_AGENT2 fails, as on a kernel that has none.
fn hide_the_new_registration() {
    const REGISTER_AGENT2: u64 = 0xC028_1B04;
    let is_new = SeccompCondition::new(1, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, REGISTER_AGENT2).unwrap();
    let rules = BTreeMap::from([(libc::SYS_ioctl, vec![SeccompRule::new(vec![is_new]).unwrap()])]);
    let (refuse, machine) = (SeccompAction::Errno(libc::ENOTTY as u32), std::env::consts::ARCH.try_into().unwrap());
    let program: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, refuse, machine).unwrap().try_into().unwrap();
    seccompiler::apply_filter(&program).unwrap();
}

fn rdma(arguments: &str) {
    assert!(Command::new("rdma").args(arguments.split(' ')).status().unwrap().success());
}

pub fn run(sysfs: &Path) {
    let responses = peer::start();
    exchange(sysfs, "64-byte header");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            hide_the_new_registration();
            exchange(sysfs, "56-byte header");
        });
    });

    // Reports come from LID 0 here.
    let (owner, rival) = (client(sysfs), client(sysfs));
    owner.listen(Lid(0)).unwrap();
    assert!(matches!(rival.listen(Lid(0)), Err(TransportError::Refused(cause)) if cause.contains("another program")));
    owner.run(owner.ask(method::SET, DEVICE, &own_port(), 0, &InformInfo::new(None, true))).unwrap();
    assert_eq!(owner.run(owner.traps()).counted[0].0.number, 128);
    assert_eq!(responses.recv_timeout(PATIENCE), Ok(method::REPORT_RESPONSE));
    drop(owner);
    rival.listen(Lid(0)).unwrap();
    println!("passed: Report has one owner, who answers it");

    let removed = std::thread::scope(|scope| {
        rival.run(async {
            let remove = async {
                rival.sleep_until(rival.now() + Duration::from_millis(100)).await;
                scope.spawn(|| rdma("link delete rxe0"));
            };
            tokio::join!(symbol_errors(&rival, peer::SILENT_PORT), remove).0
        })
    });
    assert!(matches!(removed, Err(MadError::Transport(TransportError::Gone(_)))), "{removed:?}");
    println!("passed: a removal in the middle of a poll ends the request");

    rdma("link add rxe0 type rxe netdev dummy0");
    peer::start();
    while rival.run(symbol_errors(&rival, 1)).is_err() {
        rival.run(rival.sleep_until(rival.now() + Duration::from_millis(100)));
    }
    println!("passed: the device is used again when it is back");
}
