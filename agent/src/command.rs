//! What the sampler is told to do.

use std::collections::HashSet;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::physical::PhysicalQuery;

pub enum Command {
    Read { trap: Option<u16> },
    Connected { interval: Duration },
    Clear { port: PortId, counters: CounterSet },
    Reset { port: PortId },
    ReadPhysical { port: PortId, query: PhysicalQuery },
    Ignore(HashSet<PortId>),
    Stop,
}
