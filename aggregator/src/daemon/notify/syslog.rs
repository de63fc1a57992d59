//! Each event as one line for syslog.

use std::path::PathBuf;

use ibscope_common::settings::HostAndPort;
use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{Event, Severity};
use syslog::{Facility, Formatter3164, Formatter5424, LogFormat};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixDatagram};

use super::udp;
use super::wording::{Sender, Wording};

/// RFC 5426 says that a receiver should take so many.
const MAX_BYTES: usize = 2_048;

#[derive(Clone, Debug, PartialEq)]
enum Destination {
    Local(PathBuf),
    Udp(HostAndPort),
    Tcp(HostAndPort),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Syslog {
    destination: Destination,
    facility: String,
}

impl Syslog {
    pub fn new(typed: &str, facility: String) -> Result<Self, String> {
        let destination = match typed.split_once("://") {
            None if typed.starts_with('/') => Destination::Local(typed.into()),
            None => Destination::Udp(HostAndPort::parse(typed, 514)?),
            Some(("udp", address)) => Destination::Udp(HostAndPort::parse(address, 514)?),
            Some(("tcp", address)) => Destination::Tcp(HostAndPort::parse(address, 514)?),
            Some(_) => {
                return Err("`syslog` must be a socket such as /dev/log, udp://HOST:PORT or tcp://HOST:PORT".to_owned());
            }
        };
        facility
            .parse::<Facility>()
            .map_err(|()| format!("{facility:?} is not a facility, as daemon and local0 are"))?;
        Ok(Self { destination, facility })
    }

    /// journald reads only the older format, of RFC 3164, so a local socket gets that. The network gets RFC 5424.
    fn encode(&self, event: &Event, sender: &Sender) -> Result<Vec<u8>, DeliveryFailure> {
        let wording = Wording::of(event, sender);
        let severity = match wording.severity {
            None => syslog::Severity::LOG_NOTICE,
            Some(Severity::Info) => syslog::Severity::LOG_INFO,
            Some(Severity::Warning) => syslog::Severity::LOG_WARNING,
            Some(Severity::Critical) => syslog::Severity::LOG_CRIT,
        };
        let (facility, process, pid) =
            (self.facility.parse().unwrap_or(Facility::LOG_DAEMON), "ibscope".to_owned(), std::process::id());
        let (text, mut line) = (wording.text(" | "), Vec::new());
        match self.destination {
            Destination::Local(_) => {
                Formatter3164 { facility, hostname: None, process, pid }.format(&mut line, severity, text)?
            }
            _ => Formatter5424 { facility, hostname: Some(ibscope_common::daemon::host_name()?), process, pid }
                .format(&mut line, severity, (0, Default::default(), text))?,
        }
        line.truncate(str::from_utf8(&line)?.floor_char_boundary(MAX_BYTES));
        Ok(line)
    }

    pub async fn send(&self, events: &[Event], sender: &Sender) -> Result<(), DeliveryFailure> {
        let lines: Vec<Vec<u8>> = events.iter().map(|event| self.encode(event, sender)).collect::<Result<_, _>>()?;
        match &self.destination {
            Destination::Udp(address) => udp::send(address, &lines).await,
            Destination::Local(path) => {
                let socket = UnixDatagram::unbound()?;
                for line in lines {
                    socket
                        .send_to(&line, path)
                        .await
                        .map_err(|error| format!("cannot send to {}: {error}", path.display()))?;
                }
                Ok(())
            }
            Destination::Tcp(address) => {
                let connecting = TcpStream::connect((address.host.as_str(), address.port));
                let mut stream = connecting.await.map_err(|error| format!("cannot connect to {address}: {error}"))?;
                // Each line comes after its length, as in RFC 6587.
                let framed =
                    lines.into_iter().flat_map(|line| [format!("{} ", line.len()).into_bytes(), line].concat());
                stream.write_all(&Vec::from_iter(framed)).await?;
                Ok(stream.shutdown().await?)
            }
        }
    }
}
