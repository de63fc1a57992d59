//! What goes into the monitor, and what comes out.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::check::RailReport;
use ibscope_common::counter::CounterSet;
use ibscope_common::physical::{PhysicalQuery, PhysicalReading};
use ibscope_common::sysfs::PciePaths;
use ibscope_common::wire::{Batch, BatchId, BootId, ClockOffset};
use ibscope_common::{Guid, PortId};

use super::handover::Handover;
use super::policy::Policy;
use super::request::{Refusal, Reply, Request, RequestId};
use crate::alerts::{DeliveryFailure, Group};
use crate::diagnose::OwnCertificates;
use crate::format::JournalEntry;
use crate::jobs::SlurmReport;
use crate::jobs::{NodeOrder, NodeOutcome};
use crate::model::{Job, MonotonicTime, Report};
use crate::routing::RouteReading;

/// Tells one connection from every other since the aggregator started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Connection(pub u64);

pub struct Greeting {
    /// From its certificate.
    pub name: String,
    pub host_name: String,
    pub software: String,
    pub boot: BootId,
    pub certificate_expires: Option<i64>,
    pub reads_registers: bool,
}

pub struct Delivery {
    pub batch: Batch,
    pub sent: Duration,
    pub offset: ClockOffset,
    pub arrived: MonotonicTime,
}

pub enum Input {
    Fabric(Box<Report>),
    Connected(Connection, Greeting),
    Delivered(Connection, Box<Delivery>),
    PciePaths(Connection, PciePaths),
    /// The answer to `Order::ReadPhysical`.
    Physical(Connection, PortId, Box<PhysicalReading>),
    Goodbye(Connection),
    Disconnected(Connection),
    /// How a notifier's delivery ended.
    Notified(String, Result<(), DeliveryFailure>),
    /// The port GUID at each IPoIB address in this host's neighbour table.
    Neighbours(Vec<(IpAddr, Guid)>),
    Certificates(OwnCertificates),
    /// Why the past hours cannot be archived, and the Dbs that are in quarantine.
    Archive {
        error: Option<String>,
        damaged: Vec<String>,
    },
    Slurm(SlurmReport),
    /// How the last `Action::OrderSlurm` ended.
    SlurmOrdered(NodeOutcome),
    /// On a standby: what the primary has said, or why it has not.
    Primary(Result<Box<Handover>, String>),
    /// With what is to be stored of them.
    Routes(Arc<RouteReading>, Vec<JournalEntry>),
    /// Its rules, names, plan, isolation and notifiers are taken. The rest of it needs a restart.
    Reload(Box<Policy>),
    Request(RequestId, Request),
}

#[derive(Debug)]
pub enum Action {
    Poll(Job),
    Order(Connection, Order),
    Notify(Group),
    /// A host has gone down, and Slurm may know why.
    AskSlurmForNodes,
    OrderSlurm(NodeOrder),
    /// A newer connection has the same certificate.
    Replace(Connection),
    Reply(RequestId, Result<Reply, Refusal>),
}

/// For one agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Acknowledge(BatchId),
    Clear(PortId, CounterSet),
    Reset(PortId),
    /// Because of this trap, or else a link.
    Read(Option<u16>),
    /// These ports of the agent are not cabled to this subnet.
    Ignore(Vec<PortId>),
    ReadPhysical(PortId, PhysicalQuery),
    /// The answer to its question with this number.
    Checked(u64, RailReport),
}
