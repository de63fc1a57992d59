use std::collections::BTreeMap;

use ibscope_core::counters::Sample;
use ibscope_core::format::Commit;

use super::*;

/// Each port's words, errors and peak.
type Sums = BTreeMap<PortId, [u64; 3]>;

fn add(sums: &mut Sums, sample: &Sample) {
    let (sum, count) = (sums.entry(sample.port).or_default(), |counter| sample.increments.get(counter).unwrap_or(0));
    *sum = [sum[0] + count(Counter::XmitData), sum[1] + count(Counter::SymbolErrors), sum[2].max(sample.flows[0].peak)];
}

/// Late samples, restarts, a clock that is stepped, and seals that are cut short, against a plain list.
#[test]
fn every_window_at_every_grain_has_the_exact_sums_and_peaks() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let ports: BTreeSet<PortId> = (1..=5).map(|number| PortId::new(Guid(number / 2), number as u8)).collect();
    let (mut store, mut all, start) = (open(folder.path()), Vec::new(), hour(0).as_millisecond());
    for round in 0..48 {
        let now = hour(round * 2 + random.i64(-3..=3));
        let mut new = |&port: &PortId| {
            let end = now.as_millisecond()
                - if random.u8(..8) == 0 { random.i64(0..DAY_MILLISECONDS) } else { random.i64(0..600_000) };
            let end = if random.u8(..4) == 0 { end - end % ROLLUP_MILLISECONDS } else { end };
            sample(port, end, random.u64(1..1 << 40), random.u64(..20).saturating_sub(15))
        };
        let samples: Vec<Sample> = ports.iter().cycle().take(40).map(&mut new).collect();
        store.commit(now, &Commit { samples: samples.clone(), ..Commit::default() }).unwrap();
        all.extend(samples);
        if random.u8(..8) == 0 {
            drop(store);
            store = open(folder.path());
        }
        let shards = std::cell::Cell::new(random.u32(..700));
        store.archive.maintain(now, &|| shards.replace(shards.get().saturating_sub(1)) > 0).unwrap();

        for (grain, unit) in [Grain::Reading, Grain::Rollup, Grain::Day]
            .into_iter()
            .flat_map(|grain| [1, ROLLUP_MILLISECONDS, DAY_MILLISECONDS].map(|unit| (grain, unit)))
        {
            let since = random.i64(start - DAY_MILLISECONDS..now.as_millisecond()) / unit * unit;
            let until =
                if random.bool() { i64::MAX } else { since + random.i64(0..2 * DAY_MILLISECONDS) / unit * unit + unit };
            let query =
                SampleQuery { ports: &ports, window: Window { since, until }, grain, only_errors: random.u8(..4) == 0 };
            let (mut expected, mut found) = (Sums::new(), Sums::new());
            all.iter().filter(|sample| query.window.contains(sample.end)).for_each(|sample| add(&mut expected, sample));
            store.archive.each_sample(query, |sample| add(&mut found, sample)).unwrap();
            // Where only rollups are left, a window that cuts through one is exact for errors alone.
            let has_samples = Tier::Samples.path(folder.path(), tier::Day::of(since + 1)).exists();
            if query.only_errors || (unit == 1 && !has_samples) {
                for sums in [&mut expected, &mut found] {
                    sums.values_mut().for_each(|sum| *sum = [0, sum[1], 0]);
                    sums.retain(|_, sum| sum[1] > 0);
                }
            }
            assert_eq!(found, expected, "round {round}, {grain:?}, {:?}", query.window);
        }
    }
    assert!(!names(&folder.path().join("samples")).contains(&"2026-03-01".to_owned()), "rollups were needed");
}

