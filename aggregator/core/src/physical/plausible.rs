//! Setting aside what no working hardware would report. It may come from an agent, so all is bounded here.

use std::ops::RangeInclusive;

use ibscope_common::Rate;
use ibscope_common::physical::{Cage, Health, Identity, Label, Lane, Level, Levels, MAX_LANES, PortPhysical, Range};

use crate::topology::sanitize;

const CELSIUS: RangeInclusive<f64> = -45.0..=127.0;
const DBM: RangeInclusive<f64> = -40.0..=13.0;
const MILLIAMPERES: RangeInclusive<f64> = 0.0..=300.0;
const MILLIVOLTS: RangeInclusive<u16> = 2_000..=4_500;
const FASTEST_FAN_RPM: u16 = 50_000;
const MOST_WATTS: u32 = 20_000;

/// How many values have been set aside.
struct SetAside(u64);

impl SetAside {
    fn unless<T>(&mut self, value: &mut Option<T>, makes_sense: impl Fn(&T) -> bool) {
        self.0 += u64::from(value.take_if(|value| !makes_sense(value)).is_some());
    }

    fn outside(&mut self, level: &mut Option<Level>, range: RangeInclusive<f64>) {
        self.unless(level, |level| range.contains(&level.get()));
    }

    /// A link that is up has light on some lane, whatever a module that cannot measure it says.
    fn if_all_dark(&mut self, lanes: &mut [Lane], light: impl Fn(&mut Lane) -> &mut Option<Level>) {
        if lanes.iter_mut().all(|lane| light(lane).is_none_or(Level::is_dark)) {
            lanes.iter_mut().for_each(|lane| self.unless(light(lane), |_| false));
        }
    }

    fn levels(&mut self, levels: &mut Levels, is_up: bool) {
        levels.lanes.truncate(MAX_LANES);
        levels.lanes.shrink_to_fit();
        self.outside(&mut levels.temperature, CELSIUS);
        self.unless(&mut levels.millivolts, |millivolts| MILLIVOLTS.contains(millivolts));
        for lane in &mut levels.lanes {
            self.outside(&mut lane.received, DBM);
            self.outside(&mut lane.sent, DBM);
            self.outside(&mut lane.bias, MILLIAMPERES);
        }
        if is_up {
            self.if_all_dark(&mut levels.lanes, |lane| &mut lane.received);
            self.if_all_dark(&mut levels.lanes, |lane| &mut lane.sent);
            // Nor does a laser shine without current.
            levels
                .lanes
                .iter_mut()
                .filter(|lane| lane.sent.is_none_or(|sent| !sent.is_dark()))
                .for_each(|lane| self.unless(&mut lane.bias, |bias| bias.get() > 0.0));
        }
        let limits = &mut levels.limits;
        self.unless(&mut limits.temperature, |&Range { low, high }| {
            low < high && (40.0..=*CELSIUS.end()).contains(&high.get())
        });
        self.unless(&mut limits.millivolts, |&Range { low, high }| low < high && MILLIVOLTS.contains(&high));
        for light in [&mut limits.received, &mut limits.sent] {
            self.unless(light, |&Range { low, high }| low < high && low.get() < 3.0 && high.get() > -10.0);
        }
        self.unless(&mut limits.bias, |&Range { low, high }| low < high);
    }
}

/// Returns how many values were set aside. `rate` is `None` while the link is down.
pub fn check_port(reading: &mut PortPhysical, rate: Option<Rate>) -> u64 {
    let mut set_aside = SetAside(0);
    if let Some(Cage::Fitted(fitted)) = &mut reading.cage {
        let (module, levels) = &mut **fitted;
        for label in [&mut module.vendor, &mut module.part, &mut module.revision, &mut module.serial] {
            let mut text = Some(*label);
            set_aside.unless(&mut text, |label| label.bytes().iter().all(|byte| (b' '..=b'~').contains(byte)));
            *label = text.map_or_else(Label::default, |label| Label::new(label.bytes()));
        }
        set_aside.levels(levels, rate.is_some());
    }
    set_aside.unless(&mut reading.errors, |errors| errors.bits < u64::MAX);
    set_aside.unless(&mut reading.histogram, |histogram| (1..16).contains(&histogram.correctable));
    if let Some(status) = &mut reading.status {
        status.text = sanitize(&status.text);
    }
    set_aside.0
}

pub fn check_health(health: &mut Health) -> u64 {
    let Health { sensors, fans, supplies } = health;
    let mut set_aside =
        SetAside(sensors.extract_if(.., |sensor| !CELSIUS.contains(&sensor.temperature.get())).count() as u64);
    for sensor in sensors {
        set_aside.outside(&mut sensor.warning, 30.0..=150.0);
    }
    for fan in fans.iter_mut() {
        set_aside.unless(&mut fan.rpm, |&rpm| rpm <= FASTEST_FAN_RPM);
    }
    // A managed switch may give 0 for every fan. One that has none turning says so in its alarms.
    if fans.iter().all(|fan| fan.rpm.is_none_or(|rpm| rpm == 0) && !fan.is_too_slow) {
        fans.iter_mut().for_each(|fan| set_aside.unless(&mut fan.rpm, |_| false));
    }
    for supply in supplies.iter_mut() {
        set_aside.unless(&mut supply.watts, |&watts| watts <= MOST_WATTS);
    }
    // The switch has answered, so it has power.
    if !supplies.iter().any(|supply| supply.is_present && supply.has_power) {
        set_aside.0 += supplies.drain(..).count() as u64;
    }
    set_aside.0
}

pub fn identity(mut identity: Identity) -> Identity {
    let of_product = identity
        .product
        .iter_mut()
        .flat_map(|product| [&mut product.name, &mut product.part, &mut product.revision, &mut product.serial]);
    for text in of_product.chain([&mut identity.psid]).flatten() {
        *text = sanitize(text);
    }
    identity
}
