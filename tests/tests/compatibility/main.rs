//! The present programs with those of 0.1.0, and the snapshots of what programs are written against.

mod interfaces;
mod pairings;
mod public_types;
mod rollback;

use ibscope_tests::Site;
use ibscope_tests::topology::LEAF_2;

/// It makes an event of a kind that 0.1.0 lacks. The aggregator must be the present one.
fn fail_to_disable_a_port(site: &Site) {
    site.ibsim.drop_port_info(LEAF_2, true);
    assert_eq!(site.ask(&["port", "disable", "leaf2/2", "--yes"]).code, Some(2));
    site.ibsim.drop_port_info(LEAF_2, false);
}
