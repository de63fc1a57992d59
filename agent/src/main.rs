use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use ibscope_agent::settings::{self, Flags, Settings};
use ibscope_agent::{Host, check, once};
use ibscope_common::check::{CheckFlags, Fitness};
use ibscope_common::daemon::{self, LevelFilter};
use ibscope_common::manual::Describe;
use ibscope_common::sysfs::Sysfs;

/// Reads this node's InfiniBand ports and streams them to the ibscope aggregator.
///
/// Settings come from flags, then IBSCOPE_* variables, then the settings file.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Print this node's ports and exit; needs no aggregator
    #[arg(long)]
    once: bool,
    /// With --once: print JSON
    #[arg(long, requires = "once")]
    json: bool,
    /// The settings file [default: /etc/ibscope/agent.toml, if it exists]
    #[arg(long, global = true, env = "IBSCOPE_AGENT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the agent answers `check` [default: /run/ibscope-agent/check.sock, if its folder exists]
    #[arg(long, global = true, env = "IBSCOPE_AGENT_SOCKET", value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Ask the aggregator whether this node is fit for a job, and print one line.
    ///
    /// Exit status: 0 pass, 1 fail, 2 unknown.
    Check {
        #[command(flatten)]
        flags: CheckFlags,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check a settings file, or print the default one
    #[command(subcommand)]
    Config(Config),
    #[command(flatten)]
    Describe(Describe),
}

#[derive(Subcommand)]
enum Config {
    /// Check a settings file without starting anything
    Check {
        /// [default: the file that --config names]
        file: Option<PathBuf>,
    },
    /// Print a settings file with every default
    Default,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let ended = match &arguments.command {
        Some(Command::Check { flags, json }) => check_host(&arguments, flags, *json),
        _ => run(arguments).map(|()| ExitCode::SUCCESS),
    };
    match ended {
        Ok(code) => code,
        Err(error) => daemon::report_failure("ibscope-agent", error.as_ref()),
    }
}

fn check_host(arguments: &Arguments, flags: &CheckFlags, json: bool) -> anyhow::Result<ExitCode> {
    let settings = Settings::load(arguments.config.as_deref(), &arguments.flags)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let checked = runtime.block_on(check::ask(&settings, arguments.socket.as_deref(), flags, daemon::host_name()?));
    writeln!(std::io::stdout(), "{}", if json { serde_json::to_string_pretty(&[&checked])? } else { checked.line() })?;
    Ok(ExitCode::from(match flags.counted_as(checked.result) {
        Fitness::Pass => 0,
        Fitness::Fail => 1,
        Fitness::Unknown => 2,
    }))
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    match arguments.command {
        Some(Command::Config(Config::Default)) => return Ok(out.write_all(settings::SAMPLE.as_bytes())?),
        Some(Command::Config(Config::Check { file })) => {
            let file = file.or(arguments.config).unwrap_or_else(|| settings::STANDARD_FILE.into());
            Settings::load(Some(&file), &arguments.flags)?;
            return Ok(writeln!(out, "{} is valid", file.display())?);
        }
        Some(Command::Describe(describe)) => return Ok(describe.run(Arguments::command())?),
        Some(Command::Check { .. }) | None => {}
    }
    let settings = Settings::load(arguments.config.as_deref(), &arguments.flags)?;
    let host = Host::this_machine(Sysfs::new(&settings.sysfs))?;
    if arguments.once {
        daemon::start_logging(arguments.flags.log_level.unwrap_or(LevelFilter::WARN));
        let ports = once::read(&settings, host.open);
        let text = if arguments.json { serde_json::to_string_pretty(&ports)? + "\n" } else { once::describe(&ports) };
        return Ok(out.write_all(text.as_bytes())?);
    }
    daemon::start_logging(settings.log_level);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let (listener, _socket_file) = check::listen(arguments.socket.as_deref())?.unzip();
        ibscope_agent::run_with_checks(settings, host, listener, daemon::stop_on_signal()?).await
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
