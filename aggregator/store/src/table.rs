//! Samples as bit-packed columns. `docs/formats.md` specifies the bytes.

use bitpacking::{BitPacker, BitPacker1x};
use ibscope_common::counter::{Counter, CounterSet, Values};
use ibscope_common::{Guid, PortId, codec};
use ibscope_core::counters::{Flow, RATED, Sample};

const BLOCK: usize = BitPacker1x::BLOCK_LEN;
/// A day of one port at the shortest interval is a twentieth of this.
const MAX_ROWS: usize = 1 << 24;
const FLOWS: usize = 6;
const COUNTS: usize = FLOWS + 3 * RATED.len();
const COLUMNS: usize = COUNTS + Counter::COUNT;
/// Nearly every packet is unicast, so those are kept as their difference from all.
const NEARLY_EQUAL: [(Counter, Counter); 2] =
    [(Counter::UnicastXmitPackets, Counter::XmitPackets), (Counter::UnicastRcvPackets, Counter::RcvPackets)];

/// Each number is what the others do not already tell, so most are 0.
type Row = [u64; COLUMNS];

fn difference(value: u64, from: u64) -> u64 {
    let signed = value.wrapping_sub(from) as i64;
    ((signed << 1) ^ (signed >> 63)) as u64
}

fn undo_difference(difference: u64, from: u64) -> u64 {
    from.wrapping_add((difference >> 1) ^ (difference & 1).wrapping_neg())
}

fn to_row(sample: &Sample, last_end: u64) -> Row {
    let (mut row, counts) = ([0; COLUMNS], sample.increments.as_array());
    row[..FLOWS].copy_from_slice(&[
        sample.port.guid.0,
        sample.port.port.into(),
        sample.milliseconds,
        difference(sample.end as u64, last_end.wrapping_add(sample.milliseconds)),
        sample.increments.present().bits().into(),
        sample.inexact.bits().into(),
    ]);
    for ((cells, flow), counter) in row[FLOWS..COUNTS].chunks_mut(3).zip(sample.flows).zip(RATED) {
        cells[0] = counts[counter as usize].wrapping_sub(flow.count);
        cells[1] = sample.milliseconds.wrapping_sub(flow.milliseconds);
        cells[2] = difference(flow.peak, flow.per_second());
    }
    row[COUNTS..].copy_from_slice(counts);
    for (part, all) in NEARLY_EQUAL.into_iter().filter(|&(part, _)| sample.increments.present().contains(part)) {
        row[COUNTS + part as usize] = difference(counts[part as usize], counts[all as usize]);
    }
    row
}

fn from_row(row: &Row, port: PortId, end: u64) -> Option<Sample> {
    let set = |bits: u64| CounterSet::try_from(u32::try_from(bits).ok()?).ok();
    let (milliseconds, present, mut counts) = (row[2], set(row[4])?, *row.last_chunk()?);
    for (part, all) in NEARLY_EQUAL.into_iter().filter(|&(part, _)| present.contains(part)) {
        counts[part as usize] = undo_difference(counts[part as usize], counts[all as usize]);
    }
    let flows = std::array::from_fn(|index| {
        let cells = &row[FLOWS + 3 * index..];
        let count = counts[RATED[index] as usize].wrapping_sub(cells[0]);
        let flow = Flow { count, milliseconds: milliseconds.wrapping_sub(cells[1]), peak: 0 };
        Flow { peak: undo_difference(cells[2], flow.per_second()), ..flow }
    });
    let increments = Values::from_array(present, counts);
    Some(Sample { port, end: end as i64, milliseconds, increments, inexact: set(row[5])?, flows })
}

pub fn pack<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Vec<u8> {
    let mut samples = samples.into_iter().peekable();
    let start = samples.peek().map_or(0, |first| (first.end as u64).wrapping_sub(first.milliseconds));
    let mut last_end = start;
    let rows: Vec<Row> =
        samples.map(|sample| to_row(sample, std::mem::replace(&mut last_end, sample.end as u64))).collect();
    let (first, mut changes) = (rows.first().unwrap_or(&[0; COLUMNS]), [0; COLUMNS]);
    for row in &rows {
        for (change, (cell, first)) in changes.iter_mut().zip(row.iter().zip(first)) {
            *change |= cell ^ first;
        }
    }
    let mask = |cells: &Row| (0..).zip(cells).map(|(bit, &cell)| u64::from(cell != 0) << bit).sum::<u64>();
    let (varying, used) = (mask(&changes), mask(&changes) | mask(first));
    let mut bytes = codec::encode(&(rows.len(), start, used, varying));
    for column in (0..COLUMNS).filter(|column| used >> column & 1 == 1) {
        if varying >> column & 1 == 0 {
            codec::encode_into(&first[column], &mut bytes);
            continue;
        }
        let least = rows.iter().map(|row| row[column]).min().unwrap_or(0);
        codec::encode_into(&least, &mut bytes);
        for block in rows.chunks(BLOCK) {
            let excess = std::array::from_fn(|at| block.get(at).map_or(0, |row| row[column] - least));
            pack_block(&excess, block.len(), &mut bytes);
        }
    }
    bytes
}

/// The widths of the low and the high halves of numbers that are `width` bits wide.
fn halves(width: u8) -> impl Iterator<Item = (u32, u8)> {
    [(0, width.min(32)), (32, width.saturating_sub(32))].into_iter().filter(|&(_, width)| width > 0)
}

