//! The sets of series that a scrape can choose from.

use clap::ValueEnum;
use ibscope_common::counter::Counter;
use ibscope_core::model::word;

use crate::api::{Failure, Parameters};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Set {
    Own,
    Physical,
    Info,
    Bytes,
    Packets,
    Wait,
    Errors,
}

impl Set {
    pub fn of(counter: Counter) -> Self {
        match counter {
            Counter::XmitData | Counter::RcvData => Self::Bytes,
            Counter::XmitWait => Self::Wait,
            _ if counter.is_traffic() => Self::Packets,
            _ => Self::Errors,
        }
    }

    /// All of them, unless some are named. node_exporter spells the parameter with brackets.
    pub fn chosen(parameters: &Parameters) -> Result<Vec<Self>, Failure> {
        let parse = |typed: &str| {
            let all = || Self::value_variants().iter().map(word).collect::<Vec<_>>().join(", ");
            let one = |name: &str| {
                Self::from_str(name.trim(), true).map_err(|_| format!("there is no set {name:?}; there are {}", all()))
            };
            typed.split(',').map(one).collect::<Result<Vec<_>, _>>()
        };
        let named = [parameters.each("collect", parse)?, parameters.each("collect[]", parse)?].concat().concat();
        Ok(if named.is_empty() { Self::value_variants().to_vec() } else { named })
    }
}
