//! The PortInfo that changes a switch's port, and leaves all else as it is.

use super::smp::PortInfo;
use crate::topology::PortState;
use crate::{Lid, Speed};

pub const POLLING: u8 = 2;
pub const DISABLED: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortChange {
    Disable,
    Enable,
    Reset,
    /// Enables the speeds up to this one, or all that the port has, and retrains.
    Speed(Option<Speed>),
}

impl PortChange {
    /// What to Set on a port that reads as `now`, or `None` if it is so already. `holder` is port 0.
    pub fn request(self, now: &PortInfo, holder: &PortInfo) -> Result<Option<PortInfo>, String> {
        let physical = match (self, now.state() == PortState::Disabled) {
            (Self::Disable, true) | (Self::Enable, false) => return Ok(None),
            (Self::Reset, true) => return Err("it is disabled, and a reset would enable it".to_owned()),
            (Self::Speed(_), true) => 0,
            (Self::Disable, false) => DISABLED,
            _ => POLLING,
        };
        // In each of these fields, 0 changes nothing.
        let mut request = now.clone();
        request.speed_supported_and_state &= 0xF0;
        request.physical_state_and_default = physical << 4 | now.physical_state_and_default & 15;
        request.speed_active_and_enabled &= 0xF0;
        request.extended_speeds_2 &= !7;
        (request.width_enabled, request.extended_enabled) = (0, 0);
        // These ports have no LIDs, but some switches refuse a Set whose LIDs are not valid.
        for (lid, own) in [(&mut request.lid, holder.lid), (&mut request.sm_lid, holder.sm_lid)] {
            if !Lid(lid.get()).is_unicast() {
                lid.set(own.get().max(1));
            }
        }
        if let Self::Speed(fastest) = self {
            let [legacy, extended] = enabled_speeds(now, holder, fastest)?;
            request.speed_active_and_enabled |= legacy;
            request.extended_enabled = extended;
        }
        Ok(Some(request))
    }
}

fn enabled_speeds(port: &PortInfo, holder: &PortInfo, fastest: Option<Speed>) -> Result<[u8; 2], String> {
    if fastest == Some(Speed::Fdr10) || (holder.has_extended_speeds_2() && port.extended_speeds_2 >> 3 & 3 != 0) {
        return Err("FDR10, and ports that can do XDR, need the vendor's tools".to_owned());
    }
    let extended = if holder.has_extended_speeds() { port.extended_active_and_supported & 15 } else { 0 };
    let tables =
        [(&PortInfo::SPEED_BITS[..], port.speed_supported_and_state >> 4), (&PortInfo::EXTENDED_SPEED_BITS, extended)];
    let supported = tables.map(|(table, mask)| table.iter().filter(move |(bit, _)| bit & mask != 0));
    if let Some(speed) = fastest.filter(|&speed| !supported.clone().into_iter().flatten().any(|entry| entry.1 == speed))
    {
        return Err(format!("it does not support {speed}"));
    }
    let [legacy, wanted] = supported.map(|speeds| {
        speeds.filter(|entry| fastest.is_none_or(|fastest| entry.1 <= fastest)).map(|entry| entry.0).sum()
    });
    Ok([legacy, if wanted == 0 && extended != 0 { PortInfo::NO_EXTENDED_SPEED } else { wanted }])
}

#[cfg(test)]
mod tests {
    use zerocopy::{FromBytes, IntoBytes};

    use super::*;

    /// The bytes that a Set has in place of those of an active port that can do all up to HDR.
    fn changed(change: PortChange, physical: u8) -> Result<Vec<(usize, u8)>, String> {
        let mut bytes = [0x11; 64];
        for (at, value) in [(22, 0x40), (32, 0x74), (33, physical << 4 | 2), (35, 0x47), (56, 0), (62, 0x47), (63, 7)] {
            bytes[at] = value;
        }
        let port = PortInfo::read_from_bytes(&bytes).unwrap();
        let request = change.request(&port, &port)?.unwrap_or(port);
        Ok(request.as_bytes().iter().copied().enumerate().filter(|&(at, byte)| bytes[at] != byte).collect())
    }

    #[test]
    fn a_set_touches_only_the_states_and_what_is_enabled() {
        let set =
            |physical, legacy, extended| Ok(vec![(29, 0), (32, 0x70), (33, physical), (35, legacy), (63, extended)]);
        assert_eq!(changed(PortChange::Disable, 5), set(0x32, 0x40, 0));
        assert_eq!(changed(PortChange::Enable, 3), set(0x22, 0x40, 0));
        assert_eq!(changed(PortChange::Speed(Some(Speed::Ddr)), 5), set(0x22, 0x43, 30));
        assert_eq!(changed(PortChange::Speed(Some(Speed::Edr)), 3).unwrap()[2..], [(33, 0x02), (63, 3)]);
    }

    #[test]
    fn what_is_so_already_or_cannot_be_is_not_sent() {
        assert_eq!([changed(PortChange::Enable, 5), changed(PortChange::Disable, 3)], [Ok(vec![]), Ok(vec![])]);
        assert!(changed(PortChange::Reset, 3).unwrap_err().contains("would enable it"));
        assert_eq!(changed(PortChange::Speed(Some(Speed::Ndr)), 5).unwrap_err(), "it does not support NDR");
    }
}
