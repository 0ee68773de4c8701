use super::*;

fn boxes(csv: &str) -> Vec<Rect> {
    assert_eq!(csv.lines().next(), Some("frame,x,y,w,h,confidence,state"));
    let rect = |(frame, row): (usize, &str)| {
        let numbers: Vec<f32> = row.split(',').take(6).map(|field| field.parse().unwrap()).collect();
        assert!(numbers[0] == frame as f32 && (0.0..=1.0).contains(&numbers[5]), "{row}");
        Rect::new(numbers[1], numbers[2], numbers[3], numbers[4])
    };
    csv.lines().skip(1).enumerate().map(rect).collect()
}

#[test]
fn a_folder_gives_rows_that_follow_the_target_and_the_same_rows_again() {
    let folder = workspace();
    let csv = succeed(folder.path(), &["track", "clip", "--box", FIRST_BOX]);
    assert_eq!((boxes(&csv).len(), boxes(&csv)[0]), (FRAMES, truth(0)));
    assert!(boxes(&csv)[FRAMES - 1].contains(truth(FRAMES - 1).centre()), "{csv}");
    assert_eq!(succeed(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--out", "/dev/stdout"]), csv);
    assert_eq!(succeed(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--out", "boxes.csv"]), "");
    assert_eq!(fs::read_to_string(folder.path().join("boxes.csv")).unwrap(), csv);
}

#[test]
fn a_point_and_a_negative_corner_are_taken() {
    let folder = workspace();
    assert!(boxes(&succeed(folder.path(), &["track", "clip", "--point", "80,86"]))[0].contains(vec2(80.0, 86.0)));
    assert_eq!(boxes(&succeed(folder.path(), &["track", "clip", "--box", "-4.5,-2,40,30"])).len(), FRAMES);
}

#[test]
fn bad_input_gets_one_line_and_its_exit_code() {
    let folder = workspace();
    fs::create_dir(folder.path().join("empty")).unwrap();
    let cases: [(&[&str], _, _); 12] = [
        (&["missing.mp4", "--box", FIRST_BOX], 1, "missing.mp4"),
        (&["clip/groundtruth.txt", "--box", FIRST_BOX], 1, "groundtruth.txt"),
        (&["empty", "--box", FIRST_BOX], 1, "holds no"),
        (&["clip", "--box", "900,900,10,10"], 1, "outside"),
        (&["clip", "--box", "1,1,0,10"], 2, "empty"),
        (&["clip", "--box", "NaN,1,10,10"], 2, "NaN"),
        (&["clip"], 2, "--box"),
        (&["clip", "--box", FIRST_BOX, "--point", "1,1"], 2, "--point"),
        (&["clip", "--box", FIRST_BOX, "--fps", "0"], 2, "--fps"),
        (&["clip", "--box", FIRST_BOX, "--set", "tracker.topk=1"], 78, "topk"),
        (&["clip", "--box", FIRST_BOX, "--out", "nowhere/a.csv"], 1, "nowhere/a.csv"),
        (&["clip", "--box", FIRST_BOX, "--render", "a.gif"], 1, "a.gif"),
    ];
    for (args, code, cause) in cases {
        refuse(folder.path(), &[&["track"], args].concat(), code, cause);
    }
}

#[test]
fn a_failed_run_keeps_the_old_output_and_no_input_is_overwritten() {
    let folder = workspace();
    let path = |name| folder.path().join(name);
    let image = fs::read(path("clip/3.png")).unwrap();
    fs::hard_link(path("clip/3.png"), path("alias.csv")).unwrap();
    refuse(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--out", "alias.csv"], 1, "is an input");
    assert_eq!(fs::read(path("clip/3.png")).unwrap(), image);
    refuse(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--out", "a.mp4", "--render", "./a.mp4"], 1, "same");

    fs::write(path("old.csv"), "old").unwrap();
    fs::write(path("clip/20.png"), &image[..100]).unwrap();
    refuse(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--out", "old.csv"], 1, "20.png");
    assert_eq!(fs::read_to_string(path("old.csv")).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3, "a draft was left behind");
}

#[test]
fn a_closed_standard_output_is_an_error_and_no_panic() {
    let folder = workspace();
    let (_, closed) = std::io::pipe().unwrap();
    let output = mimtrack(folder.path(), &["track", "clip", "--box", FIRST_BOX]).stdout(closed).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).starts_with("error: cannot write to standard output"));
}

#[cfg(feature = "video")]
#[test]
fn a_render_with_an_awkward_name_shows_the_box_and_can_be_tracked() {
    let (folder, name) = (workspace(), "it's \"a\" clip ! 100%.mp4");
    succeed(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--render", name, "--heatmap"]);
    let first = mimtrack::video::open_file(&folder.path().join(name)).unwrap().next().unwrap().unwrap();
    let mut edge = [[0; 4]];
    first.crop_into(&Rect::new(80.0, 68.5, 1.0, 1.0), 1, &mut edge);
    assert!(edge[0][1] > 170 && edge[0][0] < 120, "{edge:?}");
    assert_eq!(boxes(&succeed(folder.path(), &["track", name, "--box", FIRST_BOX])).len(), FRAMES);
    refuse(folder.path(), &["track", name, "--box", FIRST_BOX, "--render", name], 1, "is an input");
}

#[cfg(feature = "video")]
#[test]
fn a_video_that_was_cut_short_is_tracked_with_a_warning() {
    let folder = workspace();
    succeed(folder.path(), &["track", "clip", "--box", FIRST_BOX, "--fps", "0.5", "--render", "whole.mkv"]);
    let bytes = fs::read(folder.path().join("whole.mkv")).unwrap();
    fs::write(folder.path().join("part.mkv"), &bytes[..bytes.len() * 2 / 3]).unwrap();
    for (name, is_cut) in [("whole.mkv", false), ("part.mkv", true)] {
        let output = mimtrack(folder.path(), &["track", name, "--box", FIRST_BOX]).output().unwrap();
        let (rows, log) =
            (boxes(&String::from_utf8(output.stdout).unwrap()), String::from_utf8(output.stderr).unwrap());
        assert!(output.status.success() && !rows.is_empty(), "{log}");
        assert_eq!((rows.len() < FRAMES, log.contains(&format!("{name} may be cut short"))), (is_cut, is_cut), "{log}");
    }
}

#[cfg(feature = "video")]
#[test]
fn an_interrupted_render_leaves_no_file() {
    use std::{io::Read, process::Stdio};

    let folder = workspace();
    // More rows than a pipe holds, so the run cannot end before they are read.
    for frame in FRAMES..3000 {
        fs::hard_link(folder.path().join("clip/0.png"), folder.path().join(format!("clip/{frame}.png"))).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_mimtrack"));
    command.current_dir(folder.path()).args(["track", "clip", "--box", FIRST_BOX, "--render", "a.mp4"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b"error: interrupted\n"[..]));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "a draft was left behind");
}
