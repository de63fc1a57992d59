//! Reading a port's gauges.

use ibscope_common::PortId;
use ibscope_core::format::Gauge;
use ibscope_core::model::shard_of;

use super::{damaged, gauge_table, head, tier};
use crate::StoreError;
use crate::archive::Archive;
use crate::read::Window;
use crate::tier::{Day, GAUGE_TABLES, Tier};

impl Archive {
    /// Those after `window.since` and up to `window.until`, oldest first.
    pub fn gauges(&self, port: PortId, window: Window) -> Result<Vec<Gauge>, StoreError> {
        let mut gauges = self.with_quarantine(|| self.gauges_near(port, window))?;
        gauges.retain(|gauge| gauge.port == port && gauge.time > window.since && gauge.time <= window.until);
        gauges.sort_by_key(|gauge| gauge.time);
        Ok(gauges)
    }

    fn gauges_near(&self, port: PortId, window: Window) -> Result<Vec<Gauge>, StoreError> {
        let (heads, mut gauges) = (self.heads()?, Vec::new());
        for db in heads.values() {
            for entry in db.scan(&[head::GAUGES, &[shard_of(port.guid)]].concat(), &[]) {
                gauges.extend(gauge_table::unpack(&entry?.1).map_err(damaged(db.path()))?);
            }
        }
        for path in Tier::Rollups.paths(&self.path)? {
            let days = Day::of(window.since)..=Day::of(window.until);
            let Some(day) = tier::first_day(&path).filter(|day| days.contains(day)) else { continue };
            let Some(db) = self.db_cache.open_existing(&path)? else { continue };
            for entry in db.scan(&day.key(GAUGE_TABLES, &tier::port_key(port)), &[]) {
                let (number, table) = entry?;
                // A head that is still there has been copied early, and has been read already.
                if !heads.keys().any(|head| head.to_be_bytes() == number[..]) {
                    gauges.extend(gauge_table::unpack(&table).map_err(damaged(&path))?);
                }
            }
        }
        Ok(gauges)
    }
}
