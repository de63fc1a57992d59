use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use ibscope_certs::{Authority, Identity, Role};
use ibscope_common::settings::duration_in;
use ibscope_core::model::counted;
use ibscope_core::topology::hostlist;
use jiff::Timestamp;

use crate::text::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the site's CA and the aggregator's certificate
    Init {
        /// The folder to make, which then serves as the aggregator's --certs
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
        /// The aggregator's host name
        #[arg(long, value_name = "HOST")]
        name: String,
        /// Sign with a CA that the site has, in place of a new one
        #[arg(long, value_name = "FILE", requires = "ca_key")]
        ca_cert: Option<PathBuf>,
        /// The key of that CA
        #[arg(long, value_name = "FILE", requires = "ca_cert")]
        ca_key: Option<PathBuf>,
    },
    /// Make or renew DIR/agents/HOST, which serves as that agent's --certs
    Issue(Issue),
    /// Renew the aggregator's certificate in DIR
    Renew(Signing),
    /// Revoke every certificate that some hosts or images have had, and disconnect them
    Revoke {
        /// The folder from `ibscope certs init`
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
        #[command(flatten)]
        hosts: Hosts,
    },
}

#[derive(clap::Args)]
pub struct Signing {
    /// The folder from `ibscope certs init`
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// How long the certificates last [default: 5y]
    #[arg(long, value_name = "DURATION", value_parser = life)]
    valid_for: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Hosts {
    /// The hosts, as in node[001-016]
    #[arg(required = true, value_name = "HOSTLIST")]
    hosts: Vec<String>,
}

#[derive(clap::Args)]
pub struct Issue {
    #[command(flatten)]
    signing: Signing,
    /// Leave a certificate alone if it lasts this much longer
    #[arg(long, value_name = "DURATION", value_parser = life)]
    unless_valid_for: Option<Duration>,
    /// Make one folder, DIR/agents/NAME, for an image that all the hosts boot
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// Make DIR/aggregators/HOST, for an aggregator that does not hold the CA
    #[arg(long, conflicts_with = "image")]
    aggregator: bool,
    #[command(flatten)]
    hosts: Hosts,
}

fn life(typed: &str) -> Result<Duration, String> {
    duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(50 * 31_557_600))
}

impl Signing {
    fn authority(&self) -> anyhow::Result<Authority> {
        let mut authority = Authority::open(&self.dir)?;
        authority.life = self.valid_for.unwrap_or(authority.life);
        Ok(authority)
    }
}

impl Hosts {
    fn list(&self) -> String {
        self.hosts.join(",").split_whitespace().collect()
    }

    fn expand(&self) -> anyhow::Result<Vec<String>> {
        let hosts = hostlist::expand(&self.hosts.join(","))?;
        ensure!(!hosts.is_empty(), "the host list is empty");
        hosts.iter().try_for_each(|host| Authority::check_name(host))?;
        Ok(hosts)
    }
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let report = match command {
        Command::Init { dir, name, ca_cert, ca_key } => {
            match ca_cert.zip(ca_key) {
                Some((certificate, key)) => ibscope_certs::adopt(&dir, &name, &certificate, &key)?,
                None => ibscope_certs::init(&dir, &name)?,
            }
            let dir = dir.display();
            format!(
                "Set up the CA, and a certificate for {name}, in {dir}.\nNext: ibscope certs issue --dir {dir} 'node[001-016]'\n"
            )
        }
        Command::Issue(arguments) => issue(&arguments)?,
        Command::Renew(signing) => {
            signing.authority()?.renew_own()?;
            "Renewed the aggregator's certificate. It is taken up within seconds.\n".to_owned()
        }
        Command::Revoke { dir, hosts } => {
            let count = counted(Authority::open(&dir)?.revoke(&hosts.expand()?)?, "certificate");
            let list = dir.join("ca.crl");
            format!("Revoked {count}. An aggregator that uses another folder needs a copy of {}.\n", list.display())
        }
    };
    Ok(output::print(&report)?)
}

fn issue(arguments: &Issue) -> anyhow::Result<String> {
    let (authority, hosts, list) = (arguments.signing.authority()?, arguments.hosts.expand()?, arguments.hosts.list());
    let (mut names, role, whom) = match &arguments.image {
        Some(image) => {
            (vec![image.clone()], Role::Image(&list), "Put that folder in the image, and give it to ibscope-agent")
        }
        None if arguments.aggregator => {
            (hosts, Role::Aggregator, "Copy each folder to its host, and give it to ibscope serve")
        }
        None => (hosts, Role::Agent, "Copy each folder to its host, and give it to ibscope-agent"),
    };
    let folders = authority.folders(role);
    if let Some(margin) = arguments.unless_valid_for {
        let needed = Timestamp::now().as_second().saturating_add_unsigned(margin.as_secs());
        let is_good =
            |held: Identity| held.expires > needed && held.hosts.as_ref() == arguments.image.as_ref().and(Some(&list));
        names.retain(|name| !Identity::in_folder(&folders.join(name)).is_some_and(is_good));
    }
    names.iter().try_for_each(|name| authority.issue(name, role).map(drop))?;
    Ok(match names.len() {
        0 => "No certificate needs renewing.\n".to_owned(),
        count => format!("Issued {} in {}.\n{whom} as --certs.\n", counted(count, "certificate"), folders.display()),
    })
}
