//! What a program for 0.1.0 may write: a match with no wildcard, and a struct with no `..`. It is the compiler that checks these.

use ibscope_agent::settings::Settings;
use ibscope_common::mad::Class;
use ibscope_common::wire::{AgentMessage, AggregatorMessage};
use ibscope_sim::{PmaModel, Statistics};

#[expect(dead_code, reason = "it only has to compile")]
fn name_every_variant_and_field(
    (class, model): (Class, PmaModel),
    (message, order): (AgentMessage, AggregatorMessage),
    (settings, statistics): (Settings, Statistics),
) {
    use AggregatorMessage::{Clear, Ignore, Read, Reset, Stored, Welcome};
    use PmaModel::{Absent, DeadWideErrors, Modern, MuteExtended, Old, Redirecting, RefusesClears, WideTraffic};
    let (Class::LidRoutedSmp | Class::Administration | Class::Performance | Class::DirectedSmp) = class;
    let (Old | WideTraffic | Modern | DeadWideErrors | RefusesClears | MuteExtended | Redirecting | Absent) = model;
    let (AgentMessage::Hello { .. } | AgentMessage::Batch { .. } | AgentMessage::Goodbye) = message;
    let (Welcome { .. } | Stored { .. } | Clear { .. } | Read { .. } | Ignore { .. } | Reset { .. }) = order;
    let Settings {
        aggregator: _,
        certs: _,
        state_dir: _,
        spool_megabytes: _,
        exclude: _,
        counters: _,
        subscribe: _,
        sysfs: _,
        log_level: _,
    } = settings;
    let Statistics {
        smps: _,
        pma_queries: _,
        tables: _,
        m_key_violations: _,
        sets: _,
        reports: _,
        report_responses: _,
        most_smps: _,
        most_pma_queries: _,
        most_at_one_node: _,
    } = statistics;
}
