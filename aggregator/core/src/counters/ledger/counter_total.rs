//! The total of one counter, from its narrow and its wide hardware counter.

use ibscope_common::counter::Counter;

/// One of a counter's two registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct HardwareCounter {
    /// Its value when last read.
    baseline: u64,
    /// Of its increments.
    sum: u64,
    seen: bool,
    /// The sum may be short.
    lossy: bool,
    /// The latest reading did not have it.
    missed: bool,
    /// The baseline came from an impossible jump, so a fall from it means nothing.
    doubtful: bool,
    /// It has been seen to count. On real ports a wide counter may stay 0 for ever.
    proven: bool,
}

/// Its flags, its sum, and how far its baseline is from where `start` and the sum would put it.
type StoredCounter = (u8, u64, i64);

impl HardwareCounter {
    fn store(self, start: u64) -> StoredCounter {
        let flags = [self.seen, self.lossy, self.missed, self.doubtful, self.proven];
        let flags = (0..).zip(flags).map(|(bit, set)| u8::from(set) << bit).sum();
        (flags, self.sum, self.baseline.wrapping_sub(start).wrapping_sub(self.sum) as i64)
    }

    fn restore((flags, sum, offset): StoredCounter, start: u64) -> Self {
        let [seen, lossy, missed, doubtful, proven] = std::array::from_fn(|bit| flags & 1 << bit != 0);
        let baseline = start.wrapping_add(sum).wrapping_add_signed(offset);
        Self { baseline, sum, seen, lossy, missed, doubtful, proven }
    }
}

/// Its start, and its narrow and its wide counter.
pub type StoredTotal = (u64, StoredCounter, StoredCounter);

