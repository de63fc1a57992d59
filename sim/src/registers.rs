//! The vendor class of every simulated device.

use ibscope_common::mad::vendor::{AccessRegister, GeneralInfo};
use ibscope_common::mad::{Attribute, Key, Mad, method, status};
use ibscope_common::physical::Medium;
use ibscope_common::registers::Register;
use ibscope_common::registers::device_layouts::{
    FanAlarms, FanSpeed, Fans, General, PowerSupplies, ProductInfo, Sensors, SupplySlot, Temperature,
};
use ibscope_common::registers::module_page::ModulePage;
use ibscope_common::registers::port_layouts::{
    BerLimit, ErrorGroup, HistogramBins, HistogramGroup, LaneMap, LinkDownPage, OperationPage, PortNumber,
    RetransmissionGroup, StatusPage,
};
use ibscope_common::topology::{Node, PortState};
use ibscope_common::{Guid, PortId};
use zerocopy::big_endian::{I16, U16};
use zerocopy::{FromBytes, IntoBytes};

use crate::cables::first_lane;
use crate::hardware::SimDevice;
use crate::signal::code_of;
use crate::sma::reply;
use crate::subnet::Subnet;

const PSID: &str = "SIM_0000000001";
const SLOWEST_FAN_RPM: u16 = 3_000;

/// Changes the register in place, so that its index stays as it was asked.
fn fill<L: FromBytes + IntoBytes + zerocopy::Immutable>(bytes: &mut [u8], change: impl FnOnce(&mut L)) -> Option<()> {
    let (mut layout, _) = L::read_from_prefix(bytes).ok()?;
    change(&mut layout);
    layout.write_to_prefix(bytes).ok()
}

fn padded<const N: usize>(text: impl AsRef<[u8]>, padding: u8) -> [u8; N] {
    std::array::from_fn(|index| text.as_ref().get(index).copied().unwrap_or(padding))
}

/// As on hardware, a switch's local ports are not its ports in the subnet.
fn number_of_local_port(node: &Node, local: u8) -> Option<u8> {
    let number = match node.port_count {
        _ if !node.is_switch() => local,
        ..=41 => Some(local.div_ceil(2)).filter(|_| !local.is_multiple_of(2))?,
        count => (count + 1).checked_sub(local)?,
    };
    (1..=node.port_count).contains(&number).then_some(number)
}

impl Subnet {
    pub fn answer_vendor(&mut self, node: Guid, request: &Mad) -> Option<Mad> {
        let Some(device) = self.devices.get(&node) else { return Some(request.response(status::UNSUPPORTED_CLASS)) };
        let mut asked: AccessRegister = request.get();
        if device.key.is_some_and(|key| key != Key(asked.key.get())) {
            self.vendor_statistics.key_violations += 1;
            return None;
        } else if self.cable_random.f64() < device.busy_share {
            return Some(request.response(status::BUSY));
        }
        match (request.method, request.attribute.get()) {
            (method::GET, GeneralInfo::ID) => return Some(reply(request, &self.general_info(node, device))),
            (method::GET, AccessRegister::ID) if device.serves_registers => {}
            _ => return Some(request.response(status::UNSUPPORTED_ATTRIBUTE)),
        }
        let is_asked = |register: &Register| {
            u32::from(register.id()) == request.modifier.get()
                && register.page().is_none_or(|(at, page)| asked.bytes[at] == page)
        };
        let Some(register) = Register::all().find(is_asked).filter(|register| !device.unserved.contains(register))
        else {
            return Some(request.response(status::UNSUPPORTED_REGISTER));
        };
        if device.ignored.contains(&register) {
            return None;
        }
        let filled = if asked.segment.get() > 0 {
            asked.bytes.fill(0);
            Some(())
        } else if register < Register::General {
            self.fill_port_register(node, register, &mut asked.bytes)
        } else {
            self.fill_device_register(node, register, &mut asked.bytes)
        };
        Some(filled.map_or_else(|| request.response(status::BAD_FIELD), |()| reply(request, &asked)))
    }

    fn general_info(&self, node: Guid, device: &SimDevice) -> GeneralInfo {
        let mut info = GeneralInfo::request(Key::NONE);
        info.device_id.set(self.topology.nodes[&node].device_id);
        info.uptime_seconds.set(device.uptime_seconds(self.now()));
        info.psid = padded(PSID, 0);
        info.firmware = device.firmware.map(Into::into);
        info.capabilities.set(if device.serves_registers { GeneralInfo::SERVES_REGISTERS } else { 0 });
        info
    }