fn pack_block(numbers: &[u64; BLOCK], count: usize, bytes: &mut Vec<u8>) {
    let width = (u64::BITS - numbers.iter().fold(0, |all, number| all | number).leading_zeros()) as u8;
    bytes.push(width);
    for (shift, width) in halves(width) {
        let mut packed = [0; 4 * BLOCK];
        BitPacker1x::new().compress(&numbers.map(|number| (number >> shift) as u32), &mut packed, width);
        bytes.extend(&packed[..(count * usize::from(width)).div_ceil(8)]);
    }
}

fn unpack_block(numbers: &mut [u64], bytes: &mut &[u8]) -> Option<()> {
    for (shift, width) in halves(*bytes.split_off_first().filter(|width| **width <= 64)?) {
        let (mut packed, mut half) = ([0; 4 * BLOCK], [0; BLOCK]);
        let stored = bytes.split_off(..(numbers.len() * usize::from(width)).div_ceil(8))?;
        packed[..stored.len()].copy_from_slice(stored);
        BitPacker1x::new().decompress(&packed, &mut half, width);
        for (number, part) in numbers.iter_mut().zip(half) {
            *number = number.wrapping_add(u64::from(part) << shift);
        }
    }
    Some(())
}

#[derive(Debug, thiserror::Error)]
#[error("a table of samples contradicts itself")]
pub struct BadTable;

/// Passes on the samples of the ports that are `wanted`, in the order in which they were packed.
pub fn unpack(bytes: &[u8], wanted: impl Fn(PortId) -> bool, take: impl FnMut(Sample)) -> Result<(), BadTable> {
    try_unpack(bytes, wanted, take).ok_or(BadTable)
}

fn try_unpack(mut bytes: &[u8], wanted: impl Fn(PortId) -> bool, mut take: impl FnMut(Sample)) -> Option<()> {
    let (count, mut end, used, varying): (usize, u64, u64, u64) = codec::take::<_, 64>(&mut bytes).ok()?;
    if count > MAX_ROWS || used >> COLUMNS != 0 || (varying != 0 && count / BLOCK > bytes.len()) {
        return None;
    }
    let (mut row, mut columns, mut ports) = ([0; COLUMNS], Vec::<(usize, Vec<u64>)>::new(), Vec::new());
    for column in 0..COLUMNS {
        if used >> column & 1 == 1 {
            row[column] = codec::take::<_, 8>(&mut bytes).ok()?;
        }
        if varying >> column & 1 == 1 {
            let mut numbers = vec![row[column]; count];
            numbers.chunks_mut(BLOCK).try_for_each(|block| unpack_block(block, &mut bytes))?;
            columns.push((column, numbers));
        }
        // Most tables of a head do not hold the one port that a query wants.
        if column == 1 {
            let port = |at: usize| {
                for (column, numbers) in columns.iter() {
                    row[*column] = numbers[at];
                }
                Some(PortId::new(Guid(row[0]), row[1] as u8)).filter(|&port| wanted(port))
            };
            ports.extend((0..count).map(port));
            if ports.iter().all(Option::is_none) {
                return Some(());
            }
            columns.clear();
        }
    }
    let of_time = columns.partition_point(|(column, _)| *column < 4);
    for (at, port) in ports.into_iter().enumerate() {
        let needed = if port.is_some() { &columns[..] } else { &columns[..of_time] };
        for (column, numbers) in needed.iter() {
            row[*column] = numbers[at];
        }
        end = undo_difference(row[3], end.wrapping_add(row[2]));
        if let Some(port) = port {
            take(from_row(&row, port, end)?);
        }
    }
    bytes.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpacked(bytes: &[u8], wanted: impl Fn(PortId) -> bool) -> Result<Vec<Sample>, BadTable> {
        let mut samples = Vec::new();
        unpack(bytes, wanted, |sample| samples.push(sample)).map(|()| samples)
    }

    #[test]
    fn any_samples_come_back_and_no_bytes_cause_a_panic() {
        let mut random = fastrand::Rng::with_seed(2);
        for count in [0, 1, 2, 31, 32, 33, 360] {
            let bits = random.u32(1..64);
            let mut any = || random.u64(..) >> random.u32(..bits);
            let samples: Vec<Sample> = std::iter::repeat_with(|| {
                let present = CounterSet::try_from(any() as u32 & CounterSet::ALL.bits()).unwrap();
                Sample {
                    port: PortId::new(Guid(any()), any() as u8),
                    end: any() as i64,
                    milliseconds: any(),
                    increments: present.iter().map(|counter| (counter, any() >> (3 * counter as u32))).collect(),
                    inexact: present,
                    flows: [(); 3].map(|()| Flow { count: any(), milliseconds: any(), peak: any() }),
                }
            })
            .take(count)
            .collect();
            let (bytes, is_odd) = (pack(&samples), |port: PortId| port.port % 2 == 1);
            assert_eq!(unpacked(&bytes, |_| true).unwrap(), samples);
            assert!(unpacked(&bytes, is_odd).unwrap().iter().eq(samples.iter().filter(|sample| is_odd(sample.port))));
            assert!(unpacked(&bytes[..bytes.len() - 1], |_| true).is_err());
            for _ in 0..200 {
                let mut broken = bytes.clone();
                broken[random.usize(..bytes.len().min(80))] = random.u8(..);
                let _ = unpacked(&broken, |_| true);
            }
        }
    }

    #[test]
    fn a_table_has_the_bytes_that_version_1_specifies() {
        let samples = [(1, 7), (2, 10)].map(|(end, errors)| Sample {
            end,
            increments: [(Counter::SymbolErrors, errors)].into_iter().collect(),
            ..Sample::empty(PortId::new(Guid(0xa0), 3))
        });
        let hex: String = pack(&samples).iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "02 01 fc1b000001 fc08000001  a0 03 000208 fb0002 07020c".replace(' ', ""));
    }
}
