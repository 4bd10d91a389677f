//! Rows of `waits`: the tracker per executed instruction, and how whole analyses scale.

use std::{collections::BTreeMap, fmt::Write, rc::Rc};

use sigring::{
    waitcnt::{Instruction, Target, Tracker},
    waits::{self, Options, Trace},
};

use crate::{Case, Lap, Row};

const BASELINE: &str = "ordered map, text per wait";
const FLOOR: &str = "two bare rings";
const PLAIN: &str = "the plain analysis";
const TENTH: &str = "a tenth of the input";

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("waits/executed instruction", executed),
        Case::new("waits/40 waves", || scaling(waves, 4)),
        Case::new("waits/20k branches", || scaling(branches, 2000)),
        Case::new("waits/16k loads, 40 exits", || scaling(exits, 1600)),
        Case::new("waits/check 100k instructions", || check(kernel(100_000))),
        Case::new("waits/check 16k loads, 40 exits", || check(loads_and_exits(16_000))),
    ]
}

/// A matrix product's main loop: a fifth of it memory operations, as in real traces.
fn product_loop() -> Vec<String> {
    let mut code = Vec::new();
    for tile in 0..16 {
        let mut add = |times, text: &str| code.extend(vec![text.to_owned(); times]);
        add(2, "buffer_load_dwordx4 v[4:7], v0, s[4:7], 0 offen");
        add(4, "ds_read_b128 v[8:11], v1");
        add(12, "v_add_u32_e32 v1, v2, v3");
        add(1, &format!("s_waitcnt vmcnt({}) lgkmcnt({})", tile % 4 * 2, tile % 3));
        add(1, "ds_write_b128 v1, v[4:7]");
        add(10 + tile % 8, "v_mfma_f32_16x16x16_f16 a[0:3], v[8:9], v[10:11], a[0:3]");
    }
    code
}

fn pair_sum(wait: u32, operation: u32) -> u64 {
    u64::from(wait << 12 ^ operation)
}

fn executed() -> Row {
    let code = product_loop();
    let order: Rc<[u32]> = (0..code.len() as u32).cycle().take(200_000).collect();
    let decode = |text: &String| Instruction::decode(text, Target::Gfx9).unwrap();
    let decoded: Vec<_> = code.iter().map(decode).collect();
    let by_line: BTreeMap<_, _> = (0..).zip(code).map(|(n, text)| (n, Kind::of(text))).collect();
    let (count, expected) = (order.len() as u64, baseline(&by_line, &order));
    let bare: Vec<_> = by_line.values().map(Bare::of).collect();
    let (same_order, bare_order) = (order.clone(), order.clone());
    Row::ours(move || Lap::checked(count, expected, || track(&decoded, &order)))
        .peer(BASELINE, move || Lap::checked(count, expected, || baseline(&by_line, &same_order)))
        .peer(FLOOR, move || Lap::checked(count, expected, || floor(&bare, &bare_order)))
        .show(&[BASELINE])
        .show(&[FLOOR])
}

fn track(code: &[Instruction], order: &[u32]) -> u64 {
    let mut tracker = Tracker::<1024>::new();
    let mut sum = 0;
    for &line in order {
        tracker.step(&code[line as usize], line, |retired| sum += pair_sum(line, retired.id));
    }
    sum
}

enum Kind {
    Other,
    Vector,
    Lds,
    Wait(String),
}

impl Kind {
    fn of(text: String) -> Self {
        match text.split('_').next() {
            Some("buffer") => Self::Vector,
            Some("ds") => Self::Lds,
            _ if text.starts_with("s_waitcnt") => Self::Wait(text),
            _ => Self::Other,
        }
    }
}

#[inline(always)]
fn count_in(wait: &str, name: &str) -> Option<usize> {
    Some(wait.split_once(name)?.1.split(')').next().unwrap().parse().unwrap())
}

/// An instruction, as far as [`floor`] needs to know it.
#[derive(Clone, Copy)]
enum Bare {
    Other,
    Operation { ring: u8 },
    Wait { counts: [u8; 2] },
}

impl Bare {
    fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Other => Self::Other,
            Kind::Vector => Self::Operation { ring: 0 },
            Kind::Lds => Self::Operation { ring: 1 },
            Kind::Wait(text) => Self::Wait {
                counts: ["vmcnt(", "lgkmcnt("].map(|it| count_in(text, it).unwrap() as u8),
            },
        }
    }
}

/// The least that gives this loop's answer: a ring for each of two counters, which never overflows,
/// and whose operations all finish in order.
fn floor(code: &[Bare], order: &[u32]) -> u64 {
    const LEN: usize = 1024;
    let (mut rings, mut heads, mut tails, mut sum) = ([[0; LEN]; 2], [0; 2], [0; 2], 0);
    for &line in order {
        match code[line as usize] {
            Bare::Other => {}
            Bare::Operation { ring } => {
                let ring = usize::from(ring % 2);
                rings[ring][tails[ring] % LEN] = line;
                tails[ring] += 1;
            }
            Bare::Wait { counts } => {
                for ring in 0..2 {
                    while tails[ring] - heads[ring] > usize::from(counts[ring]) {
                        sum += pair_sum(line, rings[ring][heads[ring] % LEN]);
                        heads[ring] += 1;
                    }
                }
            }
        }
    }
    sum
}

