//! What one end's latest reading shows, before anything is blamed for it.

use ibscope_common::physical::{BerKind, Lane, Level, Levels, Range};

use crate::diagnose::rules::Rules;
use crate::physical::{ErrorRates, PhysicalPort};

/// Light this near to the module's own alarm is too little, whatever it was before.
const ALARM_MARGIN_DB: f64 = 1.0;
/// Multimode fibre is short. Over a longer wavelength a large loss may be meant.
const LONGEST_MULTIMODE_NANOMETRES: u16 = 1_000;
/// With fewer, a rate is chance.
const FEWEST_ERRORS: u64 = 10;
/// A raw BER must also be so many times that of the port's like.
const TIMES_ITS_LIKE: f64 = 10.0;

/// The limits, which are a little easier to reach for an end that has reached them before.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub rules: &'a Rules,
    pub is_lasting: bool,
}

/// A raw BER that has stayed far above its own past for a whole round.
#[derive(Clone, Copy)]
pub struct LastingRise {
    /// The raw BER of the port's like, if it has enough.
    pub like: Option<f64>,
}

/// The lane with the least light to spare.
#[derive(Clone, Copy, Debug)]
pub struct Dimming {
    /// From 0.
    pub lane: usize,
    pub dbm: f64,
    /// Below its baseline, if it has one.
    pub fall_db: Option<f64>,
    pub alarm_dbm: Option<f64>,
}

impl Dimming {
    pub fn is_alarming(self) -> bool {
        self.alarm_dbm.is_some_and(|alarm| self.dbm < alarm) || Level::new(self.dbm).is_dark()
    }

    fn is_near_alarm(self, slack: f64) -> bool {
        self.alarm_dbm.is_some_and(|alarm| self.dbm < alarm + ALARM_MARGIN_DB + slack)
    }

    /// As in "-3.1 dBm on lane 2, 4.0 dB less than at first".
    pub fn words(self) -> String {
        if Level::new(self.dbm).is_dark() {
            return format!("no light on lane {}", self.lane + 1);
        }
        let fall = self.fall_db.filter(|&fall| fall >= 0.5).map(|fall| format!(", {fall:.1} dB less than at first"));
        format!("{:.1} dBm on lane {}{}", self.dbm, self.lane + 1, fall.unwrap_or_default())
    }
}

fn lanes_of(
    end: &PhysicalPort,
    light: fn(&Lane) -> Option<Level>,
    usual: impl Fn(usize) -> Option<Level>,
    limits: Option<Range<Level>>,
) -> Vec<Dimming> {
    let lanes = &end.levels.lanes;
    // A link that is meant to be narrow has all its other lanes turned off.
    let are_others_off = lanes.iter().skip(end.active_lanes()).all(|lane| light(lane).is_none_or(Level::is_dark));
    let used = lanes.iter().take(if are_others_off { end.active_lanes() } else { lanes.len() });
    let dimming = |(lane, read): (usize, &Lane)| {
        let dbm = light(read)?.get();
        Some(Dimming {
            lane,
            dbm,
            fall_db: usual(lane).map(|usual| usual.get() - dbm),
            alarm_dbm: limits.map(|limits| limits.low.get()),
        })
    };
    used.enumerate().filter_map(dimming).collect()
}

pub fn sent(end: &PhysicalPort) -> Vec<Dimming> {
    lanes_of(end, |lane| lane.sent, |lane| end.baseline.sent(lane), end.levels.limits.sent)
}

pub fn received(end: &PhysicalPort) -> Vec<Dimming> {
    lanes_of(end, |lane| lane.received, |lane| end.baseline.received(lane), end.levels.limits.received)
}

/// The one that has fallen most, or else the darkest.
pub fn worst(lanes: impl IntoIterator<Item = Dimming>) -> Option<Dimming> {
    let badness = |lane: &Dimming| lane.fall_db.filter(|&fall| fall >= 1.0).unwrap_or(0.0) * 1e3 - lane.dbm;
    lanes.into_iter().max_by(|one, other| badness(one).total_cmp(&badness(other)))
}

/// What is lost on the way to this lane of the receiver.
pub fn loss_db(lane: Dimming, sender: &PhysicalPort) -> Option<f64> {
    Some(sender.levels.lanes.get(lane.lane)?.sent.filter(|_| sender.rate.is_some())?.get() - lane.dbm)
}

#[derive(Clone, Copy, Debug)]
pub struct Heat {
    pub celsius: f64,
    pub alarm: Option<f64>,
}

