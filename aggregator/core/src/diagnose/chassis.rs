//! A switch's fans, power supplies and heat, by its own limits.

use ibscope_common::physical::{Fan, Sensor};

use super::findings::Findings;
use crate::model::{ProblemKind, Severity};
use crate::physical::Device;

/// A switch that was too hot stays so until it is this much cooler.
const COOLING_CELSIUS: f64 = 3.0;

fn hot_sensors(device: &Device, is_lasting: bool) -> impl Iterator<Item = &Sensor> {
    let slack = if is_lasting { COOLING_CELSIUS } else { 0.0 };
    let all = device.health.iter().flat_map(|(health, _)| &health.sensors);
    all.filter(move |sensor| sensor.warning.is_some_and(|warning| sensor.temperature.get() >= warning.get() - slack))
}

fn fans(device: &Device) -> impl Iterator<Item = &Fan> {
    device.health.iter().flat_map(|(health, _)| &health.fans)
}

pub fn has_symptom(device: &Device, is_lasting: bool) -> bool {
    hot_sensors(device, is_lasting).next().is_some()
        || fans(device).any(|fan| fan.has_failed())
        || device.failed_supplies().next().is_some()
}

pub fn examine(findings: &mut Findings) {
    let switches = findings.prior.suspects.all().filter(|(port, _)| port.port == 0);
    for (switch, seen) in switches.filter_map(|(switch, suspect)| Some((switch, suspect.levels?))) {
        let Some(device) = findings.fabric.physical.device(switch.guid) else { continue };
        let (name, patience) = (findings.name(switch), findings.until_confirmed(seen.are_confirmed()));
        let product = device.identity.as_ref().and_then(|(identity, _)| identity.product.as_ref());
        let model = product.and_then(|product| {
            Some(format!("The switch is a {}, serial {}", product.part.as_ref()?, product.serial.as_ref()?))
        });
        let mut add = |kind, severity, summary: String, evidence: Vec<String>, action: String| {
            findings
                .add(kind, severity, &[switch], summary)
                .evidence(evidence)
                .evidence(model.clone())
                .since(seen.first)
                .after(patience)
                .action(action);
        };

        let is_lasting = seen.are_confirmed();
        let describe = |sensor: &Sensor| {
            format!(
                "Its {} is at {:.0} °C, and it warns at {:.0} °C",
                sensor.title(),
                sensor.temperature.get(),
                sensor.warning.map_or(0.0, |warning| warning.get())
            )
        };
        let hot: Vec<String> = hot_sensors(device, is_lasting).map(describe).collect();
        if !hot.is_empty() {
            add(
                ProblemKind::HotSwitch,
                Severity::Critical,
                format!("The switch {name} is too hot"),
                hot,
                "Check its fans, its airflow and the room's cooling before it shuts down".to_owned(),
            );
        }

        let describe = |fan: &Fan| {
            let how = if fan.rpm == Some(0) {
                "has stopped"
            } else if fan.is_too_fast {
                "is too fast"
            } else {
                "is too slow"
            };
            format!(
                "Tachometer {} {how}{}",
                fan.index,
                fan.rpm.filter(|&rpm| rpm > 0).map(|rpm| format!(", at {rpm} rpm")).unwrap_or_default()
            )
        };
        let failed: Vec<String> = fans(device).filter(|fan| fan.has_failed()).map(describe).collect();
        if !failed.is_empty() {
            let severity =
                if 2 * failed.len() >= fans(device).count() { Severity::Critical } else { Severity::Warning };
            add(
                ProblemKind::Fan,
                severity,
                format!("A fan of the switch {name} has failed"),
                failed,
                "Replace the fan unit whose light shows the fault".to_owned(),
            );
        }

        let failed: Vec<String> = device
            .failed_supplies()
            .map(|supply| {
                let part = [&supply.part, &supply.serial]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .reduce(|part, serial| format!("{part}, serial {serial}"));
                let state = if supply.is_present { "gives no power" } else { "has been taken out" };
                format!(
                    "Supply {} {state}{}",
                    supply.index + 1,
                    part.map(|part| format!(": {part}")).unwrap_or_default()
                )
            })
            .collect();
        if !failed.is_empty() {
            let action =
                format!("Check its cord and its feed, and then replace it. If that is meant: ibscope forget {name}");
            add(
                ProblemKind::PowerSupply,
                Severity::Warning,
                format!("The switch {name} has lost a power supply"),
                failed,
                action,
            );
        }
    }
}
