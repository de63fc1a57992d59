use std::path::PathBuf;

use crate::app::settings;
use crate::app::settings::Settings;
use crate::daemon::notify::HeartbeatSettings;
use crate::text::output;
use crate::web::http::Guard;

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
            let reading = settings.policy()?.plan.and_then(|plan| plan.reading());
            reading.iter().for_each(|reading| output::note(&format!("The plan: {reading}.")));
            settings.http_options().as_ref().map(Guard::load).transpose()?;
            // It may be installed later, or be on the daemon's path alone, so this is no mistake.
            let programs =
                settings.notify.programs().chain(settings.heartbeat.iter().filter_map(HeartbeatSettings::program));
            for program in programs.filter(|program| which::which(program).is_err()) {
                output::note(&format!("The program {program:?} is not installed here, or may not be run."));
            }
            output::print(&format!("{} is valid\n", file.display()))?;
        }
    }
    Ok(())
}
