//! The rate that each link should have: what the site has stated, or else the best that it can do or has done.

use std::collections::HashMap;
use std::sync::Arc;

use ibscope_common::{Rate, StatedRate};

use super::{Link, Subnet};
use crate::model::LinkId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExpectedRate {
    pub rate: StatedRate,
    /// And not from the settings.
    pub is_from_plan: bool,
}

impl Subnet {
    /// The best that both ends support and have enabled.
    pub fn possible_rate(&self, [one, other]: LinkId) -> Option<Rate> {
        self.port(one)?.ability.shared_with(self.port(other)?.ability).best()
    }

    pub fn expected_rate(&self, id: LinkId) -> Option<ExpectedRate> {
        self.expected_rates.get(&id).copied()
    }

    pub fn accepted_rate(&self, id: LinkId) -> Option<Rate> {
        self.annotations.accepted_rates.get(&id).copied()
    }

    /// The rate that a link should have, if it has less.
    pub fn shortfall(&self, id: LinkId, link: &Link) -> Option<Rate> {
        let own = self.own_shortfall(id, link);
        let Some(expected) = self.expected_rate(id) else { return own };
        let has = link.rate?;
        Some(expected.rate.completed_by(own.unwrap_or(has)))
            .filter(|rate| rate.bits_per_second() > has.bits_per_second())
    }

    /// The same, unless only the plan knows of it: that is a difference from the plan.
    pub fn degradation(&self, id: LinkId, link: &Link) -> Option<Rate> {
        let is_only_planned = self.expected_rate(id).is_some_and(|expected| expected.is_from_plan)
            && self.own_shortfall(id, link).is_none();
        self.shortfall(id, link).filter(|_| !is_only_planned)
    }

    /// By what its ends can do and what it has done, or else by what was accepted.
    fn own_shortfall(&self, id: LinkId, link: &Link) -> Option<Rate> {
        let has = link.rate?.bits_per_second();
        let bars =
            self.accepted_rate(id).map_or([self.possible_rate(id), link.best], |accepted| [Some(accepted), None]);
        bars.into_iter().flatten().find(|rate| rate.bits_per_second() > has)
    }

    /// Returns whether that is a change. What the site has stated cannot be overruled here.
    pub(super) fn accept_rate(&mut self, id: LinkId) -> bool {
        let Some((link, rate)) = self.links.get(&id).and_then(|link| Some((link, link.rate?))) else { return false };
        let is_below_stated = self
            .expected_rate(id)
            .is_some_and(|expected| expected.rate.completed_by(rate).bits_per_second() > rate.bits_per_second());
        if is_below_stated || (self.own_shortfall(id, link).is_none() && link.best == link.rate) {
            return false;
        }
        self.annotations.accepted_rates.insert(id, rate);
        self.links.entry(id).and_modify(|link| link.best = link.rate);
        true
    }

    /// A link that has run faster than was accepted is judged as any other again.
    pub(super) fn drop_acceptance_if_exceeded(&mut self, id: LinkId) {
        let rates = self.accepted_rate(id).zip(self.links.get(&id).and_then(|link| link.rate));
        if rates.is_some_and(|(accepted, rate)| rate.bits_per_second() > accepted.bits_per_second()) {
            self.annotations.accepted_rates.remove(&id);
        }
    }

    pub fn set_accepted_rates(&mut self, rates: Vec<(LinkId, Rate)>) {
        self.is_reach_stale |= self.annotations.accepted_rates.to_vec() != rates;
        self.annotations.accepted_rates.replace_all(rates);
    }

    pub fn set_expected_rates(&mut self, rates: HashMap<LinkId, ExpectedRate>) {
        self.is_reach_stale |= *self.expected_rates != rates;
        self.expected_rates = Arc::new(rates);
    }
}
