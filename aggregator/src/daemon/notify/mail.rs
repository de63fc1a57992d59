//! Sending a group of events as one mail, through an SMTP server.

use std::net::IpAddr;
use std::path::Path;

use ibscope_common::settings::HostAndPort;
use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{Event, EventKind, shorten};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, Message};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use serde::Deserialize;

use super::wording::{self, Sender, Wording};
use crate::net::secret;

const MAX_EVENTS: usize = 100;
const MAX_SUBJECT_CHARACTERS: usize = 200;
const PORT_OF_IMPLICIT_TLS: u16 = 465;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SmtpTls {
    None,
    Starttls,
    Implicit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mail {
    to: Vec<Mailbox>,
    from: Option<Mailbox>,
    server: HostAndPort,
    tls: SmtpTls,
    user: Option<String>,
}

fn mailbox(typed: &str) -> Result<Mailbox, String> {
    typed.trim().parse().map_err(|_| format!("{typed:?} is not a mail address, as hpc@example.org is"))
}

impl Mail {
    pub fn new(
        to: &[String],
        from: Option<&str>,
        server: &str,
        tls: Option<SmtpTls>,
        user: Option<String>,
    ) -> Result<Self, String> {
        let server = HostAndPort::parse(server, 25)?;
        let is_local =
            server.host == "localhost" || server.host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let usual = match server.port {
            PORT_OF_IMPLICIT_TLS => SmtpTls::Implicit,
            _ if is_local => SmtpTls::None,
            _ => SmtpTls::Starttls,
        };
        if to.is_empty() {
            return Err("`mail` names no address".to_owned());
        } else if tls == Some(SmtpTls::None) && user.is_some() && !is_local {
            return Err("with `smtp_tls = \"none\"` the password would cross the network in the clear".to_owned());
        }
        let to = to.iter().map(|typed| mailbox(typed)).collect::<Result<_, _>>()?;
        Ok(Self { to, from: from.map(mailbox).transpose()?, server, tls: tls.unwrap_or(usual), user })
    }

    fn message(&self, events: &[Event], sender: &Sender) -> Result<Message, DeliveryFailure> {
        let (wordings, left_out) = Wording::of_worst(events, MAX_EVENTS, sender);
        let others = if events.len() > 1 { format!(" (and {} more)", events.len() - 1) } else { String::new() };
        let subject =
            shorten(&wordings.first().ok_or("there is nothing to send")?.title, MAX_SUBJECT_CHARACTERS) + &others;
        let body: Vec<String> =
            wordings.iter().map(|wording| wording.text("\n")).chain(wording::more(left_out)).collect();
        let from = match &self.from {
            Some(from) => from.clone(),
            None => mailbox(&format!("ibscope@{}", ibscope_common::daemon::host_name()?))?,
        };
        let builder = self.to.iter().cloned().fold(Message::builder(), |builder, to| builder.to(to));
        // No out-of-office reply is then sent to it.
        let is_automatic =
            HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".to_owned());
        Ok(builder
            .from(from)
            .subject(subject)
            .message_id(None)
            .raw_header(is_automatic)
            .header(ContentType::TEXT_PLAIN)
            .body(body.join("\n\n") + "\n")?)
    }

    /// Returns the server's last answer.
    pub async fn send(
        &self,
        events: &[Event],
        sender: &Sender,
        password_file: Option<&Path>,
    ) -> Result<String, DeliveryFailure> {
        ibscope_certs::install_provider();
        let parameters = || TlsParameters::new(self.server.host.clone());
        let tls = match self.tls {
            SmtpTls::None => Tls::None,
            SmtpTls::Starttls => Tls::Required(parameters()?),
            SmtpTls::Implicit => Tls::Wrapper(parameters()?),
        };
        // One address that is refused must not keep the page from the others, but a test is there to find it.
        let is_a_test = events.iter().all(|event| event.kind == EventKind::Test);
        let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.server.host)
            .port(self.server.port)
            .tls(tls)
            .allow_partial_recipients(!is_a_test);
        if let Some((user, path)) = self.user.clone().zip(password_file.map(Path::to_owned)) {
            transport = transport
                .credentials(Credentials::new(user, tokio::task::spawn_blocking(move || secret::read(&path)).await??));
        }
        // Even a permanent refusal is tried again: it is nearly always of the settings, and not of this mail.
        let answer = transport.build::<Tokio1Executor>().send(self.message(events, sender)?).await;
        let answer = answer.map_err(|error| format!("cannot send through {}: {error}", self.server))?;
        Ok(format!("{} {}", answer.code(), answer.message().collect::<Vec<_>>().join(" ")))
    }
}
