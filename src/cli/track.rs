//! `mimtrack track`: the daemon's tracker on every frame of a video or an image folder.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
    time::Instant,
};

use anyhow::ensure;

use super::{
    input::{self, Input},
    options::{ModelOptions, Target, load_tracker},
    output::{Draft, Output},
    print_line,
    render::Render,
};
use crate::{
    dataset::Footage,
    eval::{self, CSV_HEADER, Step, csv_row},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    target: Target,
    /// Write the CSV here [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write a video with the box drawn in (.mp4, .mov or .mkv)
    #[arg(long, value_name = "FILE")]
    render: Option<PathBuf>,
    /// Show in that video where the network looks
    #[arg(long, requires = "render")]
    heatmap: bool,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let start = Instant::now();
    let settings = args.model.offline_settings()?;
    let footage = args.input.footage()?;
    let files = match &footage {
        Footage::Images(paths) => paths.as_slice(),
        Footage::File(path) => std::slice::from_ref(path),
    };
    let output = |path: &PathBuf| Output::new(path, files.iter().chain(&settings.model.weights));
    let table = args.out.as_ref().filter(|&path| path != "-").map(output).transpose()?;
    let video = args.render.as_ref().map(output).transpose()?;
    ensure!(table.is_none() || table != video, "--out and --render name the same file");

    let frames = input::open(&footage, args.input.rate.fps)?;
    let mut render = video.as_ref().map(Render::create).transpose()?;
    let (mut tracker, device) = load_tracker(&settings)?;
    let steps = eval::follow(&mut tracker, frames, args.target.selection(), |frame, step, tracker| {
        if table.is_none() {
            print_row(step)?;
        }
        let heatmap = args.heatmap.then(|| tracker.heatmap()).flatten();
        render.iter_mut().try_for_each(|render| render.write(frame, &step.estimate, heatmap.as_ref()))
    })?;

    let drafts = [render.map(Render::finish).transpose()?, table.map(|table| write_table(&table, &steps)).transpose()?];
    drafts.into_iter().flatten().try_for_each(Draft::commit)?;
    let (total, tracking) = (start.elapsed(), steps.iter().map(|step| step.took.as_secs_f64()).sum::<f64>());
    let summary = format!("{} frames in {:.2} s, {tracking:.2} s of it tracking", steps.len(), total.as_secs_f64());
    // The work is done, so a closed standard error is no failure.
    let _ = writeln!(io::stderr(), "{summary}; memory entries: {}; device: {device}", tracker.memory_len());
    Ok(())
}

/// The header waits for the first row, so that a refused lock prints nothing.
fn print_row(step: &Step) -> anyhow::Result<()> {
    if step.index == 0 {
        print_line(CSV_HEADER)?;
    }
    print_line(csv_row(step))
}

fn write_table(output: &Output, steps: &[Step]) -> anyhow::Result<Draft> {
    let draft = output.draft()?;
    fs::write(draft.path(), eval::csv_table(steps)).map_err(|error| draft.blame(error.into()))?;
    Ok(draft)
}
