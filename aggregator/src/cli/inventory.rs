use std::path::PathBuf;

use ibscope_core::model::word;

use super::Selectors;
use super::source::{Source, print};
use crate::api::client::Client;
use crate::api::inventory::{self, DeviceView};
use crate::app::settings::Settings;
use crate::text::output::{self, Format};
use crate::text::{cells, devices, or_empty};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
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
    let source = Source::of(arguments.from.as_deref(), &arguments.selectors, client, settings)?;
    print(
        source.list("inventory", arguments.selectors.query(), inventory::selected)?,
        &arguments.format,
        csv,
        devices::table,
    )
}

fn csv(all: &[DeviceView]) -> anyhow::Result<String> {
    let rows = all.iter().map(|device| {
        let location = device.location.as_deref().cloned().unwrap_or_default();
        let texts = [
            &device.chip,
            &device.model,
            &device.serial,
            &device.psid,
            &device.firmware,
            &device.usual_firmware,
            &location.rack,
            &location.unit,
            &device.unread,
        ];
        [
            cells([&device.name, &device.guid, &word(device.kind), &or_empty(device.uptime_seconds)]),
            texts.map(|text| or_empty(text.as_ref())).into(),
        ]
        .concat()
    });
    output::csv("name guid kind uptime_seconds chip model serial psid firmware usual_firmware rack unit unread", rows)
}
