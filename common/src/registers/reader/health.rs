//! A switch's temperatures, fans and power supplies.

use crate::physical::{Fan, Health, ReadFailure, Sensor};
use crate::registers::access::Access;
use crate::registers::device_layouts::{FanAlarms, FanSpeed, Fans, PowerSupplies, Sensors, Temperature};
use crate::registers::list::Index;

pub async fn read(access: &mut Access<'_>) -> Result<Health, ReadFailure> {
    let (sensors, fans) = (sensors(access).await?, fans(access).await?);
    let slots = access.read::<PowerSupplies>(Index::default()).await?;
    let mut supplies: Vec<_> =
        (0..).zip(slots.iter().flat_map(|slots| &slots.0)).map(|(index, slot)| slot.supply(index)).collect();
    // A managed switch may leave the whole register empty.
    if !supplies.iter().any(|supply| supply.is_present) {
        supplies.clear();
    }
    Ok(Health { sensors, fans, supplies })
}

fn set_bits(mask: u64) -> impl Iterator<Item = u8> {
    (0..63).filter(move |bit| mask >> bit & 1 == 1)
}

async fn sensors(access: &mut Access<'_>) -> Result<Vec<Sensor>, ReadFailure> {
    const CHIP: u64 = 1;
    let present = access.read::<Sensors>(Index::default()).await?.map_or(0, |sensors| sensors.present.get());
    let mut sensors = Vec::new();
    for index in set_bits(present | CHIP) {
        sensors.extend(
            access.read::<Temperature>(Index::default().item(index)).await?.and_then(|read| read.sensor(index)),
        );
    }
    Ok(sensors)
}

async fn fans(access: &mut Access<'_>) -> Result<Vec<Fan>, ReadFailure> {
    let Some(Fans { tachometers, .. }) = access.read(Index::default()).await? else { return Ok(Vec::new()) };
    let alarms = access.read::<FanAlarms>(Index::default()).await?;
    let [too_slow, too_fast] = alarms.map_or([0; 2], |alarms| [alarms.too_slow.get(), alarms.too_fast.get()]);
    let mut fans = Vec::new();
    for index in set_bits(tachometers.get().into()) {
        let rpm = access.read::<FanSpeed>(Index::default().item(index)).await?.map(|speed| speed.rpm.get());
        fans.push(Fan { index, rpm, is_too_slow: too_slow >> index & 1 == 1, is_too_fast: too_fast >> index & 1 == 1 });
    }
    Ok(fans)
}
