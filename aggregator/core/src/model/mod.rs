//! The plain data that every layer shares: time, events, problems, and the poller's jobs and reports.

mod admin;
mod caveat;
mod clock;
mod copy_on_write;
mod discovery;
mod end;
mod event;
mod isolation;
mod job;
mod kind;
mod pair;
mod port_map;
mod port_name;
mod problem;
mod remarks;
mod report;
mod saved_map;
mod steady_clock;
pub mod time;
mod token_bucket;
mod units;

pub use admin::{AdminDisable, ChangeOutcome, LastReset, MAX_REASON_CHARACTERS, PortIntent, read_reason};
pub use caveat::{Caveat, Gap};
pub use clock::{Clock, MonotonicTime, Now};
pub use copy_on_write::CopyOnWrite;
pub use discovery::{DiscoveryError, DiscoveryResult, Duplicate, Hints, RescanTarget, Source};
pub use end::{End, LinkId, Location, link_id, natural_order, split_switch_name};
pub use event::{Event, EventKind, MAX_ENDS_OF_AN_EVENT};
pub use isolation::{AUTOMATIC_USER, Drain, IsolationControl, IsolationRecord, IsolationStage, Pause};
pub use job::{FecTarget, Job, NodeAddress, PortOrder, RegisterTarget, Target};
pub use kind::KindName;
pub use pair::{PairRecord, PartnerFault, Role};
pub use port_map::{PortHashMap, PortMap, shard_of};
pub use port_name::{FrontPanel, PortName};
pub use problem::{JobOfUser, Problem, ProblemKind, Severity};
pub use remarks::{Acknowledgement, KeptRemarks, Note, Remarks};
pub use report::{
    FecReadings, NodeReadings, OtherManager, Probe, ReadError, Report, SubnetManager, SweepSummary, UnreadNode,
};
pub use saved_map::SavedMap;
pub use steady_clock::SteadyClock;
pub use token_bucket::{RateLimit, TokenBucket};
pub use units::{at_least, counted, rough_duration, scaled, shorten, some_of, word};
