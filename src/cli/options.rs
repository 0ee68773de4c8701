//! Options and values that several subcommands share.

use std::{
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    geometry::{Rect, Vec2, vec2},
    model::Model,
    ops::DeviceChoice,
    settings::{SYSTEM_FILE, Settings, SettingsError},
    tracker::{Selection, Tracker},
};

/// The options of every command that runs the model.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ModelOptions {
    /// Weights file [default: the weights built in]
    #[arg(long, value_name = "FILE")]
    pub model: Option<PathBuf>,
    /// Where the network runs [default: auto]
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// CPU threads for the network [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub threads: Option<u16>,
    /// Override a setting, such as tracker.top_k=5; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

impl ModelOptions {
    /// The settings from `file` (else the system's), the environment and these options, in rising priority.
    pub fn settings(&self, file: Option<&Path>) -> Result<Settings, SettingsError> {
        let mut settings = Settings::load(file, &self.set)?;
        let model = &mut settings.model;
        model.weights = self.model.clone().or(model.weights.take());
        model.device = self.device.unwrap_or(model.device);
        model.threads = self.threads.unwrap_or(model.threads);
        Ok(settings)
    }

    /// For work on files, which can do without a system file that is kept private for its passwords.
    pub fn offline_settings(&self) -> Result<Settings, SettingsError> {
        let is_private = File::open(SYSTEM_FILE).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if is_private {
            eprintln!("warning: {SYSTEM_FILE} is private, so its settings are not used");
        }
        self.settings(is_private.then_some("/dev/null".as_ref()))
    }
}

/// The tracker that `settings` describe, and a description of the device that it runs on.
pub fn load_tracker(settings: &Settings) -> anyhow::Result<(Tracker, String)> {
    let model = Model::load(&settings.model)?;
    let device = model.compute.description.clone();
    Ok((Tracker::new(model, &settings.tracker)?, device))
}

/// The target in the first frame: exactly one of `--box` and `--point`.
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(required = true, multiple = false)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// The target's box in the first frame, in pixels from the top left
    #[arg(long = "box", value_name = "X,Y,W,H", value_parser = parse_box, allow_hyphen_values = true)]
    rect: Option<Rect>,
    /// A point on the target in the first frame; the tracker finds its extent
    #[arg(long, value_name = "X,Y", value_parser = parse_point, allow_hyphen_values = true)]
    point: Option<Vec2>,
}

impl Target {
    pub fn selection(&self) -> Selection {
        self.rect.map(Selection::Box).or(self.point.map(Selection::Point)).expect("clap requires one of the two")
    }
}

/// Reads `X,Y,W,H`. Its argument needs `allow_hyphen_values`, since corners may be negative.
pub fn parse_box(text: &str) -> Result<Rect, String> {
    let [x, y, w, h] = parse_numbers(text)?;
    let rect = Rect::new(x, y, w, h);
    if rect.is_valid() { Ok(rect) } else { Err("the box is empty: its width and height must be above 0".into()) }
}

/// Reads `X,Y`.
pub fn parse_point(text: &str) -> Result<Vec2, String> {
    parse_numbers(text).map(|[x, y]| vec2(x, y))
}

fn parse_numbers<const N: usize>(text: &str) -> Result<[f32; N], String> {
    let number = |field: &str| {
        field.parse().ok().filter(|n: &f32| n.is_finite()).ok_or_else(|| format!("'{field}' is not a finite number"))
    };
    let numbers = text.split(',').map(str::trim).map(number).collect::<Result<Vec<_>, _>>()?;
    numbers.try_into().map_err(|found: Vec<_>| format!("expected {N} numbers between commas, found {}", found.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_take_decimals_and_negative_corners() {
        assert_eq!(parse_box("-3.5, 2,10,2e1"), Ok(Rect::new(-3.5, 2.0, 10.0, 20.0)));
    }

    #[test]
    fn a_bad_box_is_refused_with_its_cause() {
        for (text, cause) in [("1,2,3", "found 3"), ("1,2,0,4", "empty"), ("NaN,2,3,4", "'NaN'"), ("1,2,3,x", "'x'")] {
            assert!(parse_box(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
