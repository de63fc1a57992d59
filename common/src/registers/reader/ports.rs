//! The ports of one device.

use crate::physical::{
    BerKind, BerLimits, Cage, DownReason, FecMode, MAX_LANES, PortPhysical, PortQuery, ReadFailure, Retransmissions,
};
use crate::registers::access::Access;
use crate::registers::list::{Index, Register};
use crate::registers::module_page::{LightUnit, ModuleLanes, ModulePage};
use crate::registers::port_layouts::{
    BerLimit, BinMeanings, ErrorGroup, HistogramBins, HistogramGroup, LaneMap, LinkDownPage, OperationPage, PortNumber,
    RetransmissionGroup, StatusPage,
};

/// Quantum-3 has the most.
const HIGHEST_LOCAL_PORT: u8 = 148;

/// What holds of a port until its link changes.
#[derive(Clone, Copy, Default)]
struct Training {
    is_up: bool,
    lanes: [Option<ModuleLanes>; MAX_LANES],
    fec: Option<FecMode>,
    bins: Option<BinMeanings>,
    ber_limits: BerLimits,
    last_down: Option<DownReason>,
}

#[derive(Default)]
pub struct PortReader {
    /// The number in the subnet of each local port from 1 on, as far as they have been asked. 0 if it has none.
    numbers: Vec<u8>,
    /// By the port's number.
    trainings: Vec<Option<Training>>,
    unit: Option<LightUnit>,
}

impl PortReader {
    pub async fn read(
        &mut self,
        access: &mut Access<'_>,
        query: PortQuery,
        is_switch: bool,
    ) -> Result<PortPhysical, ReadFailure> {
        let Some(index) = self.index_of(access, query.number, is_switch).await? else {
            return Ok(PortPhysical::default());
        };
        let (place, is_up) = (usize::from(query.number), query.lanes > 0);
        if self.trainings.len() <= place {
            self.trainings.reserve_exact(place + 1 - self.trainings.len());
            self.trainings.resize(place + 1, None);
        }
        let known = self.trainings[place].take().filter(|known| !query.has_changed && known.is_up == is_up);
        let training = match known {
            Some(known) => known,
            None => learn(access, index, is_up).await?,
        };
        self.trainings[place] = Some(training);

        let Training { fec, ber_limits, last_down, .. } = training;
        let mut port = PortPhysical { fec, ber_limits, last_down, ..PortPhysical::default() };
        port.cage = self.cage(access, index, &training, query.lanes, is_switch).await?;
        if !is_up {
            if port.cage != Some(Cage::Empty) {
                port.status = access.read::<StatusPage>(index).await?.map(|page| page.status());
            }
            return Ok(port);
        }
        port.errors = access.read::<ErrorGroup>(index).await?.map(|group| group.counts());
        if let Some(bins) = training.bins {
            port.histogram = access.read::<HistogramGroup>(index).await?.map(|group| bins.histogram(&group));
        }
        if fec.is_some_and(FecMode::retransmits) {
            port.retransmissions = access.read::<RetransmissionGroup>(index).await?.map(|group| Retransmissions {
                received: group.received.get(),
                rejected: group.rejected.get(),
                resent: group.resent.get(),
            });
        }
        Ok(port)
    }

    /// A switch's firmware has port numbers of its own. `None` if the port has none.
    async fn index_of(
        &mut self,
        access: &mut Access<'_>,
        number: u8,
        is_switch: bool,
    ) -> Result<Option<Index>, ReadFailure> {
        // To PPCNT, 255 is all ports.
        if !(1..u8::MAX).contains(&number) {
            return Ok(None);
        }
        if !is_switch {
            return Ok(Some(Index { port: number, ..Index::default() }));
        }
        while access.supports.may_serve(Register::PortNumber) && !self.numbers.contains(&number) {
            let port = self.numbers.len() as u8 + 1;
            if port > HIGHEST_LOCAL_PORT {
                if self.numbers.iter().all(|&number| number == 0) {
                    access.supports.give_up(Register::PortNumber);
                }
                break;
            }
            let found = access.read::<PortNumber>(Index { port, ..Index::default() }).await?;
            self.numbers.push(found.and_then(|found| u8::try_from(found.number.get() & 0x3FF).ok()).unwrap_or(0));
        }
        Ok(match self.numbers.iter().position(|&known| known == number) {
            Some(place) => Some(Index { port: place as u8 + 1, ..Index::default() }),
            None if access.supports.may_serve(Register::PortNumber) => None,
            None => Some(Index { port: number, is_ib_number: true, item: 0 }),
        })
    }

    async fn cage(
        &mut self,
        access: &mut Access<'_>,
        index: Index,
        training: &Training,
        active_lanes: u8,
        is_switch: bool,
    ) -> Result<Option<Cage>, ReadFailure> {
        let Some(page) = access.read::<ModulePage>(index.item(1)).await? else { return Ok(None) };
        // Old firmware ignores the wish for microwatts, and then answers both ways alike.
        if self.unit.is_none()
            && page.has_light_limits()
            && let Some(plain) = access.read::<ModulePage>(index).await?
            && plain.serial == page.serial
        {
            self.unit = Some(if plain.received_limits == page.received_limits {
                LightUnit::WholeDbm
            } else {
                LightUnit::Microwatts
            });
        }
        let mut lanes: Vec<ModuleLanes> = training.lanes.into_iter().flatten().collect();
        // With no map, only a port that has its whole cage can know its lanes.
        if lanes.is_empty() && usize::from(active_lanes) == MAX_LANES && (page.has_four_lanes() || !is_switch) {
            lanes.extend((0..active_lanes).map(|lane| ModuleLanes { receiving: lane, sending: lane }));
        }
        Ok(page.cage(&lanes, self.unit))
    }
}

async fn learn(access: &mut Access<'_>, index: Index, is_up: bool) -> Result<Training, ReadFailure> {
    // First, since the next down overwrites it.
    let last_down =
        access.read::<LinkDownPage>(index).await?.map(|page| DownReason { local: page.local, remote: page.remote });
    let mut training = Training { is_up, last_down, ..Training::default() };
    if !index.is_ib_number
        && let Some(map) = access.read::<LaneMap>(index).await?
    {
        training.lanes.iter_mut().zip(map.module_lanes()).for_each(|(lane, mapped)| *lane = Some(mapped));
    }
    if !is_up {
        return Ok(training);
    }
    training.fec = access.read::<OperationPage>(index).await?.map(|page| FecMode(page.fec.get()));
    if training.fec != Some(FecMode::NONE) {
        training.bins = access.read::<HistogramBins>(index).await?.and_then(|bins| bins.meanings());
    }
    for kind in BerKind::ALL {
        let limit = access.read::<BerLimit>(index.item(BerLimit::item_of(kind))).await?;
        training.ber_limits.0[kind as usize] = limit.and_then(|limit| limit.lowest());
    }
    Ok(training)
}
