use std::time::Duration;

use proptest::prelude::*;

use super::{camera_motion::Thumbnails, *};
use crate::{
    frame::{Layout, PixelFormat},
    geometry::{Affine2, vec2},
    model::{ModelSettings, Network, Weights},
    ops::DeviceChoice,
};

const SIZE: [u32; 2] = [640, 360];

fn tracker(settings: &TrackerSettings) -> Tracker {
    Tracker::new(Model::load(&ModelSettings { device: DeviceChoice::Cpu, ..Default::default() }).unwrap(), settings)
        .unwrap()
}

/// Smooth noise from 0 to 1.
fn mottle(point: Vec2, seed: u32) -> f32 {
    let corner = |x: f32, y: f32| {
        let cell = (point.floor() + vec2(x, y) + 4096.0).as_uvec2();
        let hash = cell.x.wrapping_mul(0x9e37_79b1) ^ (cell.y + seed * 977).wrapping_mul(0x85eb_ca6b);
        ((hash ^ hash >> 15).wrapping_mul(0xc2b2_ae35) >> 24) as f32 / 255.0
    };
    let share = point - point.floor();
    let row = |y| corner(0.0, y) + (corner(1.0, y) - corner(0.0, y)) * share.x;
    row(0.0) + (row(1.0) - row(0.0)) * share.y
}

/// Frame `index` at 30 a second: a red and white block, if there is one, on ground number `place`.
fn film(index: u32, [width, height]: [u32; 2], place: u32, camera: Affine2, block: Option<Rect>) -> Frame {
    let to_ground = camera.inverse();
    let pixel = |at: u32| {
        let point = vec2((at % width) as f32, (at / width) as f32) + 0.5;
        if let Some(block) = block.filter(|block| block.contains(point)) {
            let square = ((point - block.min()) / block.size() * 3.0).as_uvec2();
            return [[220, 40, 30], [240, 235, 225]][(square.element_sum() % 2) as usize];
        }
        let ground = to_ground.transform_point2(point);
        let shade = 40.0 + 60.0 * mottle(ground / 40.0, place) + 40.0 * mottle(ground / 9.0, place + 1);
        [shade * 0.8, shade, shade * 0.7].map(|value| value as u8)
    };
    let bytes: Vec<u8> = (0..width * height).flat_map(pixel).collect();
    Frame::new(bytes, Layout::tight(PixelFormat::Rgb, width, height), Duration::from_secs(index.into()) / 30).unwrap()
}

fn still(index: u32, place: u32, block: Option<Rect>) -> Frame {
    film(index, SIZE, place, Affine2::IDENTITY, block)
}

#[test]
fn a_turn_zoom_and_shift_of_the_camera_is_measured_and_a_cut_is_not() {
    let camera = Affine2::from_scale_angle_translation(Vec2::splat(1.02), 0.02, vec2(31.0, -22.0));
    let before = Thumbnails::new(&still(0, 0, None));
    let found = before.motion_to(&Thumbnails::new(&film(1, SIZE, 0, camera, None)), &Rect::default()).unwrap();
    for corner in Rect::new(100.0, 60.0, 440.0, 240.0).corners() {
        assert!(found.transform_point2(corner).distance(camera.transform_point2(corner)) < 1.0);
    }
    assert!(before.motion_to(&Thumbnails::new(&still(1, 5, None)), &Rect::default()).is_none());
}

/// As between a GPU and a CPU.
#[test]
fn a_difference_in_rounding_does_not_grow() {
    let [mut exact, mut rounded] = [1.0, 1.0 + 2e-7].map(|factor| {
        let mut weights = Weights::built_in().unwrap();
        weights.tensors.values_mut().for_each(|tensor| *tensor *= factor);
        let model = Model::load(&ModelSettings { device: DeviceChoice::Cpu, bf16: false, ..Default::default() });
        let model = Model { network: Network::new(&weights, tch::Device::Cpu).unwrap(), ..model.unwrap() };
        Tracker::new(model, &TrackerSettings::default()).unwrap()
    });
    let at = |index: u32| Rect::new(60.0 + 2.7 * index as f32, 50.0 + 1.3 * index as f32, 70.0, 55.0);
    for tracker in [&mut exact, &mut rounded] {
        tracker.lock(&still(0, 0, Some(at(0))), Selection::Box(at(0))).unwrap();
    }
    let gap = |index| {
        let frame = still(index, 0, Some(at(index)));
        let [a, b] = [&mut exact, &mut rounded].map(|tracker| tracker.step(&frame).unwrap().rect);
        a.min().distance(b.min()) + a.max().distance(b.max())
    };
    let widest = (1..40).map(gap).fold(0.0, f32::max);
    assert!(widest > 0.0 && widest < 1e-3, "{widest} px");
}

