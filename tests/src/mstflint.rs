//! mstflint's tools, as judges of the layouts of registers. They write even to read, so they only ever get a simulator.

use std::path::Path;

use ibscope_common::PortId;
use ibscope_common::mad::{Mad, method, status};
use zerocopy::IntoBytes;

use crate::process::isolated;
use crate::{SimSockets, rig_libraries, run, target};

/// What mstflint must be told before it takes a device for a Quantum switch. ibscope asks for none of it.
pub fn pose_as_a_quantum(request: &Mad, simulated: Option<Mad>) -> Option<Mad> {
    const CLASS_PORT_INFO: u16 = 1;
    const CONFIGURATION_SPACE: u16 = 0x50;
    const ACCESS_REGISTER: u16 = 0x51;
    const ACCESS_REGISTER_BY_SET: u16 = 0xFF52;
    const REGISTER: usize = 36;
    const FOUR_LANES_OF_HDR: [u8; 4] = [0, 4, 0, 0x40];
    let (mut answer, modifier) = (request.response(0), request.modifier.get());
    let is_vendors = request.is_vendors();
    match (request.attribute.get(), modifier) {
        (ACCESS_REGISTER_BY_SET, _) => answer = request.response(status::UNSUPPORTED_ATTRIBUTE),
        (CONFIGURATION_SPACE, _) if is_vendors && request.method == method::GET => {
            let first = (modifier >> 24) << 16 | modifier & 0xFFFF;
            for (address, word) in (first..).step_by(4).zip(answer.as_mut_bytes()[32..].chunks_mut(4)) {
                let value: u32 = match address {
                    0xF_0014 => 0x24D,
                    0x10_0000 => 0x0111_0000,
                    0x11_0000..=0x11_000F => u32::MAX,
                    _ => 0,
                };
                word.copy_from_slice(&value.to_be_bytes());
            }
        }
        (CLASS_PORT_INFO | CONFIGURATION_SPACE, _) if is_vendors => {}
        // PMAOS says that a module is plugged in, and SLTP that the chip is of 16 nm.
        (ACCESS_REGISTER, 0x5012) if is_vendors => answer.as_mut_bytes()[REGISTER + 3] = 1,
        (ACCESS_REGISTER, 0x5027) if is_vendors => answer.as_mut_bytes()[REGISTER] = 3,
        // PTYS.
        (ACCESS_REGISTER, 0x5004) if is_vendors => {
            answer.as_mut_bytes()[REGISTER + 40..][..4].copy_from_slice(&FOUR_LANES_OF_HDR)
        }
        // The first page of PDDR says that the port is active, and speaks InfiniBand.
        (ACCESS_REGISTER, 0x5031) if is_vendors && request.as_bytes()[REGISTER + 7] == 0 => {
            answer = simulated?;
            answer.as_mut_bytes()[REGISTER + 9] = 0x10;
            answer.as_mut_bytes()[REGISTER + 12] = 3;
            answer.as_mut_bytes()[REGISTER + 28..][..4].copy_from_slice(&FOUR_LANES_OF_HDR);
        }
        // mstlink reads many more registers, and zeros will do for them.
        (ACCESS_REGISTER, _) if is_vendors && simulated.as_ref()?.status() == status::UNSUPPORTED_REGISTER => {}
        _ => return simulated,
    }
    Some(answer)
}

/// What `tool` prints. It is from a later Debian, so it runs through its own loader, and finds its tables by a mount.
#[track_caller]
pub fn run_on(sockets: &SimSockets, adapter: PortId, tool: &str, arguments: &[&str]) -> String {
    let root = target().join("rigs/mstflint");
    let libraries = root.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    let is_loader = |path: &std::path::PathBuf| path.to_string_lossy().contains("/ld-linux-");
    let loader = libraries.read_dir().unwrap().map(|entry| entry.unwrap().path()).find(is_loader).unwrap();
    let mut command = sockets.on(adapter, isolated(Path::new("/usr/bin/unshare")));
    command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    command.args(["--map-root-user", "--mount", "sh", "-c", "mount --bind \"$0\" /usr/share && exec \"$@\""]);
    command.arg(root.join("usr/share")).arg(loader).arg("--library-path").arg(libraries);
    command.arg("--preload").arg(rig_libraries().join("umad2sim/libumad2sim.so"));
    run(command.arg(root.join("usr/bin").join(tool)).args(arguments)).success()
}
