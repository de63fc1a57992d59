use std::path::PathBuf;

use anyhow::ensure;
use ibscope_certs::Authority;

use super::output;
use crate::hostlist;
use crate::units::counted;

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
    },
    /// Make or renew DIR/agents/HOST, which serves as that agent's --certs
    Issue {
        /// The folder from `ibscope certs init`
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
        /// The hosts, as in node[001-016]
        #[arg(required = true, value_name = "HOSTLIST")]
        hosts: Vec<String>,
    },
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let report = match command {
        Command::Init { dir, name } => {
            ibscope_certs::init(&dir, &name)?;
            let dir = dir.display();
            format!(
                "Made a CA, and a certificate for {name}, in {dir}.\nNext: ibscope certs issue --dir {dir} 'node[001-016]'\n"
            )
        }
        Command::Issue { dir, hosts } => {
            let (authority, hosts) = (Authority::open(&dir)?, hostlist::expand(&hosts.join(","))?);
            ensure!(!hosts.is_empty(), "the host list is empty");
            hosts.iter().try_for_each(|host| Authority::check_name(host))?;
            hosts.iter().try_for_each(|host| authority.issue(host).map(drop))?;
            let (count, folder) = (counted(hosts.len(), "certificate"), dir.join("agents"));
            format!(
                "Issued {count} in {}.\nCopy each host's folder to that host, and give it to ibscope-agent as --certs.\n",
                folder.display()
            )
        }
    };
    Ok(output::print(&report)?)
}