#[test]
fn targets_from_8_px_to_most_of_the_frame_are_followed() {
    for side in [8.0, 40.0, 250.0] {
        let at = |index: u32| Rect::new(60.0 + 3.0 * index as f32, 50.0 + index as f32, side * 1.25, side);
        let mut tracker = tracker(&TrackerSettings::default());
        tracker.lock(&still(0, 0, Some(at(0))), Selection::Box(at(0))).unwrap();
        for index in 1..40 {
            let estimate = tracker.step(&still(index, 0, Some(at(index)))).unwrap();
            assert!(
                estimate.state == State::Tracking && estimate.rect.iou(&at(index)) > 0.5,
                "{side} px: {estimate:?}"
            );
        }
    }
}

#[test]
fn a_steady_target_is_glanced_at_and_gets_the_same_box() {
    let at = |index: u32| Rect::new(60.0 + 3.0 * index as f32, 50.0 + index as f32, 50.0, 40.0);
    let [mut glancing, mut staring] =
        [true, false].map(|glance| tracker(&TrackerSettings { glance, ..Default::default() }));
    for tracker in [&mut glancing, &mut staring] {
        tracker.lock(&still(0, 0, Some(at(0))), Selection::Box(at(0))).unwrap();
    }
    // Two frames are dropped, and then the target jumps out of the middle of the crop.
    let step = |index: u32| {
        let frame = still(index, 0, Some(at(if index < 12 { index } else { index + 30 })));
        let [glanced, stared] = [&mut glancing, &mut staring].map(|tracker| tracker.step(&frame).unwrap());
        let agree = glanced.state == State::Tracking && glanced.rect.iou(&stared.rect) > 0.9;
        assert!(agree, "frame {index}: {glanced:?}, {stared:?}");
        assert_eq!(staring.heatmap().unwrap().side, 12);
        glancing.heatmap().unwrap().side
    };
    let sides: Vec<_> = (1..8).chain(10..14).map(step).collect();
    assert_eq!(sides, [12, 12, 8, 8, 12, 8, 8, 12, 12, 12, 12]);
}

#[test]
fn a_cut_is_admitted_and_the_target_found_again_elsewhere() {
    let (first, later) = (Rect::new(100.0, 80.0, 36.0, 28.0), Rect::new(480.0, 260.0, 36.0, 28.0));
    let mut tracker = tracker(&TrackerSettings::default());
    tracker.lock(&still(0, 0, Some(first)), Selection::Box(first)).unwrap();
    let mut step = |index| match index {
        ..10 => tracker.step(&still(index, 0, Some(first))).unwrap(),
        10..100 => tracker.step(&still(index, 7, None)).unwrap(),
        _ => tracker.step(&still(index, 0, Some(later))).unwrap(),
    };
    let estimates: Vec<_> = (0..160).map(&mut step).collect();
    assert_eq!([9, 10, 99].map(|index| estimates[index].state), [State::Tracking, State::Lost, State::Lost]);
    assert!(estimates[10..100].iter().all(|estimate| estimate.state != State::Tracking && estimate.confidence < 0.5));
    assert!(estimates[159].state == State::Tracking && estimates[159].rect.iou(&later) > 0.6, "{:?}", estimates[159]);
}

#[test]
fn a_cut_between_scenes_of_one_layout_is_admitted_unless_the_target_is_still_there() {
    let block = Rect::new(300.0, 200.0, 36.0, 28.0);
    let under_sky = |index, place, block| {
        let ground = still(index, place, block);
        let mut bytes = ground.bytes().to_vec();
        bytes[..3 * 120 * SIZE[0] as usize].iter_mut().for_each(|byte| *byte = byte.saturating_add(45));
        Frame::new(bytes, *ground.layout(), ground.time).unwrap()
    };
    for (after, state) in [(None, State::Lost), (Some(block), State::Tracking)] {
        let mut tracker = tracker(&TrackerSettings::default());
        tracker.lock(&under_sky(0, 0, Some(block)), Selection::Box(block)).unwrap();
        tracker.step(&under_sky(1, 0, Some(block))).unwrap();
        assert_eq!(tracker.step(&under_sky(2, 7, after)).unwrap().state, state);
    }
}

