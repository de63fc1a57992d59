//! The state of the simulated modules, cable ends and devices.

use std::time::Duration;

use ibscope_common::Guid;
use ibscope_common::mad::Key;
use ibscope_common::physical::{DownReason, ErrorCounts, FecMode, Label, Medium, Module};
use ibscope_common::registers::Register;
use ibscope_common::topology::Node;

/// All that goes with a module when it is moved.
#[derive(Clone, Debug)]
pub struct SimModule {
    pub identity: Module,
    pub sent_dbm: [f64; 4],
    pub bias_milliamperes: [f64; 4],
    pub celsius: f64,
    pub volts: f64,
    /// Its receiver errs as if it got so much less light.
    pub penalty_db: f64,
}

impl SimModule {
    pub fn new(medium: Medium, serial: &str) -> Self {
        let is_copper = medium == Medium::PassiveCopper;
        let identity = Module {
            vendor: Label::new("Simulated"),
            part: Label::new(["SIM", "SIM-DAC-2M", "SIM-ACC-4M", "SIM-AOC-20M", "SIM-SR4"][medium as usize]),
            revision: Label::new("A1"),
            serial: Label::new(serial),
            medium,
            form_factor: Some(8),
            decimetres: [0, 20, 40, 200, 0][medium as usize],
            firmware: if is_copper { 0 } else { 0x2E82_0017 },
            nanometres: if is_copper { 0 } else { 850 },
        };
        Self { identity, sent_dbm: [1.0; 4], bias_milliamperes: [7.3; 4], celsius: 58.0, volts: 3.3, penalty_db: 0.0 }
    }
}

#[derive(Clone, Debug)]
pub struct SimEnd {
    pub module: Option<SimModule>,
    /// Of the fibres that lead into this end.
    pub loss_db: [f64; 4],
    /// As a module's, but of the port itself.
    pub penalty_db: f64,
    pub fec: FecMode,
    pub last_down: DownReason,
    /// How far each reading of light is off, at most.
    pub noise_db: f64,
    pub(crate) counts: SignalCounts,
}

impl SimEnd {
    /// It panics if the cage is empty.
    pub fn fitted(&mut self) -> &mut SimModule {
        self.module.as_mut().expect("a test changes only a module that it has fitted")
    }
}

#[derive(Clone, Debug, Default)]
pub struct SignalCounts {
    pub errors: ErrorCounts,
    pub codewords: [u64; 16],
    pub rejected: u64,
    pub settled: Duration,
}

impl SignalCounts {
    pub fn since(now: Duration) -> Self {
        Self { settled: now, ..Self::default() }
    }
}

/// What a device says of itself, and how its firmware treats vendor MADs.
#[derive(Clone, Debug)]
pub struct SimDevice {
    pub firmware: [u32; 3],
    pub serial: String,
    /// The chip's, and then the ambient sensors'.
    pub celsius: Vec<f64>,
    pub fan_rpm: Vec<u16>,
    /// Whether each has power. `None` for an empty slot.
    pub supplies: [Option<bool>; 2],
    /// What it says in GeneralInfo.
    pub serves_registers: bool,
    pub unserved: Vec<Register>,
    /// It leaves a request for these unanswered.
    pub ignored: Vec<Register>,
    /// As old firmware, it gives light in whole dBm whatever is asked.
    pub is_coarse: bool,
    pub busy_share: f64,
    /// It ignores a MAD with any other.
    pub key: Option<Key>,
    /// Its own limit on the raw BER: a coefficient and a negative exponent.
    pub raw_ber_warning: [u8; 2],
    /// Its uptime, at a time of the simulation.
    pub(crate) uptime: (Duration, Duration),
}

impl SimDevice {
    pub(crate) fn new(guid: Guid, node: &Node, now: Duration) -> Self {
        use Register::{FanAlarms, FanSpeed, Fans, PortNumber, PowerSupplies, Product};
        Self {
            firmware: if node.is_switch() { [27, 2012, 1068] } else { [20, 39, 1002] },
            serial: format!("SIM{:08X}", guid.0 as u32),
            celsius: vec![52.0, 29.5],
            fan_rpm: vec![6_100, 5_400, 6_150, 5_450],
            supplies: [Some(true); 2],
            serves_registers: true,
            unserved: if node.is_switch() {
                Vec::new()
            } else {
                vec![FanAlarms, FanSpeed, Fans, PortNumber, PowerSupplies, Product]
            },
            ignored: Vec::new(),
            is_coarse: false,
            busy_share: 0.0,
            key: None,
            raw_ber_warning: [5, 5],
            uptime: (Duration::from_secs(30 * 86_400), now),
        }
    }

    pub(crate) fn uptime_seconds(&self, now: Duration) -> u32 {
        (self.uptime.0 + now.saturating_sub(self.uptime.1)).as_secs() as u32
    }
}
