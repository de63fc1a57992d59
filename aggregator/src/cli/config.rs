use std::path::PathBuf;

use super::output;
use crate::http::Guard;
use crate::settings::{self, Settings};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a settings file, and the files that it names, without starting anything
    Check {
        /// [default: the file that --config names]
        file: Option<PathBuf>,
    },
    /// Print a settings file with every default
    Default,
}

pub fn run(command: Command, config: Option<PathBuf>) -> anyhow::Result<()> {
    match command {
        Command::Default => output::print(settings::SAMPLE)?,
        Command::Check { file } => {
            let file = file.or(config).unwrap_or_else(|| settings::STANDARD_FILE.into());
            let settings = Settings::load(Some(&file))?;
            settings.policy()?;
            settings.http.map(|address| Guard::load(address, &settings)).transpose()?;
            output::print(&format!("{} is valid\n", file.display()))?;
        }
    }
    Ok(())
}
