//! Reading the site's own files.

use std::path::Path;

use ibscope_common::text::{FileError, FileKind};
use ibscope_core::diagnose::Thresholds;
use ibscope_core::topology::NameMap;
use ibscope_core::topology::cabling::Cabling;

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

pub fn read_cabling(path: &Path, map: &NameMap) -> Result<Cabling, FileError> {
    FileKind::Topology.parse(path, |source| Cabling::parse(source, map))
}