/// Works as AMD's analysis does: an ordered map look-up per instruction, wait text parsed each
/// time, and a vector per result.
fn baseline(code: &BTreeMap<u32, Kind>, order: &[u32]) -> u64 {
    let (mut vector, mut lds, mut results) = (Vec::new(), Vec::new(), Vec::new());
    for &line in order {
        match &code[&line] {
            Kind::Other => {}
            Kind::Vector => vector.push(line),
            Kind::Lds => lds.push(line),
            Kind::Wait(text) => {
                for (name, pending) in [("lgkmcnt(", &mut lds), ("vmcnt(", &mut vector)] {
                    let Some(count) = count_in(text, name) else { continue };
                    if pending.len() > count {
                        let retired: Vec<_> = pending.drain(..pending.len() - count).collect();
                        results.push((line, retired));
                    }
                }
            }
        }
    }
    results.iter().flat_map(|(wait, lines)| lines.iter().map(|line| pair_sum(*wait, *line))).sum()
}

/// Ten times the input may cost a little more per item, for the caches that it outgrows.
fn scaling(work: fn(u64) -> Box<dyn FnMut() -> Lap>, small: u64) -> Row {
    Row::ours(work(10 * small)).peer(TENTH, work(small)).goal(0.6, &[TENTH])
}

fn waves(count: u64) -> Box<dyn FnMut() -> Lap> {
    const STEPS: u64 = 5000;
    let code = product_loop();
    let rows: Vec<_> = (0..).zip(&code).map(|(n, text)| (text, 0, n, "", 1, 0, 0, 0)).collect();
    let steps: Vec<_> = (0..STEPS).map(|n| [4 * n, 6, 4, 4, n % code.len() as u64]).collect();
    let files: BTreeMap<_, _> = (0..count).map(|n| (n, (n.to_string(), 0, 0))).collect();
    let index = serde_json::json!({"gfxip": 9, "wave_filenames": {"0": {"0": {"0": files}}}});
    let code = serde_json::json!({ "code": rows }).to_string();
    let wave = serde_json::json!({"wave": {"begin": 0, "end": 1, "instructions": steps}});
    let (trace, wave) = (Trace::parse(&index.to_string(), &code, None).unwrap(), wave.to_string());
    Box::new(move || {
        let analyze = || trace.analyze(|_| Ok(wave.clone())).unwrap().instructions;
        Lap::checked(count * STEPS, count * STEPS, analyze)
    })
}

fn analyze(listing: &str) -> waits::ListingReport {
    let mut options = Options::default();
    options.target = Some("gfx9".into());
    waits::analyze_text(listing, &options).unwrap()
}

fn branches(count: u64) -> Box<dyn FnMut() -> Lap> {
    let mut listing = String::new();
    for n in 0..count {
        writeln!(listing, "s_cbranch_scc1 .L{n}\nglobal_load_dword v1, v0, s[0:1]\n.L{n}:")
            .unwrap();
    }
    listing += "s_waitcnt vmcnt(3)\ns_waitcnt vmcnt(0)\ns_endpgm\n";
    Box::new(move || {
        Lap::checked(count, count, || {
            let report = analyze(&listing);
            report.functions[0].waits[1].waits_for.len() as u64
        })
    })
}

/// A branch after each load, to one of 40 exits that each wait.
fn loads_and_exits(count: u64) -> String {
    let load = |n| {
        format!("global_load_dword v{}, v0, s[0:1]\ns_cbranch_scc1 .L{}\n", 1 + n % 200, n % 40)
    };
    let exit = |n| format!("s_endpgm\n.L{n}: s_waitcnt vmcnt(0)\n");
    (0..count).map(load).chain((0..40).map(exit)).collect()
}

fn exits(count: u64) -> Box<dyn FnMut() -> Lap> {
    let listing = loads_and_exits(count);
    Box::new(move || {
        Lap::checked(count, count, || {
            let report = analyze(&listing);
            report.functions[0].waits[39].waits_for.len() as u64
        })
    })
}

/// One loop that keeps 16 loads and some LDS reads in flight, and lacks no wait.
fn kernel(instructions: usize) -> String {
    let step = |n: usize| {
        let (tile, part) = (16 + n % 16 * 4, 80 + n % 2 * 4);
        let (tile, part) = (format!("v[{tile}:{}]", tile + 3), format!("v[{part}:{}]", part + 3));
        let product = format!("v_mfma_f32_16x16x32_f16 a[0:3], {tile}, {part}, a[0:3]\n").repeat(7);
        format!(
            "s_waitcnt vmcnt(15) lgkmcnt(1)\n{product}\
             buffer_load_dwordx4 {tile}, v0, s[4:7], 0 offen\nds_read_b128 {part}, v1\n"
        )
    };
    format!("top:\n{}s_cbranch_scc1 top\n", String::from_iter((0..instructions / 10).map(step)))
}

/// The check, which includes the plain analysis, may take three times as long as that alone.
fn check(listing: String) -> Row {
    let lap = |check: bool| {
        let (listing, mut options) = (listing.clone(), Options::default());
        (options.check, options.target) = (check, Some("gfx950".into()));
        let count = |wanted| listing.matches(wanted).count() as u64;
        let (lines, waits) = (count("\n"), count("s_waitcnt"));
        move || {
            Lap::checked(lines, waits, || {
                let report = waits::analyze_text(&listing, &options).unwrap();
                let missing = report.check.map_or(0, |check| check.missing.len());
                (report.functions[0].waits.len() + missing) as u64
            })
        }
    };
    Row::ours(lap(true)).peer(PLAIN, lap(false)).goal(1.0 / 3.0, &[PLAIN])
}
