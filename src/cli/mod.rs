//! Arguments and printing. Each subcommand has a file with its `Args` and its `run`.

pub mod input;
pub mod options;

mod bench;
#[cfg(feature = "video")]
mod demo;
#[cfg(feature = "video")]
mod doctor;
mod eval;
mod gpu_check;
mod lock;
mod manual;
mod output;
mod render;
#[cfg(feature = "video")]
mod replay;
#[cfg(feature = "video")]
mod run;
mod station;
#[cfg(feature = "video")]
mod status;
mod stop;
mod track;
mod train;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand, error::ErrorKind};

use crate::settings::{SettingsError, redact};

const EXIT_FAILURE: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_SETTINGS: u8 = 78;

/// Onboard single-object tracker for drones: camera in, MAVLink out
#[derive(Debug, Parser)]
#[command(name = "mimtrack", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the daemon: camera in, MAVLink out
    #[cfg(feature = "video")]
    Run(run::Args),
    /// Show the state, rates, latency and drops of a running daemon
    #[cfg(feature = "video")]
    Status(status::Args),
    /// Lock a running daemon on a target, over MAVLink
    Lock(lock::Args),
    /// Drop a running daemon's lock, over MAVLink
    Stop(stop::Args),
    /// Track every frame of a video or an image folder, and write the boxes as CSV
    Track(track::Args),
    /// Score the tracker on a data set by one-pass evaluation
    Eval(eval::Args),
    /// Time the tracker on decoded frames
    Bench(bench::Args),
    /// Compare every CUDA kernel, and graph replay, with the reference on this machine's GPU
    GpuCheck(gpu_check::Args),
    /// Train the network from a recipe
    Train(train::Args),
    /// Check the settings, model, camera, links and permissions, and say how to mend each fault
    #[cfg(feature = "video")]
    Doctor(run::Args),
    /// Run the video of a flight log through the tracker, and write the boxes as CSV
    #[cfg(feature = "video")]
    Replay(replay::Args),
    /// Run the daemon on a built-in scene, lock on over MAVLink and print the boxes
    #[cfg(feature = "video")]
    Demo(demo::Args),
    /// Write the man pages and shell completions
    #[command(hide = true)]
    Manual(manual::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        // The video reader warns through the log.
        #[cfg(feature = "video")]
        let _log = matches!(self, Self::Track(_) | Self::Bench(_) | Self::Eval(_))
            .then(|| crate::daemon::Logging::start(crate::settings::LogLevel::Warn))
            .transpose()?;
        match self {
            #[cfg(feature = "video")]
            Self::Run(args) => run::run(args),
            #[cfg(feature = "video")]
            Self::Status(args) => status::run(args),
            Self::Lock(args) => lock::run(args),
            Self::Stop(args) => stop::run(args),
            Self::Track(args) => track::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Eval(args) => eval::run(args),
            Self::GpuCheck(args) => gpu_check::run(args),
            Self::Train(args) => train::run(args),
            #[cfg(feature = "video")]
            Self::Doctor(args) => doctor::run(args),
            #[cfg(feature = "video")]
            Self::Replay(args) => replay::run(args),
            #[cfg(feature = "video")]
            Self::Demo(args) => demo::run(args),
            Self::Manual(args) => manual::run(args),
        }
    }
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return refuse_usage(&error),
    };
    match cli.command.run().and_then(|()| Ok(io::stdout().flush()?)) {
        // Skips the C++ destructors, in which libtorch spends 0.1 s unregistering its operators.
        Ok(()) => signal_hook::low_level::exit(0),
        Err(error) => fail(&describe(&error), exit_code(&error)),
    }
}

/// Writes a line to standard output. Unlike `println!`, it returns an error if that is closed.
pub fn print_line(text: impl std::fmt::Display) -> anyhow::Result<()> {
    anyhow::Context::context(writeln!(io::stdout(), "{text}"), "cannot write to standard output")
}

fn refuse_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    // Redaction would take this placeholder for a secret.
    let text = error.render().to_string().replace(" <KEY=VALUE>", "");
    let causes = text.split("\n\n").filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let message = causes.map(str::trim).collect::<Vec<_>>().join("; ");
    fail(&format!("{} (see --help)", message.trim_start_matches("error: ")), EXIT_USAGE)
}

fn exit_code(error: &anyhow::Error) -> u8 {
    if error.chain().any(|cause| cause.is::<SettingsError>()) { EXIT_SETTINGS } else { EXIT_FAILURE }
}

/// The chain of causes, without those that an outer message has already quoted.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |message, cause| {
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}

fn fail(message: &str, code: u8) -> ExitCode {
    let line = message.lines().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
    // With standard error closed too, the exit code is all that can be said.
    let _ = writeln!(io::stderr(), "error: {}", redact(&line));
    ExitCode::from(code)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_cause_is_said_once() {
        let error = anyhow::anyhow!("no such file").context("a.txt: no such file").context("cannot start");
        assert_eq!(describe(&error), "cannot start: a.txt: no such file");
    }
}
