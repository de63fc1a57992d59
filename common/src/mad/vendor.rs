//! The two attributes of Mellanox's management class that are used.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::keys::Key;
use super::packet::attribute;

/// Other vendors give the class another meaning, so their devices are never asked.
pub const MELLANOX: u32 = 0x2c9;

pub fn chip_name(device_id: u16) -> Option<&'static str> {
    Some(match device_id {
        0x1003 => "ConnectX-3",
        0x1007 => "ConnectX-3 Pro",
        0x1011 => "Connect-IB",
        0x1013 => "ConnectX-4",
        0x1017 => "ConnectX-5",
        0x1019 => "ConnectX-5 Ex",
        0x101b => "ConnectX-6",
        0x1021 => "ConnectX-7",
        0x1023 => "ConnectX-8",
        0xa2d6 => "BlueField-2",
        0xa2dc => "BlueField-3",
        0xc738 => "SwitchX",
        0xcb20 => "Switch-IB",
        0xcf08 => "Switch-IB 2",
        0xd2f0 => "Quantum",
        0xd2f2 => "Quantum-2",
        0xd2f4 => "Quantum-3",
        _ => return None,
    })
}

attribute!(GeneralInfo, 0x0017, Vendor);
attribute!(AccessRegister, 0x0051, Vendor);

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct GeneralInfo {
    pub key: U64,
    revision: U16,
    pub device_id: U16,
    hardware: [u8; 24],
    pub uptime_seconds: U32,
    /// The last three are the version, where `firmware` is 0.
    pub short_firmware: [u8; 4],
    build: [u8; 12],
    pub psid: [u8; 16],
    configuration: U32,
    pub firmware: [U32; 3],
    software: [u8; 48],
    pub capabilities: U32,
}

impl GeneralInfo {
    pub const SERVES_REGISTERS: u32 = 1 << 20;

    pub fn request(key: Key) -> Self {
        Self { key: key.0.into(), ..Self::new_zeroed() }
    }
}

/// The modifier is the register's id.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct AccessRegister {
    pub key: U64,
    /// Of the register, in steps of the size of `bytes`.
    pub segment: U16,
    reserved: U16,
    pub bytes: [u8; 220],
}

impl AccessRegister {
    pub fn request(key: Key, index: [u8; 8]) -> Self {
        let mut request = Self { key: key.0.into(), ..Self::new_zeroed() };
        request.bytes[..index.len()].copy_from_slice(&index);
        request
    }
}
