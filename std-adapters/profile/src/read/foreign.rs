//! Naming the formats that we do not read, with a way on where there is one.

use crate::model::MAX_THREAD_NAME;

/// Enough of a file's start to tell.
pub const PREFIX_LEN: u64 = 512;

const BY_PPROF: &str = "convert it with `pprof -proto PROGRAM FILE > out.pb.gz`";
const BY_PERF: &str = "fold it with `perf script | stackcollapse-perf.pl`";
const UNPACK: &str = "unpack it first";
const GIVE_OURS: &str = "give a pprof or folded profile";

/// What a file starts with, what it then is, and what to do.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0", "a CPU profile of gperftools", BY_PPROF),
    (b"\0\0\0\0\x03\0\0\0\0\0\0\0", "a CPU profile of gperftools", BY_PPROF),
    (b"heap profile:", "a heap profile in the text format of gperftools and Go", BY_PPROF),
    (b"--- mutex:", "a contention profile in Go's text format", BY_PPROF),
    (b"--- contention", "a contention profile in Go's text format", BY_PPROF),
    (b"goroutine profile:", "a goroutine profile in Go's text format", BY_PPROF),
    (b"heap_v2/", "a heap profile of jemalloc", "fold it with `jeprof --collapsed PROGRAM FILE`"),
    (b"go 1.", "an execution trace of Go", "take a profile from it with `go tool trace -pprof`"),
    (b"PERFILE2", "perf's own data file", BY_PERF),
    (b"# To display the perf.data", "the output of `perf report`", BY_PERF),
    (b"FLR\0", "a Java Flight Recorder file", "fold it with `jfrconv -o collapsed`"),
    (b"# callgrind format", "a profile of Callgrind", GIVE_OURS),
    (b"desc: ", "a profile of Valgrind", GIVE_OURS),
    (b"gmon\x01", "a profile of gprof", GIVE_OURS),
    (b"memray\0", "a capture of Memray", GIVE_OURS),
    (b"\xfb", "a profile of Python's cProfile", GIVE_OURS),
    (b"\x7fELF", "a program or a library", "`sigring record` takes a program's profile"),
    (b"SQLite format 3\0", "an SQLite database", GIVE_OURS),
    (b"\x1f\x8b", "gzipped twice", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with lz4", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh9", "compressed with bzip2", UNPACK),
];

/// A word near the start of a JSON file, and what it then is.
const JSON_KINDS: [(&str, &str); 4] = [
    ("speedscope", "a profile in speedscope's JSON"),
    ("\"callFrame\"", "a CPU profile of V8"),
    ("\"meta\"", "a timeline for the Firefox Profiler"),
    ("\"ph\"", "a trace in Chrome's JSON"),
];

/// Why a file that starts so is refused, if it is in a known format.
pub fn refusal(start: &[u8]) -> Option<String> {
    // A thread may have any name. Where it has a longer one, our files start with their declaration.
    if is_text(start) && start.iter().take(MAX_THREAD_NAME + 1).any(|byte| *byte == b';') {
        return None;
    }
    let by_signature = SIGNATURES.iter().find(|(signature, ..)| start.starts_with(signature));
    let (what, advice) = by_signature
        .map(|(_, what, advice)| (*what, *advice))
        .or_else(|| text_format(&String::from_utf8_lossy(start)))?;
    Some(format!("this is {what}, which cannot be read as a profile; {advice}"))
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte >= b'\t')
}

fn text_format(text: &str) -> Option<(&'static str, &'static str)> {
    // A stack may start with a bracket too, as `<module>`, `[unknown]` and `{main}` do.
    let start: String = text.chars().filter(|c| c.is_ascii_graphic()).take(9).collect();
    let starts_with =
        |any: &[&str]| any.iter().any(|it| start.to_ascii_lowercase().starts_with(it));
    let is_perf_frame = |line: &str| {
        let address = line.split_whitespace().next().unwrap_or_default();
        line.starts_with('\t') && line.ends_with(')') && u64::from_str_radix(address, 16).is_ok()
    };
    if !is_text(text.as_bytes()) {
        None
    } else if starts_with(&["{\"", "[{\""]) {
        let kind = JSON_KINDS.iter().find(|(word, _)| text.contains(word));
        Some((kind.map_or("JSON", |(_, what)| what), GIVE_OURS))
    } else if starts_with(&["<?xml", "<svg", "<!doctype", "<html"]) {
        Some(("a flame graph or another page", GIVE_OURS))
    } else if text.lines().any(is_perf_frame) {
        Some(("the output of `perf script`", "fold it with stackcollapse-perf.pl"))
    } else {
        None
    }
}
