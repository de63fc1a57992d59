use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fmt;
use utoipa::ToSchema;

use super::end::End;
use super::kind::kinds;
use super::units::some_of;
use super::{LinkId, Remarks, link_id};

kinds! {
    /// In the order of their rank among problems of one severity. A new kind goes wherever it ranks.
    ProblemKind {
        FabricUnreachable = "fabric_unreachable",
        PrimaryDown = "primary_down",
        NoMasterSm = "no_master_sm",
        MultipleMasterSms = "multiple_master_sms",
        SwitchDown = "switch_down",
        DuplicateGuid = "duplicate_guid",
        DuplicateLid = "duplicate_lid",
        ForwardingLoop = "forwarding_loop",
        Unroutable = "unroutable",
        Flapping = "flapping",
        BitErrors = "bit_errors",
        LinkDown = "link_down",
        HostDown = "host_down",
        Isolated = "isolated",
        MadLoss = "mad_loss",
        HotSwitch = "hot_switch",
        HotModule = "hot_module",
        WeakTransmitter = "weak_transmitter",
        FibreLoss = "fibre_loss",
        BadReceiver = "bad_receiver",
        WeakSignal = "weak_signal",
        ModuleFault = "module_fault",
        PowerSupply = "power_supply",
        Fan = "fan",
        Degraded = "degraded",
        Congestion = "congestion",
        CreditLoop = "credit_loop",
        Unresponsive = "unresponsive",
        ZeroLid = "zero_lid",
        StuckInInit = "stuck_in_init",
        FailedPart = "failed_part",
        Threshold = "threshold",
        HotLink = "hot_link",
        RivalClaim = "rival_claim",
        Saturated = "saturated",
        Store = "store",
        StandbyDown = "standby_down",
        Certificate = "certificate",
        Miscabled = "miscabled",
        Imbalance = "imbalance",
        FewUplinks = "few_uplinks",
        Oversubscribed = "oversubscribed",
        OddRails = "odd_rails",
    }
}

impl ProblemKind {
    /// Whether somebody may have to walk to it.
    pub fn is_of_hardware(self) -> bool {
        matches!(
            self,
            Self::SwitchDown
                | Self::DuplicateGuid
                | Self::Flapping
                | Self::BitErrors
                | Self::LinkDown
                | Self::HostDown
                | Self::Degraded
                | Self::Threshold
                | Self::Miscabled
                | Self::Isolated
        ) || self.is_of_a_module()
            || self.is_of_a_chassis()
    }

    /// Whether only the registers of a link's ends show it.
    pub fn is_of_a_module(self) -> bool {
        matches!(
            self,
            Self::HotModule
                | Self::WeakTransmitter
                | Self::FibreLoss
                | Self::BadReceiver
                | Self::WeakSignal
                | Self::ModuleFault
                | Self::FailedPart
        )
    }

    pub fn breaks_paths(self) -> bool {
        matches!(self, Self::ForwardingLoop | Self::Unroutable)
    }

    /// Whether `routing` finds it.
    pub fn is_of_the_routing(self) -> bool {
        matches!(
            self,
            Self::ForwardingLoop
                | Self::Unroutable
                | Self::CreditLoop
                | Self::Imbalance
                | Self::FewUplinks
                | Self::Oversubscribed
                | Self::OddRails
        )
    }

    /// Whether packets are lost or held up by it, and it is not only a warning that they may be.
    pub fn disturbs_traffic(self) -> bool {
        matches!(
            self,
            Self::SwitchDown
                | Self::DuplicateLid
                | Self::ForwardingLoop
                | Self::Unroutable
                | Self::Flapping
                | Self::BitErrors
                | Self::LinkDown
                | Self::HostDown
                | Self::Degraded
                | Self::Congestion
                | Self::ZeroLid
                | Self::StuckInInit
                | Self::Threshold
        )
    }

    pub fn is_of_a_chassis(self) -> bool {
        matches!(self, Self::HotSwitch | Self::PowerSupply | Self::Fan)
    }

