//! `mimtrack eval`: one-pass evaluation on a data set.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use indicatif::ProgressBar;
use serde_json::json;

use super::{
    input::{self, FrameRate},
    options::{ModelOptions, load_tracker},
    print_line,
};
use crate::{
    dataset::{self, Sequence},
    eval::{self, Contender, Curves, Scores},
    geometry::Rect,
    settings::Settings,
    tracker::Selection,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// UAV123, UAV123@10fps, DTB70, UAVDT or VisDrone-SOT as unpacked, or folders with a groundtruth.txt each
    dataset: PathBuf,
    /// Where results and plots go [default: results/ and the data set's name]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The name of this run, and of its folder of results
    #[arg(long, default_value = "mimtrack", value_parser = parse_name)]
    name: String,
    /// Another tracker's folder of results, to score and plot beside ours; may be repeated
    #[arg(long, value_name = "DIR")]
    compare: Vec<PathBuf>,
    /// Score only the results given with --compare
    #[arg(long, requires = "compare")]
    no_track: bool,
    /// Use only these sequences
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    rate: FrameRate,
    #[command(flatten)]
    model: ModelOptions,
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_plain = Path::new(name).file_name().is_some_and(|file| file == name);
    if is_plain { Ok(name.into()) } else { Err("expected a folder's name, not a path") }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.model.offline_settings()?;
    let sequences = args.sequences()?;
    // Others' results are read first, so that a fault in them shows before the long part.
    let mut contenders = args.compare.iter().map(|folder| score(folder, &sequences)).collect::<Result<Vec<_>, _>>()?;
    let out = match &args.out {
        Some(out) => out.clone(),
        None => Path::new("results").join(dataset::folder_name(&args.dataset)?),
    };
    fs::create_dir_all(&out).with_context(|| format!("cannot create {} (--out names another)", out.display()))?;

    let mut device = None;
    if !args.no_track {
        let name = &args.name;
        ensure!(contenders.iter().all(|other| other.name != *name), "{name} is also compared; give another --name");
        let results = out.join(name);
        device = Some(track_all(&settings, &sequences, args.rate.fps, &results)?);
        contenders.insert(0, score(&results, &sequences)?);
    }
    let names: Vec<_> = sequences.iter().map(|sequence| sequence.name.as_str()).collect();
    eval::draw_plots(&out.join("plots"), &names, &contenders)?;
    if args.json {
        return print_line(json_report(&names, &contenders, device.as_deref()));
    }
    print_tables(&names, &contenders)?;
    let ran_on = device.map(|device| format!(" Ran on {device}.")).unwrap_or_default();
    print_line(format!("\nFrames without the target are left out of success and precision.{ran_on}"))?;
    print_line(format!("Results and plots are in {}", out.display()))
}

impl Args {
    fn sequences(&self) -> anyhow::Result<Vec<Sequence>> {
        let mut sequences = dataset::read_sequences(&self.dataset)?;
        if let Some(unknown) = self.only.iter().find(|&name| sequences.iter().all(|known| known.name != *name)) {
            bail!("{} holds no sequence named {unknown}", self.dataset.display());
        }
        sequences.retain(|sequence| self.only.is_empty() || self.only.contains(&sequence.name));
        sequences.iter().try_for_each(|sequence| first_box(sequence).map(drop))?;
        Ok(sequences)
    }
}

fn first_box(sequence: &Sequence) -> anyhow::Result<Rect> {
    let first = sequence.truth.first().copied().flatten().filter(Rect::is_valid);
    first.with_context(|| format!("{}: the first frame has no box to start from", sequence.name))
}

/// Writes the tracker's results into `folder`, and returns the device that it ran on.
fn track_all(settings: &Settings, sequences: &[Sequence], fps: f64, folder: &Path) -> anyhow::Result<String> {
    let (mut tracker, device) = load_tracker(settings)?;
    let progress = ProgressBar::new(sequences.iter().map(|sequence| sequence.truth.len() as u64).sum());
    let mut runs = Vec::new();
    for sequence @ Sequence { name, footage, truth, .. } in sequences {
        let frames = input::open(footage, sequence.fps.unwrap_or(fps))?;
        let steps = eval::follow(&mut tracker, frames, Selection::Box(first_box(sequence)?), |_, _, _| {
            progress.inc(1);
            Ok(())
        });
        let steps = steps.with_context(|| name.clone())?;
        ensure!(steps.len() == truth.len(), "{name}: {} boxes for {} frames", truth.len(), steps.len());
        runs.push((name, steps));
    }
    progress.finish_and_clear();
    // Written together, so that a failed run leaves no mixture of old and new results.
    runs.iter().try_for_each(|(name, steps)| eval::write_run(folder, name, steps))?;
    Ok(device)
}

fn score(folder: &Path, sequences: &[Sequence]) -> anyhow::Result<Contender> {
    let measure = |Sequence { name, truth, .. }: &Sequence| {
        let curves = Curves::measure(&eval::read_run(folder, name)?, truth);
        curves.map_err(|reason| anyhow!("{}: {reason}", folder.join(name).display()))
    };
    let sequences = sequences.iter().map(measure).collect::<Result<_, _>>()?;
    Ok(Contender { name: dataset::folder_name(folder)?, sequences })
}

fn json_report(names: &[&str], contenders: &[Contender], device: Option<&str>) -> serde_json::Value {
    let tracker = |Contender { name, sequences }: &Contender| {
        let each = names.iter().zip(sequences).map(|(&name, curves)| (name.to_owned(), json!(curves.scores())));
        let each: serde_json::Map<_, _> = each.collect();
        json!({ "name": name, "overall": Curves::average(sequences).scores(), "sequences": each })
    };
    json!({ "device": device, "trackers": contenders.iter().map(tracker).collect::<Vec<_>>() })
}

/// The first contender on each sequence, then every contender overall.
fn print_tables(names: &[&str], contenders: &[Contender]) -> anyhow::Result<()> {
    let labels = names.iter().copied().chain(contenders.iter().map(|each| each.name.as_str()));
    let width = labels.map(|label| label.chars().count()).fold("sequence".len(), usize::max);
    let print_row = |label: &str, cells: [String; 6]| {
        print_line(format!("{label:width$}{}", cells.map(|cell| format!("{cell:>12}")).concat()))
    };
    let header = || ["frames", "success", "precision", "false_lock", "held", "fps"].map(String::from);
    print_row("sequence", header())?;
    for (name, curves) in names.iter().zip(&contenders[0].sequences) {
        print_row(name, cells(curves.scores()))?;
    }
    print_line("")?;
    print_row("overall", header())?;
    contenders.iter().try_for_each(|each| print_row(&each.name, cells(Curves::average(&each.sequences).scores())))
}

fn cells(Scores { frames, success, precision, false_lock, held, fps }: Scores) -> [String; 6] {
    let cell = |figure: Option<f64>| figure.map_or("-".into(), |figure| format!("{figure:.1}"));
    [frames.to_string(), cell(Some(success)), cell(Some(precision)), cell(false_lock), cell(held), cell(fps)]
}
