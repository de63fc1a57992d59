//! The links between switches, and what would be lost without one of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::{Guid, PortId};

use crate::model::{LinkId, link_id};
use crate::topology::{Names, Subnet};

pub fn is_trunk(subnet: &Subnet, link: LinkId) -> bool {
    link.iter().all(|end| subnet.is_switch(end.guid))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    LastPath([Guid; 2]),
    /// Cables would still join them, but no route that goes up and then down, as updn and ftree need.
    LastRoute([Guid; 2]),
    FewUplinks {
        switch: Guid,
        left: usize,
        cabled: usize,
    },
}

impl Harm {
    pub fn words(self, names: &Names) -> String {
        let wholes = |switches: [Guid; 2]| names.joined(&switches.map(|switch| PortId::new(switch, 0)));
        match self {
            Self::LastPath(switches) => format!("it is the last path between {}", wholes(switches)),
            Self::LastRoute(switches) => {
                format!("the last up-and-down route between {} leads over it", wholes(switches))
            }
            Self::FewUplinks { switch, left, cabled } => {
                format!("{} would keep only {left} of its {cabled} uplinks", names.node(switch))
            }
        }
    }
}

struct Switch {
    guid: Guid,
    tier: usize,
    has_hosts: bool,
    /// Each with the place of the switch at its other end.
    trunks: Vec<(LinkId, usize)>,
}

/// The highest tier comes first.
pub struct Trunks {
    switches: Vec<Switch>,
    places: BTreeMap<Guid, usize>,
}

impl Trunks {
    pub fn of(subnet: &Subnet) -> Self {
        let mut tiers = Vec::from_iter(subnet.switch_tiers());
        tiers.sort_by_key(|(_, own)| Reverse(own.tier));
        let places: BTreeMap<Guid, usize> = tiers.iter().enumerate().map(|(place, &(guid, _))| (guid, place)).collect();
        let switches = tiers.iter().map(|&(guid, ref own)| {
            let trunks = subnet.cabled_ports(guid).filter(|(_, far)| far.guid != guid);
            let trunks = trunks.filter_map(|(near, far)| Some((link_id(near, far), *places.get(&far.guid)?)));
            Switch { guid, tier: own.tier, has_hosts: own.hosts > 0, trunks: trunks.collect() }
        });
        Self { switches: switches.collect(), places }
    }

    /// What is lost without `link`, even if it is down at the moment. The links in `unusable` carry nothing.
    pub fn harm(&self, link: LinkId, unusable: &BTreeSet<LinkId>, keep_percent: u32) -> Option<Harm> {
        self.lost_path(link, unusable).or_else(|| self.lost_uplinks(link, unusable, keep_percent))
    }

    pub fn lost_path(&self, link: LinkId, unusable: &BTreeSet<LinkId>) -> Option<Harm> {
        let without = |other: LinkId| other != link && !unusable.contains(&other);
        let ends = link.map(|end| end.guid);
        if !self.are_joined(ends, without) {
            return Some(Harm::LastPath(ends));
        }
        let (before, after) = (self.ancestors(|other| other == link || without(other)), self.ancestors(without));
        let share = |ancestors: &[Vec<u64>], one: usize, other: usize| {
            ancestors[one].iter().zip(&ancestors[other]).any(|(one, other)| one & other != 0)
        };
        let leaves = || (0..self.switches.len()).filter(|&place| self.switches[place].has_hosts);
        let mut pairs = leaves()
            .filter(|&leaf| before[leaf] != after[leaf])
            .flat_map(|leaf| leaves().map(move |other| [leaf, other]));
        let lost = pairs.find(|&[one, other]| share(&before, one, other) && !share(&after, one, other))?;
        Some(Harm::LastRoute(lost.map(|place| self.switches[place].guid)))
    }

    /// The switches at the link's ends, and those that would take its traffic over.
    pub fn switches_around(&self, link: LinkId) -> BTreeSet<Guid> {
        let uplinks = link.iter().filter_map(|end| self.uplinks_beside(link, end.guid)).flatten();
        uplinks.map(|(_, far)| self.switches[far].guid).chain(link.map(|end| end.guid)).collect()
    }

    /// All uplinks of the switch, if `link` is one. Where there are no tiers, as in a torus, a link to a switch of
    /// the same tier counts as an uplink.
    fn uplinks_beside(&self, link: LinkId, switch: Guid) -> Option<Vec<(LinkId, usize)>> {
        let switch = &self.switches[*self.places.get(&switch)?];
        let &(_, far) =
            switch.trunks.iter().find(|&&(own, far)| own == link && self.switches[far].tier >= switch.tier)?;
        Some(
            switch
                .trunks
                .iter()
                .copied()
                .filter(|&(_, other)| self.switches[other].tier >= self.switches[far].tier)
                .collect(),
        )
    }

    fn lost_uplinks(&self, link: LinkId, unusable: &BTreeSet<LinkId>, keep_percent: u32) -> Option<Harm> {
        link.iter().find_map(|end| {
            let uplinks = self.uplinks_beside(link, end.guid)?;
            let (cabled, left) =
                (uplinks.len(), uplinks.iter().filter(|(own, _)| *own != link && !unusable.contains(own)).count());
            (left * 100 < cabled * keep_percent as usize).then_some(Harm::FewUplinks { switch: end.guid, left, cabled })
        })
    }

    fn are_joined(&self, ends: [Guid; 2], is_usable: impl Fn(LinkId) -> bool) -> bool {
        let [Some(&from), Some(to)] = ends.map(|end| self.places.get(&end)) else { return false };
        let (mut reached, mut pending) = (BTreeSet::from([from]), vec![from]);
        while let Some(place) = pending.pop() {
            let neighbours = self.switches[place].trunks.iter().filter(|&&(link, _)| is_usable(link));
            pending.extend(neighbours.map(|&(_, far)| far).filter(|&far| reached.insert(far)));
        }
        reached.contains(to)
    }

    /// For each switch, a bit for itself and for each that it reaches by going only up.
    fn ancestors(&self, is_usable: impl Fn(LinkId) -> bool) -> Vec<Vec<u64>> {
        let mut all: Vec<Vec<u64>> = Vec::with_capacity(self.switches.len());
        for (place, switch) in self.switches.iter().enumerate() {
            let mut own = vec![0; self.switches.len().div_ceil(64)];
            own[place / 64] = 1 << (place % 64);
            for &(_, far) in
                switch.trunks.iter().filter(|&&(link, far)| self.switches[far].tier > switch.tier && is_usable(link))
            {
                own.iter_mut().zip(&all[far]).for_each(|(own, above)| *own |= above);
            }
            all.push(own);
        }
        all
    }
}
