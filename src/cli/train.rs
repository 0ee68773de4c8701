//! `mimtrack train`.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};

use super::{options::ModelOptions, print_line};
use crate::{
    settings::SettingsError,
    train::{self, Progress, Recipe, Run},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The recipe, a TOML file. `--set recipe.KEY=VALUE` changes an entry, and `--model` gives weights to start from
    recipe: PathBuf,
    /// The folder that the recipe's paths are taken from
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
    /// Where weights and checkpoints go. A checkpoint there is resumed
    #[arg(long, value_name = "DIR", default_value = "runs")]
    out: PathBuf,
    /// Train to this step, in place of the recipe's
    #[arg(long)]
    steps: Option<u64>,
    /// Stop, resumably, after this long
    #[arg(long, value_parser = parse_minutes)]
    minutes: Option<Duration>,
    /// Lower the learning rate by the clock, so that training is complete after --minutes
    #[arg(long, requires = "minutes")]
    finish: bool,
    /// Threads that make batches [default: the cores that --threads leaves]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    loaders: Option<u16>,
    #[command(flatten)]
    options: ModelOptions,
}

fn parse_minutes(text: &str) -> Result<Duration, String> {
    let minutes = text.parse::<f64>().ok().filter(|&minutes| minutes > 0.0);
    minutes
        .and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok())
        .ok_or_else(|| "expected a number above 0".into())
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let changes = args.options.set.extract_if(.., |entry| entry.starts_with("recipe."));
    let mut changes: Vec<_> = changes.map(|entry| entry["recipe.".len()..].to_owned()).collect();
    changes.extend(args.steps.map(|steps| format!("steps={steps}")));
    let recipe = Recipe::read(&args.recipe, &changes)
        .map_err(|cause| SettingsError::new(format!("recipe {}: {cause:#}", args.recipe.display())))?;
    let model = args.options.offline_settings()?.model;
    let cores = std::thread::available_parallelism().context("cannot count the cores")?.get();
    let loader_threads = args.loaders.map_or(cores.saturating_sub(model.threads.into()).max(1), usize::from);
    let run =
        Run { data: args.data, out: args.out, model, loader_threads, time_limit: args.minutes, finish: args.finish };

    let bar = ProgressBar::new(recipe.steps)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} steps, {eta} left")?);
    // A closed standard output is no reason to stop a long run.
    let say = |line: String| drop(bar.suspend(|| print_line(line)));
    let result = train::train(&recipe, &run, |progress| match progress {
        Progress::Started { step, device } => {
            say(format!("training from step {step} on {device}"));
            bar.set_position(step);
            bar.reset_eta();
        }
        Progress::Step(step) => bar.set_position(step),
        Progress::Checkpoint { step, frames_per_s, waiting_share, training, validation } => {
            say(format!(
                "step {step}: {frames_per_s:.0} frames/s, {:.0}% waiting for data; {training}",
                100.0 * waiting_share
            ));
            if let Some(validation) = validation {
                say(format!("  validation: {validation}"));
            }
        }
    });
    bar.finish_and_clear();
    result
}
