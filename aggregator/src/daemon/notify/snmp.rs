//! Events as SNMPv2c traps. `IBSCOPE-MIB.txt` names their objects.

use super::udp;
use ibscope_common::settings::HostAndPort;
use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{End, Event, EventKind, word};
use rasn::types::ObjectIdentifier;
use rasn_smi::v2::{ApplicationSyntax, ObjectSyntax, SimpleSyntax};
use rasn_snmp::v2::{Pdu, Trap, VarBind, VarBindValue};
use rasn_snmp::v2c::Message;

const UPTIME: [u32; 9] = [1, 3, 6, 1, 2, 1, 1, 3, 0];
const TRAP_OID: [u32; 11] = [1, 3, 6, 1, 6, 3, 1, 1, 4, 1, 0];
/// The size of the MIB's strings, which keeps a trap within one Ethernet frame.
const MAX_TEXT_BYTES: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub struct Receiver {
    address: HostAndPort,
    community: String,
    root: Vec<u32>,
}

impl Receiver {
    /// Under Net-SNMP's arc for local use, since ibscope has no enterprise number.
    pub const STANDARD_OID: &str = "1.3.6.1.4.1.8072.9999.9999.7473";

    pub fn new(address: HostAndPort, community: String, oid: &str) -> Result<Self, String> {
        let arcs: Option<Vec<u32>> = oid.trim_start_matches('.').split('.').map(|arc| arc.parse().ok()).collect();
        let root = arcs.filter(|arcs| arcs.starts_with(&[1, 3]) && arcs.len() <= 100);
        Ok(Self {
            address,
            community,
            root: root.ok_or_else(|| format!("{oid:?} is not an OID, as {} is", Self::STANDARD_OID))?,
        })
    }

    fn encode(&self, event: &Event) -> Result<Vec<u8>, DeliveryFailure> {
        let oid = |arcs: &[u32]| ObjectIdentifier::new_unchecked(arcs.to_vec().into());
        let own = |arcs: &[u32]| oid(&[&self.root, arcs].concat());
        let text = |text: &str| {
            ObjectSyntax::Simple(SimpleSyntax::String(
                text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)].into(),
            ))
        };
        let (problem, end) =
            (event.problem.as_deref(), |at: usize| event.ends.get(at).map(End::long_form).unwrap_or_default());
        let notification = match event.kind {
            EventKind::ProblemOpened | EventKind::ProblemWorsened => 1,
            EventKind::ProblemResolved => 2,
            _ => 3,
        };
        let hundredths = rasn_smi::v1::TimeTicks((ibscope_common::uptime().as_millis() / 10) as u32);
        let objects = [
            text(&problem.map_or_else(|| word(event.kind), |problem| word(problem.kind))),
            ObjectSyntax::Simple(SimpleSyntax::Integer((event.severity as u8 + 1).into())),
            text(&event.summary),
            text(problem.map_or("", |problem| &problem.action)),
            text(problem.map_or("", |problem| &problem.id)),
            text(&end(0)),
            text(&end(1)),
        ];
        let first = [
            (oid(&UPTIME), ObjectSyntax::ApplicationWide(ApplicationSyntax::Ticks(hundredths))),
            (oid(&TRAP_OID), ObjectSyntax::Simple(SimpleSyntax::ObjectId(own(&[0, notification])))),
        ];
        let bindings = first.into_iter().chain((1..).zip(objects).map(|(number, value)| (own(&[1, number, 0]), value)));
        let variable_bindings =
            bindings.map(|(name, value)| VarBind { name, value: VarBindValue::Value(value) }).collect();
        let pdu = Pdu { request_id: (event.id % (1 << 31)) as i32, error_status: 0, error_index: 0, variable_bindings };
        Ok(rasn::ber::encode(&Message {
            version: 1.into(),
            community: self.community.as_bytes().into(),
            data: Trap(pdu),
        })?)
    }
}

pub async fn send(receiver: &Receiver, events: &[Event]) -> Result<(), DeliveryFailure> {
    let traps: Vec<Vec<u8>> = events.iter().map(|event| receiver.encode(event)).collect::<Result<_, _>>()?;
    udp::send(&receiver.address, &traps).await
}
