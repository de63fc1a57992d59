//! The rate that a link is held to: accepted, stated in the settings, or from the sheet with its place.

use super::rig::{Rig, TREE, host, leaf, policy, policy_of, seconds};
use ibscope_common::topology::PortState;
use ibscope_common::{Rate, Speed, Width};
use ibscope_core::model::ProblemKind;
use ibscope_core::monitor::Policy;
use ibscope_sim::FatTree;

use ibscope_core::topology::cabling::Cabling;

const EDR: Rate = Rate::new(Width::X4, Speed::Edr);

#[test]
fn an_accepted_rate_outlasts_a_restart_and_a_fall_below_it_or_after_a_rise_opens_the_problem() {
    let mut rig = Rig::listening_with("[rules]\noff = ['flapping']");
    let problems_at = |rig: &mut Rig, rate| {
        rig.fabric.set_rate(leaf(2, 1), rate);
        rig.run(seconds(90));
        rig.problems().len()
    };
    assert_eq!(problems_at(&mut rig, EDR), 1);
    assert!(rig.worst().action.ends_with(&format!("ibscope forget {}", leaf(2, 1))), "{:?}", rig.worst());
    let preview = rig.monitor.preview_forget(&["leaf02".to_owned()], rig.now()).unwrap();
    assert_eq!(
        (preview.accepted_links.len(), preview.closed_summaries, rig.problems().len()),
        (1, vec![rig.worst().summary.clone()], 1)
    );
    rig.forget("leaf02/1");
    rig = rig.restarted();
    rig.run(seconds(90));
    assert_eq!(rig.problems(), []);
    let rates = [Rate::new(Width::X1, Speed::Edr), EDR, FatTree::RATE, EDR];
    assert_eq!(rates.map(|rate| problems_at(&mut rig, rate)), [1, 0, 0, 1]);
}

#[test]
fn a_link_that_was_always_slow_is_a_problem_and_one_that_is_meant_to_be_is_none() {
    let mut topology = TREE.topology();
    topology.connect([leaf(2, 1), host(5)], Some(EDR));
    let settings =
        "[[expect]]\nselect = ['leaf*']\nrate = '200G'\n[[expect]]\nselect = ['NODE006', 'nod007']\nrate = 'EDR'";
    let mut rig = Rig::new(topology, policy_of(settings));
    rig.fabric.set_rate(host(6), EDR);
    rig.run(seconds(60));
    assert_eq!(rig.problems(), [(ProblemKind::Degraded, vec![leaf(2, 1), host(5)])]);
    assert_eq!(rig.monitor.inventory().unmatched_expectations(), ["nod007"]);
    rig.forget("node005");
    rig.run(seconds(60));
    assert_eq!(rig.worst().evidence, ["200 Gb/s is stated for it by `expect` in the settings"]);
    rig.reload("");
    rig.run(seconds(90));
    assert_eq!(rig.problems(), [(ProblemKind::Degraded, vec![leaf(2, 2), host(6)])]);
}

#[test]
fn a_sheet_states_rates_and_its_places_are_in_the_remedy_of_a_link_that_is_down() {
    let mut topology = FatTree { spines: 0, leaves: 1, hosts_per_leaf: 4 }.topology();
    let switch = topology.nodes.get_mut(&FatTree::leaf(1)).unwrap();
    (switch.description, switch.device_id, switch.port_count) = (b"MF0;leaf01:MQM9700/U1".to_vec(), 0xd2f2, 65);
    let sheet = "Rack,U,Switch,Port,Rack,U,Host,Port,Cable ID,Speed\nA1,U40,leaf01,1/1,A2,1,node001,1,C1,HDR\n,,leaf01,1/2,A2,2,node002,1,C2,\n,,leaf01,2/1,A2,3,node003,1,C3,EDR\n,,leaf01,2/2,A2,4,node004,1,C4,HDR";
    let plan = Cabling::parse(sheet, &Default::default(), &Default::default()).unwrap();
    let mut rig = Rig::new(topology, Policy { plan: Some(plan.into()), ..policy() });
    rig.fabric.set_rate(host(3), EDR);
    rig.run(seconds(60));
    assert_eq!(rig.opened(), []);
    rig.fabric.set_link(host(4), PortState::Down);
    rig.run(seconds(400));
    assert_eq!(
        (rig.opened(), &rig.worst().summary[..]),
        (vec![ProblemKind::LinkDown], "The link between leaf01/4 (1/2/2) and node004 HCA-1/1 is down")
    );
    let action = &rig.worst().action;
    assert!(
        action.starts_with(
            "Look for the cable C4 at cage 2 of leaf01 (rack A1, U40) and node004 HCA-1 (rack A2, U4). Check"
        ),
        "{action}"
    );
    assert_eq!(rig.worst().ends[0].name, "MF0;leaf01:MQM9700/U1");
}