/// What is known about a counter besides its values.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// The largest believable increment: since the last reading, and for a hardware counter that it missed.
    pub limit: u64,
    pub limit_if_missed: u64,
    /// The values may not continue the baselines.
    pub new_baseline: bool,
    /// The narrow value is an underflow, and no count.
    pub is_underflowed: bool,
    pub clear: ClearState,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ClearState {
    #[default]
    None,
    /// We ordered a clear, but have no reading from just before its Set.
    Ordered,
    /// The Set followed the last reading at once.
    Sent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Change {
    Absent,
    First,
    Rose,
    Cleared,
    Reset,
    SetAside,
    Rebased,
}

impl HardwareCounter {
    fn change(&self, value: Option<u64>, given: Circumstances) -> Change {
        let Some(value) = value else { return Change::Absent };
        let fell = value < self.baseline;
        let increment = if fell { value } else { value - self.baseline };
        if given.is_underflowed && (!self.seen || value != self.baseline) {
            Change::SetAside
        } else if !self.seen {
            Change::First
        } else if given.new_baseline || (fell && self.doubtful) {
            Change::Rebased
        } else if increment > if self.missed { given.limit_if_missed } else { given.limit } {
            Change::SetAside
        } else if !fell {
            Change::Rose
        } else if given.clear == ClearState::None {
            Change::Reset
        } else {
            Change::Cleared
        }
    }

    /// `counted` is the larger sum before this reading. Returns whether no count was lost.
    fn advance(&mut self, value: Option<u64>, change: Change, counted: u64, given: Circumstances) -> bool {
        let Some(value) = value else {
            self.missed |= self.seen;
            // Its next value cannot continue this baseline either.
            if given.new_baseline {
                self.seen = false;
                self.lossy = true;
            }
            return false;
        };
        match change {
            Change::Rose => self.sum = self.sum.saturating_add(value - self.baseline),
            // What it has counted since falling is new, so it need not first catch up with the other.
            Change::Cleared | Change::Reset if !self.missed => self.sum = counted.saturating_add(value),
            Change::Cleared | Change::Reset => self.sum = self.sum.saturating_add(value),
            _ => {}
        }
        let whole =
            change == Change::Rose || (change == Change::Cleared && given.clear == ClearState::Sent && !self.missed);
        self.proven |= change == Change::Rose && value > self.baseline;
        self.lossy |= !whole && change != Change::First;
        self.doubtful = change == Change::SetAside || (self.doubtful && change == Change::Rose);
        self.baseline = value;
        self.seen = true;
        self.missed = false;
        whole
    }
}

#[derive(Debug, Default)]
pub struct Step {
    pub increment: u64,
    /// No hardware counter followed the counter through this step without loss.
    pub lost: bool,
    pub cleared: bool,
    pub reset: bool,
    pub set_aside: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterTotal {
    /// What had been counted before we first looked.
    start: u64,
    narrow: HardwareCounter,
    wide: HardwareCounter,
}

impl CounterTotal {
    pub fn store(&self) -> StoredTotal {
        (self.start, self.narrow.store(0), self.wide.store(self.start))
    }

    pub fn restore((start, narrow, wide): StoredTotal) -> Self {
        Self { start, narrow: HardwareCounter::restore(narrow, 0), wide: HardwareCounter::restore(wide, start) }
    }

    /// Whether these values could be those of another port.
    pub fn is_surprised_by(&self, [narrow, wide]: [Option<u64>; 2], given: Circumstances) -> bool {
        let changes = [self.narrow.change(narrow, given), self.wide.change(wide, given)];
        changes.iter().any(|change| matches!(change, Change::Cleared | Change::Reset | Change::SetAside))
    }

    pub fn apply(&mut self, counter: Counter, [narrow, wide]: [Option<u64>; 2], given: Circumstances) -> Step {
        let (counted, was_known, was_exact) = (self.counted(), self.is_known(), self.is_exact(counter));
        let changes = [self.narrow.change(narrow, given), self.wide.change(wide, given)];

        // A reset that reached both may have been overtaken, in all the time that the narrow one was not read.
        let may_hide_a_reset = self.narrow.missed && changes == [Change::Rose, Change::Reset];
        // All that the wide one has counted since the last reading is new, even if the narrow one was ahead then.
        let counts_alone = narrow.is_none() && changes[1] == Change::Rose && wide > Some(self.wide.baseline);
        if counts_alone && !self.wide.missed && !self.narrow.lossy {
            self.wide.sum = counted;
        }
        let mut narrow_whole = self.narrow.advance(narrow, changes[0], counted, given);
        // A Set that shows no fall either failed or was overtaken by new counts.
        let overtaken = given.clear == ClearState::Sent && changes[0] != Change::Cleared;
        if overtaken || may_hide_a_reset || (narrow.is_some() && narrow == counter.narrow_max()) {
            narrow_whole = false;
            self.narrow.lossy = true;
        }
        if let (Change::First, Some(value)) = (changes[0], narrow) {
            self.narrow.sum = counted;
            self.narrow.lossy |= was_known;
            if !was_known {
                self.start = value;
            }
        }

        let wide_whole = self.wide.advance(wide, changes[1], counted, given);
        if let (Change::First, Some(value)) = (changes[1], wide) {
            // A hardware counter that turns up late joins at the total so far, unless it knows a larger one.
            let total = self.start.saturating_add(self.counted());
            self.wide.sum = self.counted();
            self.wide.proven = value > 0 && value >= total;
            if self.wide.lossy || given.new_baseline {
                self.wide.lossy = true;
            } else {
                self.wide.lossy = was_known && !(was_exact && narrow_whole);
                self.start = self.start.max(value.saturating_sub(self.wide.sum));
            }
        }

        self.wide.proven &= !given.is_underflowed;
        let happened = |change| changes.contains(&change);
        Step {
            increment: self.counted() - counted,
            lost: !(narrow_whole || (wide_whole && self.wide_works(counter))),
            cleared: happened(Change::Cleared),
            reset: happened(Change::Reset),
            set_aside: happened(Change::SetAside),
        }
    }

    /// Notes that our clear may have been overtaken by new counts.
    pub fn doubt_narrow(&mut self) {
        self.narrow.lossy = true;
    }

    /// Notes that the port's present reader cannot see the wide counter.
    pub fn lose_sight_of_wide(&mut self) {
        self.wide.proven &= !self.wide.missed;
    }

    fn counted(&self) -> u64 {
        self.narrow.sum.max(self.wide.sum)
    }

    fn is_known(&self) -> bool {
        [self.narrow, self.wide].iter().any(|register| register.seen || register.missed)
    }

    /// The wide counter is read second, so while it works it is never behind.
    fn wide_works(&self, counter: Counter) -> bool {
        counter.narrow_max().is_none() || (self.wide.proven && (self.wide.missed || self.wide.sum >= self.narrow.sum))
    }

    pub fn total(&self) -> Option<u64> {
        self.is_known().then(|| self.start.saturating_add(self.counted()))
    }

    pub fn is_exact(&self, counter: Counter) -> bool {
        let whole = |register: HardwareCounter| register.seen && !register.lossy && !register.missed;
        whole(self.narrow) || (whole(self.wide) && self.wide_works(counter))
    }

    /// Whether the latest reading showed all that had been counted by then.
    pub fn is_current(&self, counter: Counter) -> bool {
        let fresh = |register: HardwareCounter| register.seen && !register.missed;
        (fresh(self.narrow) && Some(self.narrow.baseline) != counter.narrow_max())
            || (fresh(self.wide) && self.wide_works(counter))
    }

    pub fn is_saturated(&self, counter: Counter) -> bool {
        self.narrow.seen && Some(self.narrow.baseline) == counter.narrow_max() && !self.wide_works(counter)
    }

    pub fn needs_clear(&self, counter: Counter) -> bool {
        !self.narrow.missed && counter.is_past_three_quarters(self.narrow.baseline) && !self.wide_works(counter)
    }

    pub fn is_unread(&self) -> bool {
        self.is_known() && [self.narrow, self.wide].iter().all(|register| register.missed || !register.seen)
    }

    pub fn has_missed_a_register(&self) -> bool {
        self.narrow.missed || self.wide.missed
    }

    pub fn narrow_baseline(&self) -> Option<u64> {
        self.narrow.seen.then_some(self.narrow.baseline)
    }

    /// The raw value that traffic would continue from.
    pub fn wide_baseline(&self) -> Option<u64> {
        (self.wide.seen && !self.wide.missed).then_some(self.wide.baseline)
    }
}
