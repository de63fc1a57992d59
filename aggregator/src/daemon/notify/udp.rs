//! Sending datagrams.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use ibscope_common::settings::HostAndPort;
use ibscope_core::alerts::DeliveryFailure;
use tokio::net::UdpSocket;

/// UDP has no flow control, and a receiver's buffer is small. It is also the time in which a
/// closed port is reported.
const PAUSE: Duration = Duration::from_millis(2);

pub async fn send(HostAndPort { host, port }: &HostAndPort, datagrams: &[Vec<u8>]) -> Result<(), DeliveryFailure> {
    let found = tokio::net::lookup_host((host.as_str(), *port))
        .await
        .map_err(|error| format!("cannot look up {host}: {error}"))?;
    let address = found.min_by_key(|address| address.is_ipv6()).ok_or_else(|| format!("{host} has no address"))?;
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(address).await?;
    let failed = |error| DeliveryFailure::from(format!("cannot send to {address}: {error}"));
    for datagram in datagrams {
        socket.send(datagram).await.map_err(failed)?;
        tokio::time::sleep(PAUSE).await;
    }
    socket.take_error()?.map_or(Ok(()), |error| Err(failed(error)))
}