impl Judge<'_> {
    fn slack_db(self) -> f64 {
        if self.is_lasting { 0.5 } else { 0.0 }
    }

    /// Light in whole dBm can be off by one.
    pub fn fade_db<'a>(self, ends: impl IntoIterator<Item = &'a PhysicalPort>) -> f64 {
        let is_coarse = ends.into_iter().any(|end| end.levels.is_coarse);
        self.rules.light_fade_db + if is_coarse { 1.0 - 2.0 * self.slack_db() } else { -self.slack_db() }
    }

    fn is_dim(self, lane: Dimming, fade_db: f64) -> bool {
        lane.is_alarming() || lane.is_near_alarm(self.slack_db()) || lane.fall_db.is_some_and(|fall| fall >= fade_db)
    }

    pub fn weak_sending(self, end: &PhysicalPort) -> Option<Dimming> {
        worst(sent(end).into_iter().filter(|&lane| self.is_dim(lane, self.fade_db([end]))))
    }

    pub fn weak_reception(self, end: &PhysicalPort, sender: Option<&PhysicalPort>) -> Option<Dimming> {
        let is_multimode =
            end.module().is_some_and(|module| (1..LONGEST_MULTIMODE_NANOMETRES).contains(&module.nanometres));
        let loses_too_much = |lane| {
            is_multimode
                && sender
                    .and_then(|sender| loss_db(lane, sender))
                    .is_some_and(|loss| loss >= self.rules.light_loss_db - self.slack_db())
        };
        let fade_db = self.fade_db([end].into_iter().chain(sender));
        worst(received(end).into_iter().filter(|&lane| self.is_dim(lane, fade_db) || loses_too_much(lane)))
    }

    pub fn heat(self, levels: &Levels) -> Option<Heat> {
        let (celsius, alarm) = (levels.temperature?.get(), levels.limits.temperature.map(|limits| limits.high.get()));
        let limit = alarm.map_or(self.rules.module_max_celsius, |alarm| alarm - self.rules.module_heat_margin);
        (celsius >= limit - if self.is_lasting { 2.0 } else { 0.0 }).then_some(Heat { celsius, alarm })
    }

    /// Whether its own readings show anything. `peer` is the other end's, if that was read lately.
    pub fn has_symptom(self, end: &PhysicalPort, peer: Option<&PhysicalPort>) -> bool {
        self.heat(&end.levels).is_some()
            || module_fault(&end.levels).is_some()
            || self.weak_sending(end).is_some()
            || self.weak_reception(end, peer).is_some()
    }

    /// Whether its raw BER is far above its own past, and high enough to matter.
    pub fn has_ber_risen(self, end: &PhysicalPort) -> bool {
        end.rates.zip(end.baseline.raw_ber()).is_some_and(|(rates, usual)| {
            rates.ber(BerKind::Raw) >= (usual * self.rules.raw_ber_rise).max(least_telling_ber(end))
        })
    }

    /// Why error correction is working too hard, in words that follow the port's name.
    pub fn strain(self, end: &PhysicalPort, rise: Option<LastingRise>) -> Option<String> {
        let rates = end.rates.as_ref()?;
        let raw = rates.ber(BerKind::Raw);
        let rise = rise.filter(|rise| rise.like.is_none_or(|like| raw >= like * TIMES_ITS_LIKE));
        let risen = rise.zip(end.baseline.raw_ber()).map(|(rise, usual)| {
            let like = rise.like.map(|like| format!(", and similar links have {like:.0e}")).unwrap_or_default();
            format!("has a raw BER of {raw:.1e}; at first it had {usual:.0e}{like}")
        });
        let fault =
            end.baseline.ber_of_fault.filter(|&fault| raw >= (f64::from(fault) / 3.0).max(least_telling_ber(end)));
        let as_before = fault
            .map(|fault| format!("has a raw BER of {raw:.1e}; before the part was moved, the fault made {fault:.0e}"));
        self.near_fec_limit(end, rates).or_else(|| over_own_limit(end, rates)).or(risen).or(as_before)
    }

    fn near_fec_limit(self, end: &PhysicalPort, rates: &ErrorRates) -> Option<String> {
        // What cannot be corrected is then not lost, and costs only bandwidth.
        if end.fec.is_some_and(|fec| fec.retransmits()) {
            let percent = f64::from(rates.rejected_share?) * 100.0;
            return (percent >= self.rules.retransmitted_percent)
                .then(|| format!("has {percent:.2}% of its codewords sent again"));
        }
        let (worst, correctable) = (rates.worst_codeword?, end.histogram?.correctable);
        let is_near = f64::from(worst) * 100.0 >= f64::from(correctable) * self.rules.fec_used_percent;
        is_near
            .then(|| format!("has had to correct {worst} symbols in one codeword, and FEC can correct {correctable}"))
    }
}

/// Three decades below the raw BER at which each code begins to lose codewords.
fn least_telling_ber(end: &PhysicalPort) -> f64 {
    if end.histogram.is_some_and(|histogram| histogram.correctable < 15) { 1e-8 } else { 2e-7 }
}

fn over_own_limit(end: &PhysicalPort, rates: &ErrorRates) -> Option<String> {
    BerKind::ALL.into_iter().find_map(|kind| {
        let (ber, limit) = (rates.ber(kind), end.ber_limits.of(kind)?);
        (rates.errors(kind) >= FEWEST_ERRORS && ber > limit).then(|| {
            format!("is above the device's own limit of {limit:.0e} for the {} BER, with {ber:.1e}", kind.name())
        })
    })
}

/// What is outside the module's own limits, but for heat and too little light, in words that follow its name.
pub fn module_fault(levels: &Levels) -> Option<String> {
    let Levels { limits, lanes, .. } = levels;
    let supply =
        levels.millivolts.zip(limits.millivolts).filter(|(read, limits)| !(limits.low..=limits.high).contains(read));
    let supply = supply.map(|(read, Range { low, high })| {
        format!("has a supply of {read} mV, and its limits are {low} and {high} mV")
    });
    let of_lane = |(number, lane): (usize, &Lane)| {
        let is_lit = lane.sent.is_some_and(|sent| !sent.is_dark());
        let bias =
            lane.bias.zip(limits.bias).filter(|&(bias, limits)| bias > limits.high || (is_lit && bias < limits.low));
        let bias = bias.map(|(bias, Range { low, high })| {
            format!(
                "has a laser bias of {} mA on lane {number}, and its limits are {} and {} mA",
                bias.get(),
                low.get(),
                high.get()
            )
        });
        let too_bright = lane.sent.zip(limits.sent).filter(|&(sent, limits)| sent > limits.high);
        bias.or(too_bright.map(|(sent, limits)| {
            format!("sends {:.1} dBm on lane {number}, above its limit of {:.1} dBm", sent.get(), limits.high.get())
        }))
    };
    levels
        .is_faulty
        .then(|| "reports a fault of its own".to_owned())
        .or(supply)
        .or_else(|| (1..).zip(lanes).find_map(of_lane))
}