    fn fill_device_register(&self, node: Guid, register: Register, bytes: &mut [u8]) -> Option<()> {
        let device = self.devices.get(&node)?;
        let eighths = |celsius: f64| I16::new((celsius * 8.0) as i16);
        match register {
            Register::General => fill(bytes, |general: &mut General| {
                let info = self.general_info(node, device);
                general.device_id = info.device_id;
                general.uptime_seconds = info.uptime_seconds;
                general.psid = info.psid;
                general.firmware = info.firmware;
            }),
            Register::Product => fill(bytes, |product: &mut ProductInfo| {
                product.serial = padded(&device.serial, 0);
                product.part = padded("SIM-SWITCH", 0);
                product.revision = padded("A2", 0);
                product.name = padded("Simulated switch", 0);
            }),
            Register::Sensors => {
                fill(bytes, |sensors: &mut Sensors| sensors.present.set((1 << device.celsius.len()) - 1))
            }
            Register::Temperature => {
                let (index, &celsius) = device.celsius.iter().enumerate().nth(bytes[3].into())?;
                fill(bytes, |sensor: &mut Temperature| {
                    sensor.now = eighths(celsius);
                    sensor.warning = eighths(if index == 0 { 105.0 } else { 45.0 });
                    sensor.name = padded(if index == 0 { "asic" } else { "ambient" }, 0);
                })
            }
            Register::Fans => {
                fill(bytes, |fans: &mut Fans| fans.tachometers.set(((1 << device.fan_rpm.len()) - 1) << 1))
            }
            Register::FanSpeed => {
                let rpm = *device.fan_rpm.get(usize::from(bytes[0]).checked_sub(1)?)?;
                fill(bytes, |speed: &mut FanSpeed| speed.rpm.set(rpm))
            }
            Register::FanAlarms => fill(bytes, |alarms: &mut FanAlarms| {
                alarms
                    .too_slow
                    .set((1..).zip(&device.fan_rpm).map(|(bit, &rpm)| u16::from(rpm < SLOWEST_FAN_RPM) << bit).sum());
            }),
            _ => fill(bytes, |supplies: &mut PowerSupplies| {
                for (slot, has_power) in
                    supplies.0.iter_mut().zip(device.supplies).filter_map(|(slot, state)| Some((slot, state?)))
                {
                    slot.presence = SupplySlot::PRESENT;
                    slot.power = if has_power { SupplySlot::HAS_POWER } else { 0 };
                    slot.watts.set(1 << 31 | if has_power { 140 } else { 0 });
                    slot.serial = padded(&device.serial, 0);
                    slot.part = padded("SIM-PSU", 0);
                }
            }),
        }
    }

    fn fill_port_register(&mut self, guid: Guid, register: Register, bytes: &mut [u8]) -> Option<()> {
        let node = self.topology.nodes.get(&guid)?;
        let number = if bytes[2] >> 6 == 1 { bytes[1] } else { number_of_local_port(node, bytes[1])? };
        let (port, first_lane) = (PortId::new(guid, number), first_lane(node, number));
        if matches!(register, Register::Errors) {
            self.settle_signal(port);
        }
        let end = self.ends.get(&port);
        let (counts, fec) = (end.map(|end| end.counts.clone()).unwrap_or_default(), end.map(|end| end.fec));
        match register {
            Register::PortNumber => fill(bytes, |found: &mut PortNumber| found.number.set(number.into())),
            Register::LaneMap => fill(bytes, |map: &mut LaneMap| {
                map.width = 4;
                (0..4).zip(&mut map.lanes).for_each(|(lane, mapped)| *mapped = [0, first_lane + lane, 0, 0]);
            }),
            Register::Operation => fill(bytes, |page: &mut OperationPage| page.fec.set(fec.map_or(0, |fec| fec.0))),
            Register::Status => fill(bytes, |page: &mut StatusPage| {
                page.code.set(match self.topology.port(port).map(|port| port.state) {
                    _ if end.is_none_or(|end| end.module.is_none()) => 1024,
                    Some(PortState::Disabled) => 1,
                    Some(PortState::Down) | None => 57,
                    Some(_) => 0,
                });
            }),
            Register::Module => self.fill_module(port, first_lane, bytes),
            Register::LinkDown => fill(bytes, |page: &mut LinkDownPage| {
                let reason = end.map(|end| end.last_down).unwrap_or_default();
                page.local = reason.local;
                page.remote = reason.remote;
            }),
            Register::Errors => fill(bytes, |group: &mut ErrorGroup| {
                group.milliseconds.set(counts.errors.milliseconds);
                group.bits.set(counts.errors.bits);
                group.symbol.set(counts.errors.symbol);
                group.effective.set(counts.errors.effective);
                group.corrected.set(counts.errors.raw.iter().sum());
                group.raw.iter_mut().zip(counts.errors.raw).for_each(|(lane, count)| lane.set(count));
            }),
            Register::Retransmissions => fill(bytes, |group: &mut RetransmissionGroup| {
                group.received.set(counts.codewords.iter().sum::<u64>() + counts.rejected);
                group.rejected.set(counts.rejected);
                group
                    .resent
                    .set(self.peer(port).and_then(|peer| self.ends.get(&peer)).map_or(0, |peer| peer.counts.rejected));
            }),
            Register::Histogram => {
                fill(bytes, |group: &mut HistogramGroup| group.bins = counts.codewords.map(Into::into))
            }
            Register::HistogramBins => {
                let (_, correctable) = code_of(fec?);
                fill(bytes, |bins: &mut HistogramBins| {
                    bins.fec = if correctable == 15 { 1 << 4 } else { 2 << 4 };
                    bins.count = correctable + 1;
                    (0..=correctable).zip(&mut bins.ranges).for_each(|(errors, range)| *range = [0, errors, 0, errors]);
                })
            }
            _ => {
                let warning = if bytes[3] == 0 { self.devices.get(&guid)?.raw_ber_warning } else { [0; 2] };
                fill(bytes, |limit: &mut BerLimit| limit.warning = warning)
            }
        }
    }

