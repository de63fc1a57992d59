//! The structures of the kernel's `ib_user_mad.h`. Fields are host-endian unless typed otherwise.

use std::io;
use std::time::Duration;

use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Lid;
use crate::mad::packet::VENDOR_CLASS;
use crate::mad::{Address, Class, Mad, Received, Route, method};
use crate::sys::Descriptor;

const REGISTER_AGENT: u32 = 1;
const UNREGISTER_AGENT: u32 = 2;
const REGISTER_AGENT2: u32 = 4;
/// The header ends before `pkey_index`, which is then taken as 0.
const OLD_HEADER: usize = 56;
const NEW_HEADER: usize = size_of::<Header>();
/// Enough for anything but a table.
pub const USUAL_FRAME: usize = NEW_HEADER + Mad::SIZE;
/// The ports of the largest subnet take a quarter of this.
const MAX_FRAME: usize = 64 << 20;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    agent: u32,
    status: u32,
    timeout_ms: u32,
    retries: u32,
    length: u32,
    queue_pair: U32,
    qkey: U32,
    lid: U16,
    service_level: u8,
    path_bits: u8,
    has_global_route: u8,
    gid_index: u8,
    hop_limit: u8,
    traffic_class: u8,
    gid: [u8; 16],
    flow_label: U32,
    pkey_index: u16,
    reserved: [u8; 6],
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct OldRequest {
    agent: u32,
    methods: [u32; 4],
    queue_pair: u8,
    class: u8,
    class_version: u8,
    oui: [u8; 3],
    rmpp_version: u8,
    padding: u8,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct NewRequest {
    agent: u32,
    queue_pair: u32,
    class: u8,
    class_version: u8,
    reserved: u16,
    flags: u32,
    methods: [u64; 2],
    oui: u32,
    rmpp_version: u8,
    padding: [u8; 3],
}

/// The kernel's agent for each class. They claim no method but Report, so they take nothing
/// that a subnet manager on the same port needs.
pub struct Registration {
    header_size: usize,
    agents: Vec<(Class, u32)>,
    vendor_agent: Option<u32>,
    is_listening: bool,
}

impl Registration {
    /// The first registration fixes the header size: the new ioctl gives the new header.
    pub fn new(descriptor: &Descriptor, classes: &[Class]) -> io::Result<Self> {
        let mut registration =
            Self { header_size: NEW_HEADER, agents: Vec::new(), vendor_agent: None, is_listening: false };
        for &class in classes {
            let agent = match registration.register(descriptor, class, class as u8, 0) {
                Err(error)
                    if registration.agents.is_empty()
                        && matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOTTY)) =>
                {
                    registration.header_size = OLD_HEADER;
                    registration.register(descriptor, class, class as u8, 0)
                }
                result => result,
            };
            registration.agents.push((class, agent?));
        }
        Ok(registration)
    }

    /// Fails with EINVAL if another program has claimed Report on this port.
    pub fn listen(&mut self, descriptor: &Descriptor) -> io::Result<()> {
        if !self.is_listening {
            self.register(descriptor, Class::Administration, Class::Administration as u8, 1 << method::REPORT)?;
            self.is_listening = true;
        }
        Ok(())
    }

    /// Where counters may be read. It is done only for a first such MAD, since most never send one.
    pub fn allow_vendor_class(&mut self, descriptor: &Descriptor) -> io::Result<()> {
        if self.vendor_agent.is_none() && self.agent_of(Class::Performance).is_some() {
            self.vendor_agent = Some(self.register(descriptor, Class::Performance, VENDOR_CLASS, 0)?);
        }
        Ok(())
    }

    fn agent_of(&self, wanted: Class) -> Option<u32> {
        self.agents.iter().find(|&&(class, _)| class == wanted).map(|&(_, agent)| agent)
    }

    /// The kernel does it when the descriptor is closed, but ibsim does not, and has only 32 agents.
    pub fn unregister(self, descriptor: &Descriptor) {
        for agent in self.agents.into_iter().map(|(_, agent)| agent).chain(self.vendor_agent) {
            let _ = descriptor.umad_ioctl_write(UNREGISTER_AGENT, agent);
        }
    }

    /// For the class with that number, whose MADs travel as those of `like` do.
    fn register(&self, descriptor: &Descriptor, like: Class, class: u8, methods: u64) -> io::Result<u32> {
        // With this the kernel gathers a table's segments, and acknowledges them.
        let rmpp_version = u8::from(like == Class::Administration && methods == 0);
        let (queue_pair, class_version) = (u8::from(!like.is_smp()), like.version());
        if self.header_size == OLD_HEADER {
            let methods = zerocopy::transmute!([methods, 0]);
            let mut request =
                OldRequest { queue_pair, class, class_version, methods, rmpp_version, ..OldRequest::new_zeroed() };
            descriptor.umad_ioctl(REGISTER_AGENT, &mut request).map(|()| request.agent)
        } else {
            let (queue_pair, methods) = (queue_pair.into(), [methods, 0]);
            let mut request =
                NewRequest { queue_pair, class, class_version, methods, rmpp_version, ..NewRequest::new_zeroed() };
            descriptor.umad_ioctl(REGISTER_AGENT2, &mut request).map(|()| request.agent)
        }
    }

    pub fn frame(&self, to: &Address, mad: &Mad, timeout: Duration) -> io::Result<Vec<u8>> {
        let agent =
            if mad.is_vendors() { self.vendor_agent } else { mad.class().and_then(|class| self.agent_of(class)) };
        let agent = agent.ok_or_else(|| io::Error::other("its class is not registered"))?;
        let is_smp = mad.class().is_some_and(Class::is_smp);
        let lid = match to.route {
            Route::Lid(lid) => lid,
            Route::Directed(_) => Lid::PERMISSIVE,
        };
        if self.header_size == OLD_HEADER && to.pkey_index != 0 && !is_smp {
            return Err(io::Error::other("this kernel can only use the P_Key at index 0"));
        }
        let header = Header {
            agent,
            // With 0 the kernel does not wait, and would discard an answer.
            timeout_ms: timeout.as_micros().div_ceil(1_000).min(u32::MAX.into()) as u32,
            queue_pair: if is_smp { 0 } else { to.queue_pair }.into(),
            lid: lid.0.into(),
            service_level: to.service_level,
            pkey_index: to.pkey_index,
            has_global_route: to.gid.is_some().into(),
            hop_limit: to.gid.map_or(0, |_| u8::MAX),
            gid: to.gid.unwrap_or_default(),
            ..Header::new_zeroed()
        };
        Ok([&header.as_bytes()[..self.header_size], mad.as_bytes()].concat())
    }

    pub fn unframe(&self, frame: &[u8]) -> Option<Received> {
        unframe(frame, self.header_size)
    }
}

