//! Reading `ibdiagnet2.db_csv`, in which ibdiagnet leaves all that it has found.

mod cabling;
mod hardware;
mod sections;

use std::collections::HashMap;

use ibscope_common::counter::{Counter, Reading};
use ibscope_common::physical::{Cage, Health, Identity};
use ibscope_common::text::{Mistake, printable};
use ibscope_common::topology::Topology;
use ibscope_common::{Guid, PortId};

use self::sections::Section;

type Sections<'a> = HashMap<&'static str, Section<'a>>;

pub struct Dump {
    /// As the file has it.
    pub date: Option<String>,
    pub topology: Topology,
    /// Where ibdiagnet ran.
    pub origin: PortId,
    pub counters: HashMap<PortId, Reading>,
    /// `None` if they were not asked.
    pub managers: Option<Vec<DumpedManager>>,
    pub cages: HashMap<PortId, Cage>,
    pub identities: HashMap<Guid, Identity>,
    pub health: HashMap<Guid, Health>,
}

#[derive(Clone, Copy, Debug)]
pub struct DumpedManager {
    pub port: PortId,
    pub is_master: bool,
    pub priority: u8,
}

impl Dump {
    pub fn is_one(source: &str) -> bool {
        sections::has_sections(source)
    }

    pub fn topology_of(source: &str) -> Result<Topology, Mistake> {
        Ok(cabling::read(&sections::read(source, &cabling::SECTIONS)?)?.0)
    }

    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let sections = sections::read(
            source,
            &[&cabling::SECTIONS[..], &hardware::SECTIONS, &["RUN_INFO", "PM_INFO", "SM_INFO"]].concat(),
        )?;
        let (topology, origin) = cabling::read(&sections)?;
        let run = sections.get("RUN_INFO").and_then(|section| section.rows().next()?.ok());
        Ok(Self {
            date: run.and_then(|row| Some(printable(row.text("Date")?.chars().take(40).collect::<String>()))),
            topology,
            origin,
            counters: sections.get("PM_INFO").map(counters).transpose()?.unwrap_or_default(),
            managers: sections.get("SM_INFO").map(managers).transpose()?,
            cages: hardware::cages(&sections)?,
            identities: hardware::identities(&sections)?,
            health: hardware::health(&sections)?,
        })
    }
}

/// A port that lacks one of the counters which tell of its link is left out, as unread.
fn counters(section: &Section) -> Result<HashMap<PortId, Reading>, Mistake> {
    const TELLING: [Counter; 3] = [Counter::SymbolErrors, Counter::RcvErrors, Counter::LinkDowned];
    section.require(&TELLING.map(Counter::perfquery_name))?;
    let columns = |counter: Counter| {
        let [plain, short, long] =
            ["", "Ext", "Extended"].map(|ending| section.column(&format!("{}{ending}", counter.perfquery_name())));
        if counter.narrow_max().is_some() {
            (counter, plain, short.or(long))
        } else {
            (counter, None, plain.or(short).or(long))
        }
    };
    let columns: Vec<_> = Counter::all().map(columns).collect();
    let mut all = HashMap::new();
    for row in section.rows() {
        let (row, mut reading) = (row?, Reading::default());
        for &(counter, narrow, wide) in &columns {
            let value = |column: Option<usize>| column.map_or(Ok(None), |column| row.number_in::<u64>(column));
            if let Some(count) = value(narrow)?.filter(|&count| Some(count) <= counter.narrow_max()) {
                reading.narrow.set(counter, count);
            }
            if let Some(count) = value(wide)? {
                reading.wide.set(counter, count);
            }
        }
        reading.lacks_extended = reading.wide.present().is_empty();
        if TELLING.iter().all(|&counter| reading.present().contains(counter)) {
            all.insert(row.port()?, reading);
        }
    }
    Ok(all)
}

fn managers(section: &Section) -> Result<Vec<DumpedManager>, Mistake> {
    const MASTER: u8 = 3;
    let manager = |row: sections::Row| {
        Ok(DumpedManager {
            port: row.port()?,
            is_master: row.required::<u8>("SmState")? == MASTER,
            priority: row.number("Priority")?.unwrap_or(0),
        })
    };
    section.rows().map(|row| manager(row?)).collect()
}