    /// Whether it is of the aggregator itself, and can be told without seeing the fabric.
    pub fn is_of_the_aggregator(self) -> bool {
        matches!(
            self,
            Self::FabricUnreachable | Self::Store | Self::Certificate | Self::PrimaryDown | Self::StandbyDown
        )
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum, ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Info,
    Warning,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The same for as long as the cause is, and again if it comes back.
    pub id: String,
    #[serde(deserialize_with = "ProblemKind::read_any")]
    pub kind: ProblemKind,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<String>,
    pub action: String,
    pub since: Timestamp,
    pub resolved: Option<Timestamp>,
    /// The first is the end that counts the errors. There are none if it concerns the whole subnet.
    pub ends: Vec<End>,
    /// Some of the ports that suffer from it, and have no problem of their own for that.
    pub affected: Vec<End>,
    /// It is no longer seen, and will be resolved if it stays away.
    pub recovering: bool,
    /// The reason of the silence that mutes it.
    pub silenced: Option<String>,
    /// The jobs that have run on its links while it was open. The evidence names them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobOfUser>,
    /// The evidence has them too.
    #[serde(default, skip_serializing_if = "Remarks::is_empty")]
    pub remarks: Remarks,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct JobOfUser {
    pub id: String,
    pub user: String,
}

impl fmt::Display for JobOfUser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.user.is_empty() { f.write_str(&self.id) } else { write!(f, "{} ({})", self.id, self.user) }
    }
}

impl Problem {
    pub const MAX_AFFECTED: usize = 128;
    /// How the line of evidence that names the jobs begins. Only that line is stored.
    const JOBS_LINE: &str = "Jobs hit: ";
    const ISOLATION_LINE: &str = "Isolation: ";

    /// Keeps the first hundred.
    pub fn add_jobs(&mut self, jobs: impl IntoIterator<Item = JobOfUser>) {
        const MAX_JOBS: usize = 100;
        for job in jobs {
            if self.jobs.len() < MAX_JOBS && !self.jobs.contains(&job) {
                self.jobs.push(job);
            }
        }
        if !self.jobs.is_empty() {
            self.evidence.retain(|line| !line.starts_with(Self::JOBS_LINE));
            self.evidence.push(format!("{}{}", Self::JOBS_LINE, some_of(&self.jobs)));
        }
    }

    pub fn set_remarks(&mut self, remarks: Remarks) {
        self.evidence.retain(|line| !Remarks::is_one_of_the_lines(line));
        self.evidence.extend(remarks.lines());
        self.remarks = remarks;
    }

    /// Says what automatic isolation has made of it.
    pub fn set_isolation_line(&mut self, text: &str) {
        self.evidence.retain(|line| !line.starts_with(Self::ISOLATION_LINE));
        self.evidence.push(format!("{}{text}", Self::ISOLATION_LINE));
    }

    /// The lines of its evidence that tell what is being done about it.
    pub fn handling_lines(&self) -> impl Iterator<Item = &String> {
        self.evidence.iter().filter(|line| Remarks::is_one_of_the_lines(line) || line.starts_with(Self::ISOLATION_LINE))
    }

    /// Those that tell of the fault itself.
    pub fn fault_lines(&self) -> impl Iterator<Item = &String> {
        self.evidence
            .iter()
            .filter(|&line| Some(line) != self.jobs_line() && self.handling_lines().all(|other| other != line))
    }

    /// The link that its ends are of, if they are two.
    pub fn link(&self) -> Option<LinkId> {
        if let [one, other] = &self.ends[..] { Some(link_id(one.id(), other.id())) } else { None }
    }

    pub fn jobs_line(&self) -> Option<&String> {
        self.evidence.iter().find(|line| line.starts_with(Self::JOBS_LINE))
    }

    /// Whether a job that uses its links is slowed or stopped by it.
    pub fn disturbs_traffic(&self) -> bool {
        self.kind.disturbs_traffic() && self.severity > Severity::Info
    }

    pub fn involved(&self) -> impl Iterator<Item = &End> {
        self.ends.iter().chain(&self.affected)
    }

    /// It breaks the routes of more ports than `affected` holds, so no port is known to be spared.
    pub fn may_affect_any_port(&self) -> bool {
        self.kind.breaks_paths() && self.affected.len() >= Self::MAX_AFFECTED
    }
}
