use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const FORMATS: [PixelFormat; 9] = {
    use PixelFormat::*;
    [Grey, Rgb, Bgr, Rgbx, Bgrx, Nv12, I420, Yuy2, Uyvy]
};

/// A frame whose channels hold `value` at each sample's centre, in the shortest buffer, with `slack` bytes after each row.
fn frame(format: PixelFormat, [width, height]: [u32; 2], slack: usize, value: impl Fn(f32, f32) -> [f32; 3]) -> Frame {
    let mut layout = Layout::tight(format, width, height);
    for (index, plane) in layout.planes.iter_mut().enumerate() {
        *plane = Plane { offset: plane.offset + slack * (1 + index * height as usize), stride: plane.stride + slack };
    }
    let mut bytes = vec![0xa5; layout.bytes_needed()];
    for (index, channel) in layout.channels().iter().enumerate() {
        for (x, y) in (0..channel.height).flat_map(|y| (0..channel.width).map(move |x| (x, y))) {
            let centre = |cell: usize, axis: usize| (cell as f32 + 0.5) * channel.subsampling[axis] as f32;
            bytes[channel.offset + y * channel.stride + x * channel.step] =
                value(centre(x, 0), centre(y, 1))[index].round() as u8;
        }
    }
    Frame::new(bytes, layout, Duration::ZERO).unwrap()
}

fn crop(frame: &Frame, region: Rect, width: usize, height: usize) -> Vec<Pixel> {
    let mut out = vec![[1, 2, 3, 4]; width * height];
    frame.crop_into(&region, width, &mut out);
    out
}

fn bt601([r, g, b]: [f32; 3]) -> [f32; 3] {
    let y = 0.299 * r + 0.587 * g + 0.114 * b;
    [16.0 + y * 219.0 / 255.0, 128.0 + (b - y) / 1.772 * 224.0 / 255.0, 128.0 + (r - y) / 1.402 * 224.0 / 255.0]
}

#[test]
fn every_format_shows_the_same_ramps_at_any_scale() {
    let ramps = |x: f32, y: f32| [20.0 + 2.0 * x, 10.0 + 3.0 * y, 230.0 - x - y];
    let regions = [Rect::new(30.3, 20.6, 9.0, 7.5), Rect::new(4.0, 5.0, 23.0, 17.0), Rect::new(2.5, 2.0, 96.0, 72.0)];
    for (format, slack) in FORMATS.into_iter().flat_map(|format| [(format, 0), (format, 5)]) {
        let shown = |x, y| if format == PixelFormat::Grey { [ramps(x, y)[1]; 3] } else { ramps(x, y) };
        let stored = |x, y| if format.is_yuv() { bt601(shown(x, y)) } else { shown(x, y) };
        let frame = frame(format, [101, 77], slack, stored);
        for (region, [width, height]) in regions.into_iter().flat_map(|region| [(region, [23, 17]), (region, [7, 5])]) {
            let mut brightness = vec![0; width * height];
            frame.brightness_into(&region, width, &mut brightness);
            for (i, pixel) in crop(&frame, region, width, height).into_iter().enumerate() {
                let x = region.x + ((i % width) as f32 + 0.5) * region.w / width as f32;
                let y = region.y + ((i / width) as f32 + 0.5) * region.h / height as f32;
                let tolerance = if format.is_yuv() { 4.0 } else { 1.55 };
                let close = shown(x, y).iter().zip(pixel).all(|(want, got)| (want - f32::from(got)).abs() <= tolerance);
                assert!(close && pixel[3] == 255, "{format:?} {region:?}: {pixel:?} for {:?}", shown(x, y));
                assert!((stored(x, y)[usize::from(!format.is_yuv())] - f32::from(brightness[i])).abs() <= 1.55);
            }
        }
    }
}

