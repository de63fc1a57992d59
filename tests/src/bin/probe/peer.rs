//! A PMA and an SA on a second descriptor of the same port. It has its bytes from the offsets in
//! `ib_user_mad.h` and the specification, and shares no layout with the product.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use ibscope_common::{Descriptor, Readiness};

pub const TABLE_RECORDS: u16 = 300;
pub const SYMBOL_ERRORS: u16 = 0x1234;
/// Requests for this port get no answer.
pub const SILENT_PORT: u8 = 9;
pub const SA_KEY: u64 = 0x0102_0304_0506_0708;
/// The size of the umad header, where the MAD starts.
const MAD: usize = 64;

fn register(device: &Descriptor, class: u8, version: u8, methods: u64, rmpp: u8) {
    let mut request = [0u8; 40];
    request[4..8].copy_from_slice(&1u32.to_ne_bytes());
    (request[8], request[9], request[36]) = (class, version, rmpp);
    request[16..24].copy_from_slice(&methods.to_ne_bytes());
    device.umad_ioctl(4, &mut request).unwrap();
}

/// Serves until the device is removed. The channel has the method of each ReportResp that comes.
pub fn start() -> mpsc::Receiver<u8> {
    let device = Descriptor::open_device(Path::new("/dev/infiniband/umad0")).unwrap();
    register(&device, 4, 1, 1 << 0x01, 0);
    register(&device, 3, 2, 1 << 0x02 | 1 << 0x12, 1);
    let (responses, received) = mpsc::channel();
    std::thread::spawn(move || {
        while !matches!(device.wait_readable(Duration::from_secs(1)), Readiness::Broken) {
            let mut frame = vec![0; MAD + 256];
            if device.read(&mut frame).is_err() || frame[4..8] != [0; 4] {
                continue;
            }
            if frame[MAD + 3] & 0x80 != 0 {
                let _ = responses.send(frame[MAD + 3]);
            }
            answers(frame).iter().for_each(|answer| drop(device.write(answer)));
        }
    });
    received
}

/// The header of a request has its sender's address, so it serves for the answer as it is.
fn answers(mut frame: Vec<u8>) -> Vec<Vec<u8>> {
    let wait = |frame: &mut Vec<u8>| frame[8..12].copy_from_slice(&5_000u32.to_ne_bytes());
    match (frame[MAD + 1], frame[MAD + 3]) {
        (4, 0x01) if frame[MAD + 65] != SILENT_PORT => {
            frame[MAD + 3] = 0x81;
            frame[MAD + 68..][..2].copy_from_slice(&SYMBOL_ERRORS.to_be_bytes());
            vec![frame]
        }
        (3, 0x12) if frame[MAD + 36..][..8] == SA_KEY.to_be_bytes() => {
            let is_for_one_lid = frame[MAD + 55] & 1 != 0;
            frame.truncate(MAD + 56);
            // RMPP version 1, data, active; and a stride of 14 words.
            (frame[MAD + 3], frame[MAD + 24], frame[MAD + 25], frame[MAD + 26], frame[MAD + 45]) = (0x92, 1, 1, 1, 14);
            for lid in 1..=if is_for_one_lid { 1 } else { TABLE_RECORDS } {
                let mut record = [0; 112];
                record[..2].copy_from_slice(&lid.to_be_bytes());
                record[44..52].copy_from_slice(format!("node{lid:04}").as_bytes());
                frame.extend(record);
            }
            wait(&mut frame);
            vec![frame]
        }
        // A subscription is confirmed, and then trap 128 is reported.
        (3, 0x02) => {
            let mut report = frame.clone();
            frame[MAD + 3] = 0x81;
            report[MAD + 56..].fill(0);
            (report[MAD + 3], report[MAD + 17], report[MAD + 56], report[MAD + 61]) = (0x06, 0x02, 0x81, 128);
            wait(&mut report);
            vec![frame, report]
        }
        _ => Vec::new(),
    }
}
