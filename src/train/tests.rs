use std::{fs, path::Path};

use image::{Rgb, RgbImage};
use serde_json::json;
use tch::{Device, Kind};

use super::{clip::Batch, *};
use crate::{model::Preset, ops::DeviceChoice};

const RECIPE: &str = r#"
preset = "flight"
seed = 5
steps = 4
clips = 1
bf16 = false
learning_rate = 1e-3
stem_relative_rate = 0
weight_decay = 0.01
max_gradient_norm = 1
warm_up_steps = 1
decay_share = 0.5
checkpoint_s = 1000
validation_batches = 1
cache_gb = 0.1
stills = [{ path = "stills", weight = 2, pasted = 0.5, categories = true }]
videos = [{ path = "videos", weight = 1, max_stride = 2 }]
validation = [{ path = "videos", weight = 1, max_stride = 1 }]
"#;

/// A white box, 40 by 60, on dark ground.
fn picture(path: &Path, left: u32, top: u32) {
    let pixel = |x: u32, y: u32| {
        Rgb([if (left..left + 40).contains(&x) && (top..top + 60).contains(&y) {
            250
        } else {
            (x * 7 + y * 3) as u8 % 30
        }; 3])
    };
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    RgbImage::from_fn(640, 640, pixel).save(path).unwrap();
}

fn data() -> (tempfile::TempDir, Recipe) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    picture(&root.join("stills/images/a.png"), 300, 280);
    let annotations = json!({
        "images": [{"id": 1, "file_name": "a.png", "width": 640, "height": 640}],
        "categories": [{"id": 1, "name": "box"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [300, 280, 40, 60], "segmentation": [[300, 280, 340, 280, 340, 340, 300, 340]]}],
    });
    fs::write(root.join("stills/annotations.json"), annotations.to_string()).unwrap();
    let mut truth = String::new();
    for frame in 1..=6 {
        picture(&root.join(format!("videos/walk/img/{frame:06}.png")), 250 + 9 * frame, 290);
        truth += &format!("{frame},1,{},290,40,60,1,1,1\n", 250 + 9 * frame);
    }
    fs::create_dir(root.join("videos/walk/gt")).unwrap();
    fs::write(root.join("videos/walk/gt/gt.txt"), truth).unwrap();
    fs::write(root.join("recipe.toml"), RECIPE).unwrap();
    let recipe = Recipe::read(&root.join("recipe.toml"), &[]).unwrap();
    (folder, recipe)
}

fn run(data: &Path, out: &str, time_limit: Option<Duration>) -> Run {
    let model = ModelSettings { device: DeviceChoice::Cpu, ..Default::default() };
    Run {
        data: data.into(),
        out: data.join(out),
        model,
        loader_threads: 1 + usize::from(time_limit.is_some()),
        time_limit,
        finish: false,
    }
}

#[test]
fn a_run_resumed_after_every_step_ends_exactly_as_an_unbroken_one() {
    let (folder, recipe) = data();
    train(&recipe, &run(folder.path(), "unbroken", None), |_| {}).unwrap();
    let mut starts = Vec::new();
    for _ in 0..recipe.steps {
        let note_start = |progress| {
            if let Progress::Started { step, .. } = progress {
                starts.push(step);
            }
        };
        train(&recipe, &run(folder.path(), "broken", Some(Duration::from_nanos(1))), note_start).unwrap();
    }
    assert_eq!(starts, [0, 1, 2, 3]);
    let checkpoint = |out: &str| fs::read(folder.path().join(out).join("checkpoint.safetensors")).unwrap();
    assert!(checkpoint("unbroken") == checkpoint("broken"));
}

#[test]
fn repeating_a_batch_lowers_its_loss() {
    let (folder, recipe) = data();
    let library = Library::open(folder.path(), &recipe.stills, &recipe.videos, 0.1).unwrap();
    let initial = Weights::initial(Preset::Flight.config(), 1).unwrap();
    let batches =
        Batches { library: &library, config: &initial.config, seed: 1, clips: 1, frames: 8, device: Device::Cpu };
    let mut trainer =
        Trainer::new(&initial, &recipe, &Compute::open(DeviceChoice::Cpu).unwrap(), true, folder.path()).unwrap();
    let rows = || batches.make(0, &mut None).unwrap();
    let before = trainer.validate(&[rows()]).unwrap().0[0];
    (0..20).for_each(|_| trainer.learn(rows(), 1.0).unwrap());
    let after = trainer.validate(&[rows()]).unwrap().0[0];
    assert!(after < 0.75 * before, "{before} to {after}");
}

#[test]
fn labels_lie_on_the_target_in_stills_and_video_alike() {
    let (folder, recipe) = data();
    let config = Preset::Flight.config();
    for (stills, videos) in [(&recipe.stills[..], &[][..]), (&[], &recipe.videos[..])] {
        let library = Library::open(folder.path(), stills, videos, 0.1).unwrap();
        let rows = Batches { library: &library, config: &config, seed: 2, clips: 60, frames: 8, device: Device::Cpu }
            .make(0, &mut None)
            .unwrap();
        let batch = Batch::new(&config, &rows.pixels, &rows.labels);
        let present: Vec<_> = (0..480).filter(|&frame| batch.present.double_value(&[frame]) == 1.0).collect();
        let stands_out = |&&frame: &&i64| {
            let green = batch.searches.get(frame).select(2, 1).to_kind(Kind::Float);
            let [x, y] = [0, 1].map(|axis| (batch.boxes.double_value(&[frame, axis]) * 192.0) as i64);
            (green.double_value(&[y, x]) - green.median().double_value(&[])).abs() > 40.0
        };
        // Occluders, padding and haze account for the rest.
        let share = present.iter().filter(stands_out).count() as f32 / present.len() as f32;
        assert!(share > 0.8 && (300..460).contains(&present.len()), "{share} of {}", present.len());
    }
}

#[test]
fn a_wrong_recipe_entry_is_named() {
    let (folder, _) = data();
    for (change, named) in [("stepz=3", "stepz"), ("learning_rate=-1", "learning_rate"), ("clips=0", "clips")] {
        let error = Recipe::read(&folder.path().join("recipe.toml"), &[change.into()]).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}

#[test]
fn a_preset_may_be_named_in_any_case() {
    let (folder, recipe) = data();
    assert_eq!(
        Recipe::read(&folder.path().join("recipe.toml"), &["preset=FLIGHT".into()]).unwrap().preset,
        recipe.preset
    );
}
