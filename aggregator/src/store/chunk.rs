//! One port's samples from one head, as bit-packed columns.

use std::time::Duration;

use bitpacking::{BitPacker, BitPacker1x};
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use serde::{Deserialize, Serialize};

use crate::sample::Sample;

const BLOCK: usize = BitPacker1x::BLOCK_LEN;
/// A day of samples at the shortest interval: no sound chunk has more.
const MAX_SAMPLES: u32 = (Duration::from_secs(86_400).as_millis() / 10) as u32;

/// Numbers, as their excess over the least of them.
#[derive(Serialize, Deserialize)]
struct Column {
    least: u64,
    /// Empty if all are equal. Otherwise, for each 32 numbers, their low halves and then their
    /// high halves, each as a byte for the width in bits and then the packed bits.
    packed: Vec<u8>,
}

impl Column {
    fn pack(numbers: impl Iterator<Item = u64>) -> Self {
        let numbers: Vec<u64> = numbers.collect();
        let least = numbers.iter().copied().min().unwrap_or(0);
        let (packer, mut packed) = (BitPacker1x::new(), Vec::new());
        let varies = numbers.iter().any(|&number| number != least);
        for block in numbers.chunks(BLOCK).filter(|_| varies) {
            for shift in [0, 32] {
                let half: [u32; BLOCK] =
                    std::array::from_fn(|at| block.get(at).map_or(0, |n| ((n - least) >> shift) as u32));
                let (width, mut bytes) = (packer.num_bits(&half), [0; 4 * BLOCK]);
                let length = packer.compress(&half, &mut bytes, width);
                packed.push(width);
                packed.extend(&bytes[..length]);
            }
        }
        Self { least, packed }
    }

    fn unpack(&self, count: usize) -> Option<Vec<u64>> {
        let (mut numbers, mut rest) = (vec![self.least; count], &self.packed[..]);
        for block in numbers.chunks_mut(BLOCK).filter(|_| !self.packed.is_empty()) {
            for shift in [0, 32] {
                let (&width, after) = rest.split_first().filter(|(width, _)| **width <= 32)?;
                let (bytes, after) = after.split_at_checked(BitPacker1x::compressed_block_size(width))?;
                let mut half = [0; BLOCK];
                BitPacker1x::new().decompress(bytes, &mut half, width);
                for (number, part) in block.iter_mut().zip(half) {
                    *number = number.checked_add(u64::from(part) << shift)?;
                }
                rest = after;
            }
        }
        Some(numbers)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    count: u32,
    first_end: i64,
    /// From each sample's end to the next one's.
    steps: Column,
    spans: Column,
    late: Column,
    present: Column,
    inexact: Column,
    /// The counters that were not always 0, and a column for each.
    counted: CounterSet,
    increments: Vec<Column>,
}

impl Chunk {
    /// The samples must be in the order of their ends.
    pub fn pack(samples: &[Sample]) -> Self {
        let column = |field: &dyn Fn(&Sample) -> u64| Column::pack(samples.iter().map(field));
        let counted = samples.iter().fold(CounterSet::NONE, |set, sample| set | sample.increments.nonzero());
        Self {
            count: samples.len() as u32,
            first_end: samples.first().map_or(0, |first| first.end),
            steps: Column::pack(samples.windows(2).map(|pair| pair[1].end.abs_diff(pair[0].end))),
            spans: column(&|sample| sample.span_milliseconds),
            late: column(&|sample| sample.late.into()),
            present: column(&|sample| sample.increments.present().bits().into()),
            inexact: column(&|sample| sample.inexact.bits().into()),
            counted,
            increments: counted
                .iter()
                .map(|counter| column(&|sample| sample.increments.get(counter).unwrap_or(0)))
                .collect(),
        }
    }

    /// `None` if the chunk contradicts itself.
    pub fn unpack(&self, port: PortId) -> Option<Vec<Sample>> {
        let count = Some(self.count).filter(|count| (1..=MAX_SAMPLES).contains(count))? as usize;
        let steps = self.steps.unpack(count - 1)?;
        let [spans, late, present, inexact] =
            [&self.spans, &self.late, &self.present, &self.inexact].map(|column| column.unpack(count));
        let (spans, late, present, inexact) = (spans?, late?, present?, inexact?);
        let mut increments: [Option<Vec<u64>>; Counter::COUNT] = Default::default();
        for (index, counter) in self.counted.iter().enumerate() {
            increments[counter as usize] = Some(self.increments.get(index)?.unpack(count)?);
        }
        let set = |bits: u64| CounterSet::try_from(u32::try_from(bits).ok()?).ok();
        let mut end = self.first_end;
        let samples = (0..count).map(|row| {
            end = end.checked_add_unsigned(row.checked_sub(1).map_or(0, |before| steps[before]))?;
            let increment =
                |counter| (counter, increments[counter as usize].as_ref().map_or(0, |column: &Vec<u64>| column[row]));
            let increments = set(present[row])?.iter().map(increment).collect();
            Some(Sample {
                port,
                end,
                span_milliseconds: spans[row],
                increments,
                inexact: set(inexact[row])?,
                late: late[row] != 0,
            })
        });
        samples.collect()
    }
}
