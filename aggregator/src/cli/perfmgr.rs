//! The layouts of OpenSM's `perfmgr dump_counters`, for scripts that parse them.

use ibscope_common::counter::Counter;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::api::counters::PortView;
use crate::api::status::Status;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Layout {
    Perfmgr,
    /// With tabs, as `dump_counters mach`
    PerfmgrMach,
}

const ERRORS: [(&str, Counter); 13] = [
    ("symbol_err_cnt", Counter::SymbolErrors),
    ("link_err_recover", Counter::LinkErrorRecovery),
    ("link_downed", Counter::LinkDowned),
    ("rcv_err", Counter::RcvErrors),
    ("rcv_rem_phys_err", Counter::RcvRemotePhysicalErrors),
    ("rcv_switch_relay_err", Counter::RcvSwitchRelayErrors),
    ("xmit_discards", Counter::XmitDiscards),
    ("xmit_constraint_err", Counter::XmitConstraintErrors),
    ("rcv_constraint_err", Counter::RcvConstraintErrors),
    ("link_integrity_err", Counter::LocalLinkIntegrityErrors),
    ("buf_overrun_err", Counter::ExcessiveBufferOverrunErrors),
    ("vl15_dropped", Counter::Vl15Dropped),
    ("xmit_wait", Counter::XmitWait),
];
const TRAFFIC: [(&str, Counter); 8] = [
    ("xmit_data", Counter::XmitData),
    ("rcv_data", Counter::RcvData),
    ("xmit_pkts", Counter::XmitPackets),
    ("rcv_pkts", Counter::RcvPackets),
    ("unicast_xmit_pkts", Counter::UnicastXmitPackets),
    ("unicast_rcv_pkts", Counter::UnicastRcvPackets),
    ("multicast_xmit_pkts", Counter::MulticastXmitPackets),
    ("multicast_rcv_pkts", Counter::MulticastRcvPackets),
];

fn as_ctime(time: Timestamp) -> String {
    let zoned = time.to_zoned_datetime(TimeZone::system());
    zoned.strftime("%a %b %e %H:%M:%S %Y").to_string()
}

/// The layout has no way to leave a counter out, so one that cannot be read is 0. Data is in words.
fn count(port: &PortView, counter: Counter) -> u64 {
    port.totals.get(&counter).map_or(0, |total| total / counter.in_named_units(1))
}

fn in_binary_units(amount: u64) -> String {
    let power = amount.checked_ilog(1_024).unwrap_or(0);
    format!("{:.3}{}", amount as f64 / 1_024f64.powi(power as i32), ["", "K", "M", "G", "T", "P", "E"][power as usize])
}

/// `Last Reset` is when the totals began, as it is in OpenSM.
pub fn dump(ports: &[PortView], layout: Layout, status: &Status) -> String {
    let began = as_ctime(status.fabric.first_discovered.unwrap_or(status.started));
    let freshness = 3.0 * status.sweep.interval_seconds.max(status.sweep.seconds);
    let mut text = String::new();
    for (place, port) in ports.iter().enumerate() {
        let (name, guid, number, read) =
            (port.end.name.replace('"', "'"), port.end.guid.0, port.end.port, as_ctime(port.time));
        let active =
            if Timestamp::now().duration_since(port.time).as_secs_f64() <= freshness { "TRUE" } else { "FALSE" };
        let all = || ERRORS.iter().chain(&TRAFFIC);
        match layout {
            Layout::PerfmgrMach => {
                if place == 0 || ports[place - 1].end.guid != port.end.guid {
                    text += "\nName\tGUID\tActive\tPort\tLast Reset\tLast Error Update\tLast Data Update";
                    text.extend(
                        all()
                            .map(|(label, _)| format!("\t{}", label.replace("integrity", "int")))
                            .chain(["\n".to_owned()]),
                    );
                }
                text += &format!("{name}\t{guid:#x}\t{active}\t{number}\t{began}\t{read}\t{read}");
                text.extend(all().map(|&(_, counter)| format!("\t{}", count(port, counter))).chain(["\n".to_owned()]));
            }
            Layout::Perfmgr => {
                let line = |label: &str, value: &dyn std::fmt::Display| format!("     {label:<21}: {value}\n");
                text += &format!("\"{name}\" {guid:#x} active {active} port {number}\n");
                text.extend([line("Last Reset", &began), line("Last Error Update", &read)]);
                text.extend(ERRORS.map(|(label, counter)| line(label, &count(port, counter))));
                text += &line("Last Data Update", &read);
                text.extend(TRAFFIC.map(|(label, counter)| {
                    let (raw, unit) = (count(port, counter), if counter.in_named_units(1) > 1 { "B" } else { "" });
                    line(label, &format!("{raw} ({}{unit})", in_binary_units(counter.in_named_units(raw))))
                }));
            }
        }
    }
    text
}
