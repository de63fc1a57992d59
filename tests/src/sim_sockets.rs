//! Our own simulator behind ibsim's sockets, so that any program that runs on ibsim can ask it.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{JoinHandle, Scope};
use std::time::Duration;

use ibscope_common::mad::{Address, Class, DirectedPath, Mad, Received, Route, Transport};
use ibscope_common::{Guid, Lid, PortId};
use ibscope_sim::Fabric;
use zerocopy::IntoBytes;

use crate::ibsim::client_of;

/// A control message is a magic number, the client, a type, a length and 64 bytes of data.
const TYPE: usize = 8;
const DATA: usize = 16;
const CONNECT: u8 = 1;
const NODE_INFO: u8 = 7;
const PORT_INFO: u8 = 8;
const PKEYS: u8 = 10;
/// A packet is two LIDs, two queue pairs, a status, a length and the MAD.
const MAD: usize = 32;

/// From the port that asks, its request and the simulator's answer, it makes the answer that the client gets.
pub type Extension = fn(PortId, &Mad, Option<Mad>) -> Option<Mad>;

pub struct SimSockets {
    pub folder: tempfile::TempDir,
    is_stopping: Arc<AtomicBool>,
    server: Option<JoinHandle<()>>,
}

struct Server {
    name: String,
    fabric: Fabric,
    extension: Extension,
    is_stopping: Arc<AtomicBool>,
}

impl SimSockets {
    pub fn serve(fabric: &Fabric, extension: Extension) -> Self {
        let folder = tempfile::Builder::new().prefix("sim").tempdir().unwrap();
        let name = folder.path().file_name().unwrap().to_str().unwrap().to_owned();
        let is_stopping = Arc::new(AtomicBool::new(false));
        let server = Server { name, fabric: fabric.clone(), extension, is_stopping: is_stopping.clone() };
        let control = server.bind("ctl");
        let server = std::thread::spawn(move || std::thread::scope(|scope| server.serve_control(&control, scope)));
        Self { folder, is_stopping, server: Some(server) }
    }

    /// Makes `command` run on an adapter, and keeps it from the host's own devices.
    pub fn on(&self, adapter: PortId, command: Command) -> Command {
        client_of(self.folder.path(), &format!("{:016x}", adapter.guid.0), command)
    }
}

impl Drop for SimSockets {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.server.take().map(JoinHandle::join);
    }
}

impl Server {
    fn bind(&self, ending: &str) -> UnixDatagram {
        let address = SocketAddr::from_abstract_name(format!("{}:{ending}\0", self.name)).unwrap();
        let socket = UnixDatagram::bind_addr(&address).unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        socket
    }

    /// Sends each message back as `change` leaves it.
    fn answer_each<const N: usize>(&self, socket: &UnixDatagram, mut change: impl FnMut(&mut [u8; N])) {
        while !self.is_stopping.load(Ordering::Relaxed) {
            let mut message = [0; N];
            if let Ok((_, sender)) = socket.recv_from(&mut message) {
                change(&mut message);
                // The client may have ended meanwhile.
                let _ = socket.send_to_addr(&message, &sender);
            }
        }
    }

    fn serve_control<'scope>(&'scope self, control: &UnixDatagram, scope: &'scope Scope<'scope, '_>) {
        let mut clients: Vec<PortId> = Vec::new();
        self.answer_each(control, |message: &mut [u8; DATA + 64]| {
            let (client, kind, data) = (usize::from(message[4]), message[TYPE], &mut message[DATA..]);
            match kind {
                CONNECT => {
                    let guid = u64::from_str_radix(std::str::from_utf8(&data[12..28]).unwrap(), 16).unwrap();
                    let (port, socket) = (PortId::new(Guid(guid), 1), self.bind(&format!("out{}", clients.len())));
                    data[..4].copy_from_slice(&(clients.len() as u32).to_ne_bytes());
                    clients.push(port);
                    scope.spawn(move || self.answer_each(&socket, |packet| self.answer_packet(port, packet)));
                }
                NODE_INFO | PORT_INFO => {
                    let mut request = Mad::from_received(&[1, 0x81, 1, 1]);
                    request.attribute.set(if kind == NODE_INFO { 0x11 } else { 0x15 });
                    data.copy_from_slice(&self.ask(clients[client], Lid(0), &request).unwrap().as_bytes()[64..128]);
                }
                PKEYS => {
                    data.fill(0);
                    data[..2].fill(0xFF);
                }
                _ => {}
            }
        });
    }

    fn answer_packet(&self, port: PortId, packet: &mut [u8; MAD + Mad::SIZE]) {
        let (lid, request) = (Lid(u16::from_be_bytes([packet[0], packet[1]])), Mad::from_received(&packet[MAD..]));
        match (self.extension)(port, &request, self.ask(port, lid, &request)) {
            Some(answer) => packet[MAD..].copy_from_slice(answer.as_bytes()),
            None => packet[16..20].copy_from_slice(&libc::ETIMEDOUT.to_be_bytes()),
        }
        packet.copy_within(0..4, 4);
    }

    fn ask(&self, from: PortId, lid: Lid, request: &Mad) -> Option<Mad> {
        let route = if request.class() == Some(Class::DirectedSmp) {
            Route::Directed(request.hops().iter().try_fold(DirectedPath::default(), |path, &hop| path.then(hop))?)
        } else {
            Route::Lid(lid)
        };
        let (mut port, timeout) = (self.fabric.attach(from), Duration::from_millis(20));
        port.send(&Address::new(route, 0), request, timeout).ok()?;
        match std::iter::repeat_with(|| port.receive(timeout).unwrap()).flatten().next()? {
            Received::Mad(answer) => Some(answer),
            _ => None,
        }
    }
}
