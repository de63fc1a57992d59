use std::path::PathBuf;

use ibscope_core::model::word;

use super::Selectors;
use super::source::{Source, print};
use crate::api;
use crate::api::cables::CableView;
use crate::api::client::Client;
use crate::api::parts::PartNumber;
use crate::app::settings::Settings;
use crate::text::output::{self, END_HEADINGS, Format, end_cells};
use crate::text::{self, cables, cells, or_empty};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only the cables with this in a serial or a part number
    #[arg(long, alias = "serial", value_name = "TEXT")]
    find: Option<String>,
    /// A row for each part number, with how many are fitted and which have failed
    #[arg(long, conflicts_with = "find")]
    by_part: bool,
    /// Read this ibdiagnet2.db_csv; then no daemon is needed
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(
    arguments: &Arguments,
    client: impl Fn() -> anyhow::Result<Client>,
    settings: impl Fn() -> anyhow::Result<Settings>,
) -> anyhow::Result<()> {
    let Arguments { selectors, find, by_part, from, format } = arguments;
    let source = Source::of(from.as_deref(), selectors, client, settings)?;
    if *by_part {
        let groups = source.list("parts", selectors.query(), api::parts::of)?;
        return print(groups, format, parts_csv, |groups| match groups {
            [] => "No module has been read.\n".to_owned(),
            _ => text::table(&cables::PART_HEADINGS, groups.iter().map(cables::part_row)),
        });
    }
    let query = selectors.query().into_iter().chain(find.clone().map(|text| ("find", text))).collect();
    let found = source.list("cables", query, |monitor, selection, now| {
        api::cables::with_part(monitor, selection, find.as_deref(), now)
    })?;
    print(found, format, csv, cables::table)
}

fn csv(all: &[CableView]) -> anyhow::Result<String> {
    const OF_AN_END: &str = "vendor part revision serial kind length_metres firmware temperature_celsius lowest_rx_dbm lowest_tx_dbm raw_ber effective_ber symbol_ber unread";
    let of_end = |cable: &CableView, end: usize| {
        let (module, signal) = (cable.modules[end].as_ref(), cable.signals[end].as_ref());
        let of_module = module.map(|module| {
            let lowest_tx = module.lanes.iter().filter_map(|lane| lane.tx_dbm).reduce(f64::min);
            let labels =
                [&module.vendor, &module.part, &module.revision, &module.serial].map(|label| or_empty(label.as_ref()));
            let figures = [module.temperature_celsius, cables::lowest_rx_dbm(module), lowest_tx].map(or_empty);
            [
                &labels[..],
                &cells([&word(module.kind), &or_empty(module.length_metres), &or_empty(module.firmware.as_ref())]),
                &figures,
            ]
            .concat()
        });
        let rates = signal
            .map_or([None; 3], |signal| [signal.raw_ber, signal.effective_ber, signal.symbol_ber])
            .map(|rate| or_empty(rate.map(|rate| format!("{rate:e}"))));
        [of_module.unwrap_or(vec![String::new(); 10]), rates.into(), vec![or_empty(cable.unread[end].as_ref())]]
            .concat()
    };
    let headings = ["a", "b"]
        .map(|end| OF_AN_END.split(' ').map(|name| format!("{end}_{name}")).collect::<Vec<_>>().join(" "))
        .join(" ");
    let rows = all
        .iter()
        .map(|cable| [end_cells(&cable.ends), vec![word(cable.state)], of_end(cable, 0), of_end(cable, 1)].concat());
    output::csv(&format!("{END_HEADINGS} state {headings}"), rows)
}

fn parts_csv(groups: &[PartNumber]) -> anyhow::Result<String> {
    let rows = groups.iter().map(|group| {
        let serials = group.failed.iter().filter_map(|part| part.serial.clone()).collect::<Vec<_>>().join(" ");
        cells([
            &or_empty(group.vendor.as_ref()),
            &or_empty(group.part.as_ref()),
            &word(group.kind),
            &group.fitted,
            &group.failed.len(),
            &serials,
        ])
    });
    output::csv("vendor part kind fitted failed failed_serials", rows)
}
