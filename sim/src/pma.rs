//! The performance management agent of every simulated node.

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::counter::CounterSet;
use ibscope_common::counter::Values;
use ibscope_common::mad::perf::{
    Capabilities, ClassPortInfo, PortCounters, PortCountersExtended, PortExtendedSpeedsCounters, PortSamplesControl,
};
use ibscope_common::mad::{Address, Attribute, Mad, method, status};
use zerocopy::FromZeros;

use crate::models::{PmaModel, SumModel};
use crate::sma::reply;
use crate::subnet::Subnet;

const REDIRECTED_QUEUE_PAIR: u32 = 0x40;

impl Subnet {
    pub fn answer_pma(&mut self, at: PortId, to: &Address, request: &Mad) -> Option<Mad> {
        let model = self.behaviour(at.guid).pma;
        let node = self.topology.nodes.get(&at.guid).filter(|_| model != PmaModel::Absent)?;
        let capabilities = model.capabilities();
        let mut info = ClassPortInfo::new_zeroed();
        info.capabilities.set(capabilities.mask);
        info.capabilities_2_and_time.set(capabilities.mask_2 << 5);
        if model == PmaModel::Redirecting && to.queue_pair != REDIRECTED_QUEUE_PAIR {
            info.redirect_lid.set(node.lid_of(at.port)?.0);
            info.redirect_queue_pair.set(REDIRECTED_QUEUE_PAIR);
            info.redirect_qkey.set(0x8001_0000);
            let mut answer = request.response(status::REDIRECT);
            answer.put(&info);
            return Some(answer);
        }
        let asked: PortCounters = request.get();
        if node.is_switch() && asked.port() == PortCounters::ALL_PORTS && request.attribute.get() == PortCounters::ID {
            let last_port = node.port_count;
            return self.answer_sum(PortId::new(at.guid, last_port), model, request);
        }
        let exists = if node.is_switch() {
            asked.port() <= node.port_count
        } else {
            asked.port() == at.port || node.lid_of(asked.port()) == node.lid_of(at.port)
        };
        let counts = self.counts(PortId::new(at.guid, asked.port()));
        Some(match request.attribute.get() {
            ClassPortInfo::ID => reply(request, &info),
            PortCounters::ID | PortCountersExtended::ID if !exists => request.response(status::BAD_FIELD),
            PortCounters::ID if request.method == method::SET && model == PmaModel::RefusesClears => {
                request.response(status::BAD_FIELD)
            }
            PortCounters::ID => {
                if request.method == method::SET {
                    let shared = if model == PmaModel::WideTraffic { CounterSet::TRAFFIC } else { CounterSet::NONE };
                    counts.clear(asked.selected(), asked.selected() & shared);
                }
                reply(request, &PortCounters::holding(asked.port(), &counts.narrow().only(capabilities.narrow())))
            }
            PortCountersExtended::ID if model == PmaModel::MuteExtended => return None,
            PortCountersExtended::ID if model != PmaModel::Old => {
                if request.method == method::SET && model != PmaModel::RefusesClears {
                    counts.clear(CounterSet::NONE, request.get::<PortCountersExtended>().selected());
                }
                let live = if matches!(model, PmaModel::DeadWideErrors | PmaModel::RefusesClears) {
                    CounterSet::TRAFFIC
                } else {
                    capabilities.wide()
                };
                reply(request, &PortCountersExtended::holding(asked.port(), &counts.wide().only(live)))
            }
            PortExtendedSpeedsCounters::ID if capabilities.mask & Capabilities::FEC != 0 => {
                let mut blocks = PortExtendedSpeedsCounters::of(asked.port());
                blocks.whole_port = counts.fec_blocks.map(Into::into);
                reply(request, &blocks)
            }
            PortSamplesControl::ID => reply(request, &PortSamplesControl { tick: 1, ..request.get() }),
            _ => request.response(status::UNSUPPORTED_ATTRIBUTE),
        })
    }

    /// Each counter sticks at its maximum, as that of one port does.
    fn answer_sum(&mut self, last: PortId, model: PmaModel, request: &Mad) -> Option<Mad> {
        let (mut sum, sum_model) = (Values::default(), self.behaviour(last.guid).sum);
        match sum_model {
            SumModel::Mute => return None,
            SumModel::AlwaysZero => {}
            _ if !model.capabilities().sums_ports() => return Some(request.response(status::BAD_FIELD)),
            _ => (0..=last.port).for_each(|port| sum.add_all(self.counts(PortId::new(last.guid, port)).narrow())),
        }
        // The query itself has come in by some port.
        sum.add(Counter::RcvPackets, (sum_model != SumModel::AlwaysZero).into());
        let clipped = sum.iter().filter_map(|(counter, value)| Some((counter, value.min(counter.narrow_max()?))));
        Some(reply(request, &PortCounters::holding(PortCounters::ALL_PORTS, &clipped.collect())))
    }
}
