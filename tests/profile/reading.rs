//! The readers: other profilers' files, files as people save them, and bad ones.

use std::{
    fs,
    io::{self, Read, Write},
    process::Command,
    time::{Duration, UNIX_EPOCH},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proptest::{collection::vec, prelude::*};
use sigring::profile::{Format, Profile, ProfileBuilder, Reader};

use crate::{field, file, pprof, read, read_with_unit, refusal, support, text, written};

const CLEAN: &str = "app;_start;parse 3000\napp;_start;é 2000\nworker 1;clone;run 1000\n";

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

pub fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let mut unpacked = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut unpacked).unwrap();
    unpacked
}

#[test]
fn the_released_versions_files_open_whole() {
    let folded = fs::read_to_string(file("released.folded")).unwrap();
    let pprof = Profile::load(file("released.pb.gz")).unwrap();
    assert_eq!(text(&pprof, Format::Folded), folded);
    assert_eq!(text(&read(&folded), Format::Folded), folded);
    assert_eq!((pprof.coverage().samples, pprof.coverage().hz), (244, 997));
    let line = &pprof.lines()[0];
    assert_eq!((line.file, line.line, line.function), ("./app.c", 6, "render"));
}

#[test]
fn a_sum_has_each_function_once() {
    let names = ["released.folded", "released.pb.gz", "released.pb.gz"];
    let sum = names.map(file).iter().try_fold(Reader::new(), Reader::read_file).unwrap().finish();
    let top: Vec<_> = sum
        .functions()
        .iter()
        .take(2)
        .map(|it| (it.name, it.module, it.self_time.as_millis()))
        .collect();
    assert_eq!(top, [("render", "app", 485), ("parse", "app", 183)]);
}

#[test]
fn gos_profile_gives_the_times_that_go_tool_pprof_gives() {
    let Some(go) = support::tool("go") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (original, converted) = (file("go-cpu.prof"), folder.path().join("cpu.pb.gz"));
    let profile = Profile::load(&original).unwrap();
    profile.save(&converted).unwrap();
    let ours = profile.functions();
    let mut ours: Vec<_> = ours
        .iter()
        .map(|it| (it.name.to_owned(), it.self_time.as_millis(), it.total_time.as_millis()))
        .collect();
    ours.sort();
    for path in [original, converted] {
        let top = support::succeed(
            Command::new(&go)
                .args(["tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-symbolize=none"])
                .arg(path),
        );
        let rows = top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|row| {
            let cells: Vec<_> = row.split_whitespace().collect();
            let millis = |cell: &str| cell.trim_end_matches("ms").parse().unwrap();
            let name =
                cells[5..].join(" ").replace(" (inline)", "").replace(" (partial-inline)", "");
            (name, millis(cells[0]), millis(cells[3]))
        });
        let mut theirs: Vec<_> = rows.collect();
        theirs.sort();
        assert!(theirs.len() > 100);
        assert_eq!(ours, theirs);
    }
}

#[test]
fn counts_with_a_period_and_addresses_without_names_are_read() {
    let fields = [
        field(2, &[8, 1, 16, 3]),
        // A mapping of the file from 0x10 on, at 0x40, and a location at 0x45.
        field(3, &[8, 1, 16, 0x40, 32, 0x10, 40, 4]),
        field(4, &[8, 1, 16, 1, 24, 0x45]),
    ];
    let counts = pprof("samples", "count", &fields);
    assert!(read(&counts).coverage().gaps()[0].contains("no period"));
    assert_eq!((read(&counts).total(), read(&counts).value_type().is_time()), (3, false));
    let with_period =
        [counts.clone(), field(6, b"ms"), field(11, &[16, 5]), vec![12 << 3, 10]].concat();
    // Ten million seconds.
    let absurd =
        [counts.clone(), field(6, b"s"), field(11, &[16, 5]), vec![12 << 3, 0x80, 0xad, 0xe2, 4]]
            .concat();
    assert!(read(&absurd).coverage().gaps()[0].contains("10000000 s cannot be right"));
    assert_eq!(read(&absurd).coverage().sampled_time, Duration::ZERO);
    let with_unit = |bytes| read_with_unit(bytes, Duration::from_millis(10));
    for profile in [read(with_period), with_unit(counts), with_unit(absurd)] {
        assert_eq!(text(&profile, Format::Folded), "[unnamed];app+0x15 30000\n");
        assert_eq!((profile.coverage().samples, profile.coverage().hz), (3, 100));
    }
}