#[test]
fn a_crop_on_the_pixel_grid_is_a_copy_inside_and_padding_outside() {
    let noise = |x: f32, y: f32| [1, 2, 3].map(|seed| ((x as u32 * 97 + y as u32 * 61) * seed % 256) as f32);
    for format in [PixelFormat::Rgb, PixelFormat::Bgrx] {
        for (i, pixel) in
            crop(&frame(format, [5, 3], 1, noise), Rect::new(-2.0, -1.0, 9.0, 6.0), 9, 6).into_iter().enumerate()
        {
            let (x, y) = ((i % 9) as f32 - 1.5, (i / 9) as f32 - 0.5);
            let [r, g, b] = noise(x, y).map(|value| value as u8);
            assert_eq!(
                pixel,
                if (0.0..5.0).contains(&x) && (0.0..3.0).contains(&y) { [r, g, b, 255] } else { PADDING }
            );
        }
    }
}

#[test]
fn each_colour_space_decodes_its_own_red() {
    let reds = [
        (false, false, [81, 90, 240]),
        (true, false, [63, 102, 240]),
        (false, true, [76, 85, 255]),
        (true, true, [54, 99, 255]),
    ];
    for (bt709, full_range, yuv) in reds {
        let layout = Layout { colour: Colour { bt709, full_range }, ..Layout::tight(PixelFormat::I420, 1, 1) };
        let frame = Frame::new(yuv, layout, Duration::ZERO).unwrap();
        let [r, g, b, _] = crop(&frame, frame.bounds(), 1, 1)[0];
        assert!(r >= 254 && g <= 1 && b <= 1, "{layout:?}: {r} {g} {b}");
    }
}

#[test]
fn the_widest_frame_is_read_to_its_end() {
    let frame =
        frame(PixelFormat::Rgbx, [MAX_SIDE, 1], 0, |x, _| [if x > MAX_SIDE as f32 - 1.0 { 200.0 } else { 0.0 }; 3]);
    assert_eq!(crop(&frame, frame.bounds(), MAX_SIDE as usize, 1).last(), Some(&[200, 200, 200, 255]));
}

fn coordinate() -> impl Strategy<Value = f32> {
    prop_oneof![4 => -30.0f32..60.0, 1 => prop::num::f32::ANY]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_region_of_a_flat_frame_gives_its_colour_or_padding(
        format in prop::sample::select(&FORMATS),
        size in prop::array::uniform2(1u32..40),
        slack in 0usize..4,
        [x, y, w, h] in prop::array::uniform4(coordinate()),
        [width, height] in prop::array::uniform2(0usize..70),
    ) {
        let frame = frame(format, size, slack, |_, _| if format.is_yuv() { [235.0, 128.0, 128.0] } else { [255.0; 3] });
        let region = Rect::new(x, y, w, h);
        prop_assert!(crop(&frame, region, width, height).iter().all(|&pixel| pixel == [255; 4] || pixel == PADDING));
        let mut brightness = vec![0; width * height];
        frame.brightness_into(&region, width, &mut brightness);
        prop_assert!(brightness.iter().all(|&sample| sample >= 235));
    }
}

#[test]
fn a_change_is_seen_down_to_one_pixel_and_is_wide_from_a_quarter() {
    for format in FORMATS {
        let marked = |mark: fn(f32, f32) -> bool| frame(format, [70, 40], 3, |x, y| [f32::from(mark(x, y)); 3]);
        let plain = marked(|_, _| false);
        for (other, change) in [
            (marked(|_, _| false), Change::Repeat),
            (marked(|x, y| x < 1.0 && y < 1.0), Change::Local),
            (marked(|x, y| x > 69.0 && y > 39.0), Change::Local),
            (marked(|x, _| x < 14.0), Change::Local),
            (marked(|x, _| x < 21.0), Change::Wide),
            (frame(format, [6, 2], 3, |_, _| [0.0; 3]), Change::Local),
        ] {
            assert_eq!(other.change_from(&plain), change, "{format:?}");
        }
        let mut bytes = plain.bytes().to_vec();
        bytes[plain.layout.planes[0].offset + plain.layout.planes[0].stride - 1] = 7;
        let padded_otherwise = Frame::new(bytes, plain.layout, Duration::ZERO).unwrap();
        assert_eq!(padded_otherwise.change_from(&plain), Change::Repeat, "{format:?}");
    }
}