#[test]
fn each_tier_is_kept_for_its_own_time_and_few_dbs_stay_open() {
    let folder = tempfile::tempdir().unwrap();
    let days = [0, 31, 62, 93, 126, 127, 128, 129, 130, 131, 132];
    let store = filled(folder.path(), &days.map(|day| 24 * day));
    let kept = |tier: Tier| tier.paths(folder.path()).unwrap().len();
    assert_eq!(Tier::ALL.map(kept), [2, 4, 3, 3, 3]);
    assert_eq!(stored_samples(&store), [7, 8, 9, 10, 11]);
    assert_eq!(stored(&store, Counter::SymbolErrors), Vec::from_iter(3..=11));
    assert_eq!(stored_events(&store, 0, 99, false), Vec::from_iter(3..=11));
    let reach: Vec<_> = store.archive.tiers().iter().map(|used| used.since.unwrap()).collect();
    assert_eq!(reach, [130, 128, 62, 62, 62].map(|day| hour(24 * day)));
    assert!(store.archive.db_cache.open_count() <= 11);
}

#[test]
fn a_clock_that_jumps_years_ahead_deletes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &[0, 24, 100_000]);
    assert_eq!((stored_samples(&store), stored_events(&store, 0, 9, false)), (vec![1, 2, 3], vec![1, 2, 3]));
}

#[test]
fn past_the_cap_the_oldest_samples_go_first_and_late_ones_do_not_bring_their_day_back() {
    let folder = tempfile::tempdir().unwrap();
    let used = filled(folder.path(), &[0, 24, 48, 49]).archive.bytes();
    let (mut store, _) =
        Store::open(folder.path(), Retention { max_bytes: Some(used - (8 << 20) - 1), ..RETENTION }).unwrap();
    store.archive.trim(hour(49)).unwrap();
    assert_eq!(names(&folder.path().join("samples")), ["2026-03-01.gone", "2026-03-02", "2026-03-03"]);
    drop(store);

    store = open(folder.path());
    let late = [sample(PORT, hour(1).as_millisecond(), 5, 0)];
    store.commit(hour(49), &Commit { samples: late.into(), ..Commit::default() }).unwrap();
    commit(&mut store, hour(50), 6, b"");
    store.archive.maintain(hour(50), &|| true).unwrap();
    assert_eq!(stored_samples(&store), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn the_default_cap_is_half_the_room_and_does_not_fall_when_the_disk_fills() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &[0]);
    let (cap, room) = (store.archive.max_bytes().unwrap(), ibscope_common::free_bytes(folder.path()).unwrap());
    assert!((room / 4..room).contains(&cap));
    std::fs::write(folder.path().join("cap"), format!("{}\n", 2 * room)).unwrap();
    store.archive.trim(hour(0)).unwrap();
    assert_eq!(store.archive.max_bytes(), Some(2 * room));
}

#[test]
fn a_clock_that_is_a_year_ahead_for_a_while_costs_no_day_of_a_full_tier_and_hides_no_later_event() {
    let folder = tempfile::tempdir().unwrap();
    let store = filled(folder.path(), &[0, 24, 48, 49, 8_809, 8_810, 50, 51]);
    assert_eq!(names(&folder.path().join("samples")), ["2026-03-01", "2026-03-02", "2026-03-03", "2027-03-03"]);
    assert_eq!((stored_events(&store, 6, 9, true), stored_events(&store, 0, 2, false)), (vec![7, 8], vec![7, 8]));
}

#[test]
fn a_query_of_many_ports_gets_each_of_their_samples_once_and_none_of_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let all: Vec<PortId> = (0..1_500).map(|number| PortId::new(Guid(number / 40), (number % 40) as u8)).collect();
    let mut store = open(folder.path());
    for number in 0..3 {
        let samples = all.iter().map(|&port| sample(port, hour(number).as_millisecond(), 10 << number, 1)).collect();
        store.commit(hour(number), &Commit { samples, ..Commit::default() }).unwrap();
        store.archive.maintain(hour(number), &|| true).unwrap();
    }
    let (ports, mut found) = (all.into_iter().step_by(2).collect(), Sums::new());
    let query = SampleQuery { ports: &ports, window: Window::ALL, grain: Grain::Reading, only_errors: false };
    store.archive.each_sample(query, |sample| add(&mut found, sample)).unwrap();
    assert_eq!(found, ports.iter().map(|&port| (port, [70, 3, 4])).collect());
}