#[test]
fn a_target_that_darts_across_an_empty_sky_is_no_cut() {
    let at = |index: u32| Rect::new(100.0 + [0.0, 26.0, 26.0, 26.0, 52.0][index as usize], 80.0, 27.0, 27.0);
    // So enlarged, the ground is all of one colour.
    let sky = |index| film(index, SIZE, 0, Affine2::from_scale(Vec2::splat(1e4)), Some(at(index)));
    let mut tracker = tracker(&TrackerSettings::default());
    tracker.lock(&sky(0), Selection::Box(at(0))).unwrap();
    for index in 1..5 {
        assert_eq!(tracker.step(&sky(index)).unwrap().state, State::Tracking, "frame {index}");
    }
}

#[test]
fn a_hidden_target_is_coasted_after_and_regained() {
    let at = |index: u32| Rect::new(100.0 + 4.0 * index as f32, 80.0, 36.0, 28.0);
    let mut tracker = tracker(&TrackerSettings::default());
    tracker.lock(&still(0, 0, Some(at(0))), Selection::Box(at(0))).unwrap();
    for index in 1..35 {
        let hidden = (20..30).contains(&index);
        let estimate = tracker.step(&still(index, 0, (!hidden).then(|| at(index)))).unwrap();
        assert_eq!(estimate.state, if hidden { State::Coasting } else { State::Tracking }, "frame {index}");
        assert!(estimate.rect.iou(&at(index)) > 0.5, "frame {index}: {estimate:?}");
    }
}

#[test]
fn after_giving_up_the_target_is_not_looked_for() {
    let block = Rect::new(100.0, 80.0, 36.0, 28.0);
    let mut tracker = tracker(&TrackerSettings { coast_ms: 100, give_up_s: 0.2, ..Default::default() });
    tracker.lock(&still(0, 0, Some(block)), Selection::Box(block)).unwrap();
    let last = (1..30)
        .map(|index| tracker.step(&still(index, 0, Some(block).filter(|_| index > 15))).unwrap())
        .last()
        .unwrap();
    assert!(tracker.has_given_up() && last.state == State::Lost && last.confidence == 0.0);
}

#[test]
fn a_lock_survives_a_change_of_resolution_and_a_refused_selection() {
    let (block, doubled) = (Rect::new(100.0, 80.0, 36.0, 28.0), Rect::new(200.0, 160.0, 72.0, 56.0));
    let mut tracker = tracker(&TrackerSettings::default());
    tracker.lock(&still(0, 0, Some(block)), Selection::Box(block)).unwrap();
    for refused in [
        Selection::Box(Rect { x: 700.0, ..block }),
        Selection::Box(Rect { w: f32::NAN, ..block }),
        Selection::Point(Vec2::NAN),
    ] {
        assert!(matches!(tracker.lock(&still(0, 0, None), refused), Err(TrackError::Selection(_))));
    }
    let larger = film(1, SIZE.map(|side| 2 * side), 0, Affine2::from_scale(Vec2::splat(2.0)), Some(doubled));
    assert!(tracker.step(&larger).unwrap().rect.iou(&doubled) > 0.7);
}

#[test]
fn a_tap_finds_the_extent_of_the_object() {
    let block = Rect::new(300.0, 150.0, 60.0, 34.0);
    let locked =
        tracker(&TrackerSettings::default()).lock(&still(0, 0, Some(block)), Selection::Point(block.centre() + 3.0));
    assert!(locked.unwrap().rect.iou(&block) > 0.6);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_frames_and_any_box_give_valid_estimates(
        sizes in prop::array::uniform2(prop::array::uniform2(prop_oneof![1..6_u32, 6..300_u32])),
        corner in prop::array::uniform2(-20.0..1.0_f32),
        size in prop::array::uniform2(prop_oneof![20.01..22.0_f32, 22.0..1e4_f32]),
        times in prop::collection::vec(0..200_u32, 12),
    ) {
        let mut tracker = tracker(&TrackerSettings::default());
        let frame = |time, place: u32| film(time, sizes[place as usize / 6], place, Affine2::IDENTITY, None);
        tracker.lock(&frame(0, 0), Selection::Box(Rect::new(corner[0], corner[1], size[0], size[1]))).unwrap();
        for (place, time) in (0..).zip(times) {
            let estimate = tracker.step(&frame(time, place)).unwrap();
            prop_assert!(estimate.rect.is_valid() && (0.0..=1.0).contains(&estimate.confidence), "{estimate:?}");
        }
    }
}
