//! Looking again at the links that give cause, so that polling alone finds every change.

use ibscope_common::PortId;
use ibscope_common::mad::MadError;
use ibscope_common::topology::PortState;

use super::{Action, Monitor};
use crate::clock::Now;
use crate::event::EventKind;
use crate::links::LinkId;
use crate::poll::{Focus, Job, Survey};

impl Monitor {
    pub(super) fn discovered(&mut self, result: Result<Survey, MadError>, now: Now) {
        self.schedule.discovery_ended(result.is_ok(), self.policy.discover_every, now.steady);
        self.fabric_error = result.as_ref().err().map(ToString::to_string);
        if let Ok(survey) = result {
            self.discovered = Some(now.time());
            self.unsaved.outline = true;
            self.take_in(survey, now);
        }
    }

    pub(super) fn surveyed(&mut self, focus: &Focus, survey: Option<Survey>, now: Now) {
        self.schedule.looking.remove(&focus.switch);
        let switch = PortId::new(focus.switch, 0);
        match survey {
            Some(survey) => self.take_in(survey, now),
            // The link that failed was on the way there, and another way is known by now.
            None if self.subnet.path_to(switch).is_some_and(|path| *path != focus.path) => {
                focus
                    .ports
                    .iter()
                    .for_each(|(&port, &probe)| self.look_at_port(PortId::new(focus.switch, port), probe));
            }
            None => self.look_along(focus),
        }
    }

    fn take_in(&mut self, survey: Survey, now: Now) {
        let (is_first, is_whole) = (self.subnet.links().is_empty(), survey.origin.is_some());
        let changes = self.subnet.merge(survey, now);
        if changes.contradicted && !is_whole {
            self.schedule.doubt_addresses();
        }
        self.names_are_stale |= changes.renamed;
        self.refresh_names();
        self.unsaved.nodes.extend(changes.nodes);
        self.unsaved.links.extend(changes.links);
        let came_up = if is_first { Vec::new() } else { changes.came_up };
        for (links, kind, what) in
            [(changes.went_down, EventKind::LinkDown, "went down"), (came_up, EventKind::LinkUp, "came up")]
        {
            for link in links {
                let ends = self.switch_first(link);
                self.record_event(kind, now.time(), &ends, format!("The link between {} {what}", self.named(&ends)));
            }
        }
    }

    /// A link's ends in the order in which they are shown.
    pub fn switch_first(&self, [one, other]: LinkId) -> [PortId; 2] {
        let kinds = self.subnet.kind(one.guid).cmp(&self.subnet.kind(other.guid));
        if kinds.then_with(|| self.names.end(one).order(&self.names.end(other))).is_le() {
            [one, other]
        } else {
            [other, one]
        }
    }

    /// Only a switch, or our own adapter, can be asked about a port whose link may be down.
    fn look_at_port(&mut self, port: PortId, probe: bool) {
        if self.subnet.is_switch(port.guid) || self.subnet.outline().origin == Some(port) {
            *self.schedule.looks.entry(port.guid).or_default().entry(port.port).or_default() |= probe;
        }
    }

    /// With `probe`, also asks what is now at the other end.
    pub(super) fn look_at_link(&mut self, port: PortId, probe: bool) {
        for end in [Some(port), self.subnet.peer(port)].into_iter().flatten() {
            self.look_at_port(end, probe);
        }
    }

    /// A node has fallen silent: its links may be down, or its LID may have changed.
    pub(super) fn look_around(&mut self, holder: PortId) {
        let links = self.subnet.cabled_ports(holder.guid).filter(|&(near, _)| holder.port == 0 || near == holder);
        let neighbours: Vec<PortId> = links.map(|(_, far)| far).filter(|&far| self.subnet.is_reachable(far)).collect();
        let nearest =
            neighbours.iter().copied().min_by_key(|&far| self.subnet.path_to(far).map(|path| path.hops().len()));
        neighbours.into_iter().for_each(|far| self.look_at_port(far, Some(far) == nearest));
    }

    /// A switch did not answer along its path, so one of the links on the way may be down.
    fn look_along(&mut self, focus: &Focus) {
        let Some(mut at) = self.subnet.outline().origin else { return };
        for &port in focus.path.hops() {
            let exit = PortId::new(at.guid, port);
            let Some(next) = self.subnet.peer(exit).filter(|_| !self.subnet.mute_ports().contains(&exit)) else {
                return;
            };
            self.look_at_port(exit, false);
            at = next;
        }
    }

    /// Nothing counts a link coming up, or the subnet manager finishing with it.
    pub(super) fn look_at_unsettled_links(&mut self) {
        let is_ready = |end: PortId| {
            let has_lid = self.subnet.port(self.subnet.holder(end)).is_some_and(|holder| holder.lid.is_unicast());
            has_lid && self.subnet.port(end).is_some_and(|port| port.state == PortState::Active)
        };
        let present = self.subnet.links().iter().filter(|(_, link)| !link.replaced);
        let unsettled =
            present.filter(|(ends, link)| !link.up || link.rate.is_none() || !ends.iter().all(|&end| is_ready(end)));
        let ports: Vec<PortId> =
            unsettled.flat_map(|(&ends, _)| ends).chain(self.subnet.mute_ports().iter().copied()).collect();
        ports.into_iter().for_each(|port| self.look_at_port(port, true));
    }

    pub(super) fn start_looks(&mut self) {
        for (switch, ports) in std::mem::take(&mut self.schedule.looks) {
            let first = PortId::new(switch, ports.keys().next().copied().unwrap_or(0));
            let Some(path) = self.subnet.path_to(first).cloned() else { continue };
            if self.schedule.looking.insert(switch) {
                self.actions.push(Action::Poll(Job::Survey(Focus { switch, path, ports }, self.subnet.hints())));
            } else {
                self.schedule.looks.insert(switch, ports);
            }
        }
    }
}
