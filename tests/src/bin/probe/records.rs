//! The SA's records of one LID as we read them, for comparing with `saquery`.

use ibscope_common::mad::sa::{LinkRecord, NodeRecord, PortInfoRecord, SmInfoRecord};
use ibscope_common::mad::{Class, Client, Limits, PortChoice, Umad};
use ibscope_common::sysfs::Sysfs;
use ibscope_common::text::printable;
use ibscope_common::{Guid, Lid};
use serde_json::json;

pub fn print(lid: u16) {
    let (sysfs, lid, device) = (Sysfs::new("/sys"), Lid(lid), Guid::default());
    let umad = Umad::open(&sysfs, &PortChoice::default().find(&sysfs).unwrap(), &Class::ALL).unwrap();
    let client = Client::new(Box::new(umad), Limits::default());
    let own = client.standing().unwrap();
    let to = client.at_administrator(own.manager, own.service_level);
    let found = client.run(async {
        let node = client.table(device, &to, &NodeRecord::at(lid)).await.unwrap().remove(0);
        let port_guid = Guid(node.info.port_guid.get());
        let by_guid = client.table(device, &to, &NodeRecord::of_port(port_guid)).await.unwrap();
        let links = client.table(device, &to, &LinkRecord::from(lid)).await.unwrap();
        let ports = client.table(device, &to, &PortInfoRecord::at(lid)).await.map_err(|error| error.to_string());
        let manager = client.table(device, &to, &SmInfoRecord::at(own.manager)).await.unwrap().remove(0).info;
        let port = |record: &PortInfoRecord| {
            let rate = record.info.rate(&record.info).map(|rate| rate.to_string());
            json!([record.lid.get(), record.port, rate, record.info.refuses_gets_without_key()])
        };
        json!({
            "node_guid": node.info.guid(),
            "port_guid": port_guid,
            "description": printable(node.description.bytes()),
            "lids_by_guid": by_guid.iter().map(|record| record.lid.get()).collect::<Vec<_>>(),
            "links": links.iter().map(|link| link.ends()).collect::<Vec<_>>(),
            "ports": ports.map(|ports| ports.iter().map(port).collect::<Vec<_>>()),
            "master": manager.is_master().then(|| Guid(manager.port_guid.get())),
            "nobody": client.table(device, &to, &NodeRecord::at(Lid(9_999))).await.map(|found| found.len()).ok(),
        })
    });
    println!("{found}");
}
