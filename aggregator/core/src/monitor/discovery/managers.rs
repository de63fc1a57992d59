//! Following the subnet managers, from what each sweep says of ours.

use std::collections::BTreeSet;

use ibscope_common::PortId;
use ibscope_common::mad::MadError;

use super::Discovery;
use crate::model::{DiscoveryError, Job, NodeAddress, OtherManager, SubnetManager, SweepSummary};
use crate::monitor::policy::Policy;
use crate::topology::Subnet;

const MAX_MANAGERS: usize = 16;

fn master_in(sweep: &SweepSummary) -> Option<SubnetManager> {
    sweep.manager.clone().ok()?.filter(|manager| manager.is_master)
}

impl Discovery {
    /// Returns what is to be asked of the managers.
    pub fn swept(&mut self, sweep: &SweepSummary, subnet: &Subnet, policy: &Policy) -> Vec<Job> {
        match &sweep.manager {
            Ok(_) => self.status.fabric_error = None,
            // Answers from the fabric outweigh one query that was lost. The discovery that follows will tell.
            Err(MadError::Timeout) if sweep.ports_read > 0 => {}
            Err(MadError::Timeout) => self.status.fabric_error = Some(DiscoveryError::SmpsIgnored.to_string()),
            Err(error) => self.status.fabric_error = Some(error.to_string()),
        }
        let has_manager = matches!(sweep.manager, Ok(Some(_)));
        // After a failure the subnet may have been given an M_Key, or our port a new LID.
        if sweep.manager.is_err() || sweep.manager_changed || sweep.manager_returned {
            self.suspect_lids();
        }
        self.rescan_unsettled_links(subnet);
        let mut jobs = Vec::new();
        if has_manager && !policy.one_pass && !self.has_asked_sa {
            self.has_asked_sa = true;
            jobs.push(Job::AskSa);
        }
        // The one that answered as master in this sweep need not be asked again.
        let ours = master_in(sweep).and_then(|ours| subnet.port_with_guid(ours.port_guid));
        let others = subnet.manager_ports().iter().filter(|&&port| Some(port) != ours).take(MAX_MANAGERS);
        let others: Vec<NodeAddress> = others.filter_map(|&port| subnet.address(port)).collect();
        self.status.other_managers.retain(|known| others.iter().any(|other| other.lid_port == known.port));
        if !others.is_empty() && !self.is_asking_managers {
            self.is_asking_managers = true;
            jobs.push(Job::AskManagers(others));
        }
        jobs
    }

    pub fn is_asking_managers(&self) -> bool {
        self.is_asking_managers
    }

    pub fn managers_answered(&mut self, others: Vec<OtherManager>) {
        self.status.other_managers = others;
        self.is_asking_managers = false;
    }

    pub fn sa_answered(&mut self, capabilities: Option<Vec<&'static str>>) {
        self.status.sa_capabilities = capabilities;
    }

    /// The subnet managers that answer as master, or `None` while that is not known.
    pub fn masters(&self, subnet: &Subnet, last_sweep: Option<&SweepSummary>) -> Option<Vec<PortId>> {
        let origin = subnet.info().origin?;
        // With our own link down, nothing answers.
        subnet.reachable_lid_ports().find(|&lid_port| lid_port != origin)?;
        let ours = master_in(last_sweep.filter(|sweep| sweep.manager.is_ok())?);
        let ours =
            ours.map(|manager| subnet.port_with_guid(manager.port_guid).unwrap_or(PortId::new(manager.port_guid, 0)));
        let others = self.status.other_managers.iter().filter(|other| other.is_master).map(|other| other.port);
        Some(others.chain(ours).collect::<BTreeSet<_>>().into_iter().collect())
    }
}
