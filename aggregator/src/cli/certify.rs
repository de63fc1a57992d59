use ibscope_core::model::{counted, scaled, time, word};
use jiff::Timestamp;

use super::{Selectors, Verdict};
use crate::api::Received;
use crate::api::certify::{Certification, Grade, GradedLink};
use crate::api::client::Client;
use crate::text;
use crate::text::output::{END_HEADINGS, Format, end_cells};
use crate::text::{cells, links, or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// When the work on the links ended: 2h, 02:47, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    since: Timestamp,
    /// How long a link must have been read to pass [default: bit_error_window, which is 125m]
    #[arg(long, value_name = "DURATION")]
    observe: Option<String>,
    /// How much each direction of a link must have carried to pass, as in 500GB [default: nothing]
    #[arg(long, value_name = "SIZE")]
    min_traffic: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<Verdict> {
    let mut query = arguments.selectors.query();
    query.extend(
        [("since", arguments.since.to_string())]
            .into_iter()
            .chain(arguments.observe.clone().map(|span| ("observe", span))),
    );
    query.extend(arguments.min_traffic.clone().map(|size| ("min_traffic", size)));
    let certification: Received<Certification> = client.get("certify", &query)?;
    let has_unseen = output::before_verdict(&output::caveats_of(client), arguments.format.is_text())?;
    anyhow::ensure!(!certification.links.is_empty(), "there is no such link");
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&certification)?,
        Format { csv: true, .. } => csv(&certification.links)?,
        _ => describe(&certification, has_unseen),
    })?;
    let has = |grade| certification.links.iter().any(|link| link.result == grade);
    Ok(Verdict::of(has(Grade::Fail) || (has(Grade::NotObservedLongEnough) && !has_unseen), has_unseen))
}

fn describe(certification: &Certification, has_unseen: bool) -> String {
    let rows = certification.links.iter().map(|link| {
        let [sent, received] = link.bytes.map(|bytes| bytes.map_or("-".to_owned(), |bytes| scaled(bytes, "B")));
        let result =
            if link.result == Grade::NotObservedLongEnough { "too short".to_owned() } else { word(link.result) };
        let (rate, peak) = (links::rate(link.width, link.speed), links::higher_percent(link.peak_utilisation));
        let why = if link.result == Grade::Pass && link.idle {
            "it was idle all along".to_owned()
        } else {
            link.reasons.join("; ")
        };
        cells([&result, &link.ends[0], &link.ends[1], &rate, &sent, &received, &peak, &why])
    });
    let mut text = text::table(&["RESULT", "END A", "END B", "RATE", ">A TO B", ">B TO A", ">PEAK", "WHY"], rows);
    let odd = || certification.firmware.iter().chain(&certification.switch_firmware);
    if odd().next().is_some() {
        let rows = odd().map(|odd| cells([&odd.adapter, &odd.model, &odd.firmware, &odd.usual]));
        text += &format!(
            "\nFirmware that differs from the majority:\n{}",
            text::table(&["DEVICE", "MODEL", "FIRMWARE", "MOST HAVE"], rows)
        );
    }
    let [passed, failed, short] = [Grade::Pass, Grade::Fail, Grade::NotObservedLongEnough]
        .map(|grade| certification.links.iter().filter(|link| link.result == grade).count());
    let (all, since) = (counted(certification.links.len(), "link"), time::show(certification.since));
    text += &format!("\nOf {all} since {since}: {passed} passed, {failed} failed, {short} not observed long enough.\n");
    if let idle @ 1.. = certification.links.iter().filter(|link| link.result == Grade::Pass && link.idle).count() {
        text += &format!("{idle} passed while idle, and so untried under load. --min-traffic requires some.\n");
    }
    if has_unseen {
        text += "Cannot tell for all that was selected: some of it was not seen.\n";
    }
    text
}

fn csv(links: &[GradedLink]) -> anyhow::Result<String> {
    let rows = links.iter().map(|link| {
        let mut row = end_cells(&link.ends);
        row.extend(cells([&word(link.result), &or_empty(link.width), &or_empty(link.speed), &link.observed_seconds]));
        row.extend(link.bytes.map(or_empty).into_iter().chain([link.reasons.join("; ")]));
        row
    });
    output::csv(&format!("{END_HEADINGS} result width speed observed_seconds a_bytes b_bytes reasons"), rows)
}
