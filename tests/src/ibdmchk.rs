//! ibdmchk, as the judge of OpenSM's tables.

use crate::process::isolated;
use crate::{Ibsim, run, target};

/// What makes OpenSM write the files that it reads.
pub const MANAGER_OPTIONS: &str = "log_flags 0x43\n";

#[derive(Debug, PartialEq, Eq)]
pub struct Judgement {
    pub paths: u64,
    pub broken_paths: u64,
    /// `None` if it has not looked, as it does not while paths are broken.
    pub has_credit_loop: Option<bool>,
}

pub fn judge(ibsim: &Ibsim) -> Judgement {
    let root = target().join("rigs/ibutils/usr");
    let mut command = isolated(&root.join("bin/ibdmchk"));
    command
        .env("LD_LIBRARY_PATH", root.join(format!("lib/{}-linux-gnu", std::env::consts::ARCH)))
        .current_dir(ibsim.path(""));
    let printed = run(command.args(["-s", "opensm-subnet.lst", "-f", "opensm.fdbs", "-m", "opensm.mcfdbs"])).out;
    let number_after = |text: &str| {
        let rest = printed.split_once(text)?.1.trim_start();
        rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    };
    let broken = printed
        .lines()
        .find(|line| line.contains("missing paths"))
        .and_then(|line| line.split(' ').nth(2)?.parse().ok());
    Judgement {
        paths: number_after("missing paths out of:")
            .or(number_after("-I- Scanned:"))
            .unwrap_or_else(|| panic!("{printed}")),
        broken_paths: broken.unwrap_or(0),
        has_credit_loop: [("no credit loops found", false), ("credit loops in routing", true)]
            .into_iter()
            .find_map(|(words, has_one)| printed.contains(words).then_some(has_one)),
    }
}
