//! How much a link could have counted.

use std::time::Duration;

use ibscope_common::counter::Counter;

/// For PMAs that answer from a cache, and for clocks that differ.
const SLACK: Duration = Duration::from_secs(1);
const MARGIN: f64 = 1.1;
/// A link takes longer than a microsecond to retrain.
const LINK_EVENTS_PER_SECOND: f64 = 1e6;
/// A local route header and a checksum.
const SMALLEST_PACKET_BITS: f64 = 96.0;

pub fn most_counted(counter: Counter, bits_per_second: u64, elapsed: Duration) -> u64 {
    let bits = bits_per_second as f64;
    let per_second = match counter {
        Counter::XmitData | Counter::RcvData => bits / 32.0,
        Counter::LinkDowned | Counter::LinkErrorRecovery => LINK_EVENTS_PER_SECOND,
        Counter::SymbolErrors | Counter::XmitWait => bits,
        _ => bits / SMALLEST_PACKET_BITS,
    };
    (per_second * MARGIN * elapsed.saturating_add(SLACK).as_secs_f64()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_link_is_believed_and_one_a_quarter_fuller_is_not() {
        // 4x HDR carries 25 GB a second, in words of four bytes.
        let (full, most) = (62_500_000_000, most_counted(Counter::XmitData, 200_000_000_000, Duration::from_secs(10)));
        assert!((full..full + full / 4).contains(&most), "{most}");
    }
}
