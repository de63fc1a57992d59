use std::fs::File;
use std::io;
use std::io::{BufReader, BufWriter, IsTerminal, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ibscope_core::model::{counted, scaled};
use ibscope_store::{Store, Verdict};
use reqwest::Method;

use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::app::settings::Settings;
use crate::text::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The store [default: that of the running aggregator, or else of the settings]
    #[arg(long, global = true, env = "IBSCOPE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the whole store to one file; the aggregator may be running
    Backup {
        /// - for standard output
        file: PathBuf,
    },
    /// Make a store from a backup, where there is none
    Restore {
        /// - for standard input
        file: PathBuf,
    },
    /// Read and check all of the store, or of a backup. A damaged part of a store is set aside
    Verify {
        /// A backup, or - for standard input [default: the store]
        file: Option<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

/// Only one process can hold a store.
enum Holder {
    Aggregator(Client),
    Ourselves(Store),
}

pub fn run(
    arguments: Arguments,
    client: impl FnOnce() -> anyhow::Result<Client>,
    settings: Settings,
) -> anyhow::Result<()> {
    let state_dir = arguments.state_dir.as_ref().unwrap_or(&settings.state_dir);
    let holder = || {
        let client = client()?;
        if arguments.state_dir.as_ref().map_or_else(|| client.is_answered(), |named| client.holds_store(named)) {
            return Ok(Holder::Aggregator(client));
        }
        check_owner(state_dir)?;
        anyhow::Ok(Holder::Ourselves(Store::open_existing(state_dir, settings.retention())?))
    };
    match arguments.command {
        Command::Backup { file } => back_up(&holder()?, &file),
        Command::Restore { file } => {
            check_owner(state_dir)?;
            ibscope_store::restore(open(&file)?, &file, state_dir)?;
            Ok(output::print(&format!("Restored {} into {}.\n", file.display(), state_dir.display()))?)
        }
        Command::Verify { file: Some(file), json } => {
            report(&Received::of(ibscope_store::verify_backup(open(&file)?, &file)?)?, json)
        }
        Command::Verify { file: None, json } => match holder()? {
            Holder::Aggregator(client) => {
                report(&client.send(Method::POST, "store/verify", &Query::new(), String::new())?, json)
            }
            Holder::Ourselves(store) => report(&Received::of(store.archive().verify()?)?, json),
        },
    }
}

/// Even reading a store writes files, which its aggregator could not use if they were root's.
fn check_owner(state_dir: &Path) -> anyhow::Result<()> {
    let Ok(owner) = state_dir.metadata().map(|facts| facts.uid()) else { return Ok(()) };
    ensure!(
        owner == ibscope_common::user_id(),
        "{} belongs to user {owner}; run this with sudo -u '#{owner}'",
        state_dir.display()
    );
    Ok(())
}

fn open(file: &Path) -> anyhow::Result<Box<dyn Read>> {
    if file == "-" {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?)))
}

fn back_up(holder: &Holder, file: &Path) -> anyhow::Result<()> {
    let write = |out: &mut dyn Write| match holder {
        Holder::Aggregator(client) => client.download("store/backup", out).context("the backup has failed"),
        Holder::Ourselves(store) => Ok(store.archive().back_up(BufWriter::new(out))?),
    };
    if file == "-" {
        ensure!(!io::stdout().is_terminal(), "a backup is not text; name a file, or redirect it");
        return write(&mut io::stdout().lock());
    }
    // An earlier backup of that name is replaced only by a whole one.
    let cannot = || format!("cannot write {}", file.display());
    ensure!(!file.exists() || file.is_file(), "{} is not a regular file; name a file, or - for a pipe", file.display());
    let is_empty = !file.metadata().is_ok_and(|found| found.len() > 0);
    ensure!(
        is_empty || ibscope_store::backup::is_backup(file).with_context(cannot)?,
        "{} exists and is not a backup; name another file, or delete that one",
        file.display()
    );
    let mut draft = tempfile::NamedTempFile::new_in(std::path::absolute(file)?.parent().with_context(cannot)?)
        .with_context(cannot)?;
    write(&mut draft)?;
    draft.as_file().sync_all().with_context(cannot)?;
    let bytes = draft.persist(file).with_context(cannot)?.metadata()?.len();
    Ok(output::print(&format!("Wrote {} to {}.\n", scaled(bytes as f64, "B"), file.display()))?)
}

fn report(verdict: &Received<Verdict>, json: bool) -> anyhow::Result<()> {
    let Verdict { databases, samples, events, damaged } = &verdict.value;
    let (samples, events, databases) =
        (counted(*samples, "sample"), counted(*events, "event"), counted(*databases, "database"));
    output::print(&if json {
        output::json(verdict)?
    } else {
        format!(
            "{}: {samples} and {events} in {databases}.\n",
            if damaged.is_empty() { "Sound" } else { "Damaged, and left whole" }
        )
    })?;
    let names: Vec<String> = damaged.iter().map(|path| path.display().to_string()).collect();
    ensure!(names.is_empty(), "damaged, and set aside: {}", names.join(", "));
    Ok(())
}