#[test]
fn folded_stacks_as_people_save_them_give_the_clean_result() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 9] = [
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        format!("\u{feff}{CLEAN}").into(),
        utf16(CLEAN),
        format!("# a comment\n\n{}", CLEAN.replace('\n', " \n\n")).into(),
        CLEAN.replace(" 3000", "\t3000.0").replace(" 2000", "   2e3").trim_end().into(),
        CLEAN.replace("parse 3000", "parse 1000\napp; _start; parse 2000\napp;idle 0").into(),
        gzipped(CLEAN.as_bytes()),
        [gzipped(&CLEAN.as_bytes()[..9]), gzipped(&CLEAN.as_bytes()[9..])].concat(),
    ];
    for variant in variants {
        assert_eq!(text(&read(&variant), Format::Folded), CLEAN, "{}", variant.escape_ascii());
    }
}

#[test]
fn bad_files_are_refused_with_the_place_and_the_cause() {
    let released = fs::read(file("released.pb.gz")).unwrap();
    let negative = [&[16][..], &[0xff; 9], &[1]].concat();
    let cases: [(Vec<u8>, &str); 12] = [
        ("a;b 1\nDear reader,\nthis is a letter\n".into(), "line 2: expected"),
        ("a;b -1\n".into(), "line 1: expected"),
        ("a;b 1,000\n".into(), "ends in `a;b 1,000`"),
        ("a;b 10 20\n".into(), "a second weight"),
        ("a;b 99999999999999999999\n".into(), "which is the limit"),
        (gzipped(br#"{"meta":{}}"#), "a timeline"),
        (released[..500].into(), "cut off or damaged by byte 500"),
        (unpacked(&released)[..300].into(), "damaged at byte"),
        ("a;b 5\na;c 1 000\n".into(), "line 2: expected"),
        (pprof("cpu", "ns", &[field(2, &[8, 9, 16, 1])]), "no location 9"),
        (pprof("cpu", "ns", &[field(2, &[])]), "too few values"),
        (pprof("cpu", "ns", &[field(2, &negative)]), "negative"),
    ];
    for (bytes, expected) in cases {
        let message = refusal(&*bytes);
        assert!(message.contains(expected), "{message}");
    }
    assert!(Profile::load("absent.folded").unwrap_err().to_string().starts_with("absent.folded: "));
}

#[test]
fn a_small_file_cannot_become_a_large_one() {
    for byte in [0, b'a'] {
        let packed = gzipped(&[byte; 1 << 20]).repeat(10_000);
        let mut input = io::Cursor::new(packed);
        assert!(refusal(&mut input).contains("200 times its size"));
        assert!(input.position() < 100_000, "{}", input.position());
    }
    // One location of 10,000 inlined frames, 10,000 times in one stack.
    let fields = [
        field(2, &[field(1, &[1; 10_000]), vec![16, 1]].concat()),
        field(4, &[vec![8, 1], field(4, &[8, 1]).repeat(10_000)].concat()),
        field(5, &[8, 1, 16, 3]),
    ];
    assert!(refusal(&*pprof("cpu", "ns", &fields)).contains("from a file of this size"));
}

proptest! {
    #![proptest_config(support::seeded(200))]

    #[test]
    fn any_profile_comes_back_from_both_formats(
        stacks in vec(("[ab# 1;]{0,3}", vec("[fg; 1.#\né]{1,4}", 0..5), 1..5000_u64), 0..20),
    ) {
        let mut builder = ProfileBuilder::new();
        for (thread, frames, micros) in &stacks {
            builder.add_names(thread, frames, 1, Duration::from_micros(*micros));
        }
        let profile = builder.finish();
        let folded = text(&profile, Format::Folded);
        let again = read(written(&profile, Format::Pprof));
        prop_assert_eq!(again.coverage().samples, stacks.len() as u64);
        prop_assert_eq!(text(&again, Format::Folded), folded.clone());
        prop_assert_eq!(text(&read(&folded), Format::Folded), folded);
    }
}

#[test]
fn a_built_profile_keeps_its_start_and_length_in_pprof() {
    let (start, length) =
        (UNIX_EPOCH + Duration::new(1_800_000_000, 7), Duration::from_millis(1500));
    let mut builder = ProfileBuilder::new();
    builder.add_names("app", ["main"], 1, Duration::from_millis(1));
    builder.set_time(start, length);
    let again = read(written(&builder.finish(), Format::Pprof));
    assert_eq!((again.start_time(), again.wall_time()), (Some(start), Some(length)));
}