/// The room that a frame needs, from the header that the kernel gives with ENOSPC.
pub fn room_for(start: &[u8]) -> Option<usize> {
    let (header, _) = Header::read_from_prefix(start).ok()?;
    Some(header.length as usize).filter(|&length| length <= MAX_FRAME)
}

pub fn unframe(frame: &[u8], header_size: usize) -> Option<Received> {
    let (start, body) = frame.split_at_checked(header_size.min(NEW_HEADER))?;
    let (mut header, mad) = (Header::new_zeroed(), Mad::from_received(body));
    header.as_mut_bytes()[..start.len()].copy_from_slice(start);
    match (mad.class(), mad.method) {
        _ if header.status != 0 => Some(Received::Unanswered(mad)),
        (Some(Class::Administration), method::REPORT) => {
            let sender = Address {
                service_level: header.service_level,
                queue_pair: header.queue_pair.get(),
                gid: (header.has_global_route != 0).then_some(header.gid),
                ..Address::new(Route::Lid(Lid(header.lid.get())), header.pkey_index)
            };
            Some(Received::Report(sender, mad))
        }
        (Some(Class::Administration), method::GET_TABLE_RESPONSE) => {
            Some(Received::Table(mad, body.get(Mad::SA_HEADER_SIZE..)?.to_vec()))
        }
        // An SA's answer may end with its data, where any other would read as zeros.
        (class, _) => (body.len() >= Mad::SIZE || class == Some(Class::Administration)).then_some(Received::Mad(mad)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::perf::ClassPortInfo;

    #[test]
    fn the_structures_have_the_kernels_sizes() {
        assert_eq!((size_of::<OldRequest>(), size_of::<NewRequest>(), NEW_HEADER), (28, 40, 64));
    }

    #[test]
    fn the_new_header_carries_the_pkey_index() {
        let registration = Registration {
            header_size: NEW_HEADER,
            agents: vec![(Class::Performance, 3)],
            vendor_agent: None,
            is_listening: false,
        };
        let to = Address { service_level: 5, ..Address::new(Route::Lid(Lid(0x1234)), 7) };
        let mad = Mad::request(method::GET, &to, 0, &ClassPortInfo::new_zeroed());
        let frame = registration.frame(&to, &mad, Duration::from_millis(200)).unwrap();
        assert_eq!(frame[..4], 3u32.to_ne_bytes());
        assert_eq!(frame[8..12], 200u32.to_ne_bytes());
        assert_eq!((&frame[20..24], &frame[28..31]), (&[0, 0, 0, 1][..], &[0x12, 0x34, 5][..]));
        assert_eq!(frame[56..58], 7u16.to_ne_bytes());
        assert_eq!(frame[64..], *mad.as_bytes());
    }

    #[test]
    fn a_timeout_comes_back_with_only_the_mad_header() {
        let registration =
            Registration { header_size: NEW_HEADER, agents: Vec::new(), vendor_agent: None, is_listening: false };
        let mut frame = [0; 88];
        frame[64 + 15] = 9;
        assert!(registration.unframe(&frame).is_none(), "a short answer would read as zero counters");
        frame[4..8].copy_from_slice(&110u32.to_ne_bytes());
        assert!(matches!(registration.unframe(&frame), Some(Received::Unanswered(mad)) if mad.transaction() == 9));
    }
}
