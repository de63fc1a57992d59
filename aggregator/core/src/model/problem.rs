use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::end::End;
use super::kind::kinds;

kinds! {
    /// In the order of their rank among problems of one severity. A new kind goes wherever it ranks.
    ProblemKind {
        FabricUnreachable = "fabric_unreachable",
        NoMasterSm = "no_master_sm",
        MultipleMasterSms = "multiple_master_sms",
        SwitchDown = "switch_down",
        DuplicateGuid = "duplicate_guid",
        DuplicateLid = "duplicate_lid",
        Flapping = "flapping",
        BitErrors = "bit_errors",
        LinkDown = "link_down",
        HostDown = "host_down",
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
        Unresponsive = "unresponsive",
        ZeroLid = "zero_lid",
        StuckInInit = "stuck_in_init",
        FailedPart = "failed_part",
        Threshold = "threshold",
        HotLink = "hot_link",
        RivalClaim = "rival_claim",
        Saturated = "saturated",
        Store = "store",
        Certificate = "certificate",
        Miscabled = "miscabled",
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

    pub fn is_of_a_chassis(self) -> bool {
        matches!(self, Self::HotSwitch | Self::PowerSupply | Self::Fan)
    }

    /// Whether it is of the aggregator itself, and can be told without seeing the fabric.
    pub fn is_of_the_aggregator(self) -> bool {
        matches!(self, Self::FabricUnreachable | Self::Store | Self::Certificate)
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
}

impl Problem {
    pub fn involved(&self) -> impl Iterator<Item = &End> {
        self.ends.iter().chain(&self.affected)
    }
}