    fn fill_module(&mut self, port: PortId, first_lane: u8, bytes: &mut [u8]) -> Option<()> {
        let received = self.received_dbm(port).unwrap_or([-40.0; 4]);
        let Some((module, noise)) = self.ends.get(&port).and_then(|end| Some((end.module.as_ref()?, end.noise_db)))
        else {
            return fill(bytes, |page: &mut ModulePage| page.type_and_vendor = ModulePage::UNPLUGGED << 4);
        };
        let in_microwatts = bytes[4] == 0x20 && !self.devices.get(&port.guid)?.is_coarse;
        let light = |dbm: f64| {
            U16::new(if in_microwatts {
                (1e3 * 10f64.powf(dbm / 10.0)).round() as u16
            } else {
                (dbm.round() as i16).cast_unsigned()
            })
        };
        let mut measured = |dbm: f64| light(dbm + noise * (self.cable_random.f64() - self.cable_random.f64()));
        let identity = module.identity;
        fill(bytes, |page: &mut ModulePage| {
            page.technology = [0, 0x0A, 0x0C, 0, 0][identity.medium as usize];
            page.type_and_vendor = [0, 3, 1, 1, 2][identity.medium as usize] << 4;
            page.length = if identity.decimetres < 64 {
                identity.decimetres as u8
            } else {
                1 << 6 | (identity.decimetres / 10) as u8
            };
            page.form_factor = identity.form_factor.unwrap_or_default();
            page.vendor = padded(identity.vendor.bytes(), b' ');
            page.part = padded(identity.part.bytes(), b' ');
            page.serial = padded(identity.serial.bytes(), b' ');
            page.revision[2..].copy_from_slice(&padded::<2>(identity.revision.bytes(), b' '));
            page.firmware.set(identity.firmware);
            if identity.medium == Medium::PassiveCopper {
                return;
            }
            let (celsius, volts, bias) = (
                |value: f64| I16::new((value * 256.0) as i16),
                |value: f64| U16::new((value * 1e4).round() as u16),
                |value: f64| U16::new((value * 500.0).round() as u16),
            );
            page.temperature = celsius(module.celsius);
            page.temperature_limits = [80.0, -5.0].map(celsius);
            page.supply = volts(module.volts);
            page.supply_limits = [3.63, 2.97].map(volts);
            page.state = 3 << 5;
            page.measured = if identity.medium == Medium::ActiveCopper { 0b11 } else { 0b1_1111 };
            if identity.medium == Medium::ActiveCopper {
                return;
            }
            page.nanometres.set(identity.nanometres);
            page.received_limits = [5.0, -8.0].map(light);
            page.sent_limits = [5.0, -5.0].map(light);
            page.bias_limits = [13.0, 3.0].map(bias);
            for (lane, place) in (usize::from(first_lane)..).take(4).enumerate() {
                page.received[place] = measured(received[lane]);
                page.sent[place] = measured(module.sent_dbm[lane]);
                page.bias[place] = bias(module.bias_milliamperes[lane]);
            }
        })
    }
}
