//! Reading the site's own files.

use std::path::Path;

use ibscope_common::text::{FileError, FileKind, Mistake};
use ibscope_core::diagnose::Thresholds;
use ibscope_core::model::some_of;
use ibscope_core::topology::NameMap;
use ibscope_core::topology::cabling::{Cabling, SheetOptions};

/// Where the distributions put it.
const NAME_MAPS: [&str; 2] = ["/etc/opensm/ib-node-name-map", "/etc/rdma/ib-node-name-map"];
/// Where ibqueryerrors looks.
const THRESHOLDS: &str = "/etc/infiniband-diags/error_thresholds";

pub fn read_name_map(given: Option<&Path>) -> Result<NameMap, FileError> {
    let path = given.or_else(|| NAME_MAPS.iter().map(Path::new).find(|path| path.exists()));
    path.map_or_else(|| Ok(NameMap::default()), |path| FileKind::NodeList.parse(path, NameMap::parse))
}

pub fn read_thresholds(given: Option<&Path>) -> Result<Thresholds, FileError> {
    let path = given.or(Some(Path::new(THRESHOLDS)).filter(|path| path.exists()));
    path.map_or_else(|| Ok(Thresholds::default()), |path| FileKind::Settings.parse(path, Thresholds::parse))
}

pub fn read_cabling(path: &Path, map: &NameMap, options: &SheetOptions) -> Result<Cabling, FileError> {
    let kind =
        if path.extension().is_some_and(|ending| ending == "db_csv") { FileKind::Dump } else { FileKind::Topology };
    kind.parse(path, |source| Cabling::parse(source, map, options))
}

/// For the settings. Nobody watches the daemon read it, so a row that cannot be read is an error.
pub fn read_plan(path: &Path, map: &NameMap, options: &SheetOptions) -> Result<Cabling, FileError> {
    let plan = read_cabling(path, map, options)?;
    let [first, others @ ..] = plan.unread_rows() else { return Ok(plan) };
    let more = if others.is_empty() {
        String::new()
    } else {
        format!(". Also unreadable: line {}", some_of(others.iter().map(|row| row.line)))
    };
    Err(FileError::Mistake { path: path.to_owned(), mistake: Mistake::at(first.line, first.cause.clone() + &more) })
}
