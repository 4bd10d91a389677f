//! The sink of a causal run: what was sampled, what it is called, and which addresses are in a target.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    rc::Rc,
    sync::atomic::Ordering::Relaxed,
};

use hashbrown::{HashMap, HashSet};
use sigring_probe::shm::causal::Causal;
use sigring_sampler::collector::event::{Event, Frame, Sink};
use sigring_symbols::{Symbol, Symbols};

use crate::{
    causal::{Samples, SourceFrame, TargetName},
    launch,
};

/// Later stacks only add to those that are there.
const MAX_STACKS: usize = 1 << 17;
/// How far a function is followed on each side of a sampled address.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;
const INSTRUCTION_ALIGN: u64 = if cfg!(target_arch = "aarch64") { 4 } else { 1 };

type Names = Rc<[Symbol]>;

/// A stretch of one function, and the names from each address on.
type Runs = (Range<u64>, Vec<(u64, Names)>);

#[derive(Default)]
struct Module {
    /// `None` while it is closed, and for the preload library.
    symbols: Option<Symbols>,
    sampled: HashMap<u64, Names>,
    /// The functions around the addresses that are in a target, by their starts.
    functions: BTreeMap<u64, Runs>,
    published: Vec<(u32, u64)>,
}

#[derive(Default)]
pub struct SampleIndex {
    /// Whether samples count. An experiment shifts the time between threads.
    pub is_baseline: bool,
    stacks: HashMap<Box<[Frame]>, u64>,
    modules: HashMap<u32, Module>,
    /// The stacks that threads have slept with. The threads add up those times themselves.
    sleeps: HashSet<Box<[Frame]>>,
    unnamed: HashSet<(u32, u64)>,
    pub remarks: BTreeSet<String>,
}

impl Sink for SampleIndex {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Sample(sample) => {
                if sample.nanos == 0
                    && self.sleeps.len() < MAX_STACKS
                    && !self.sleeps.contains(sample.frames)
                {
                    self.sleeps.insert(sample.frames.into());
                }
                let nanos = if self.is_baseline { sample.nanos } else { 0 };
                if let Some(total) = self.stacks.get_mut(sample.frames) {
                    *total += nanos;
                } else if self.stacks.len() < MAX_STACKS {
                    self.stacks.insert(sample.frames.into(), nanos);
                    self.unnamed.extend(sample.frames.iter().filter_map(in_module));
                }
            }
            Event::ModuleOpened { module, path, file, .. } => {
                let is_ours = launch::is_library(path);
                let symbols = file.and_then(|file| Symbols::open(file, path));
                if let Err(cause) = &symbols {
                    self.remarks.insert(format!("{} has no names: {cause}", path.display()));
                }
                self.modules.entry(module).or_default().symbols = symbols.ok().filter(|_| !is_ours);
            }
            Event::ModuleClosed { module } => {
                self.name_all();
                self.modules.entry(module).or_default().symbols = None;
            }
            _ => {}
        }
    }
}

fn in_module(frame: &Frame) -> Option<(u32, u64)> {
    match *frame {
        Frame::Module { module, address } => Some((module, address)),
        _ => None,
    }
}

fn source_frames(names: &[Symbol]) -> impl Iterator<Item = SourceFrame<'_>> {
    names.iter().enumerate().map(|(index, symbol)| SourceFrame {
        function: &symbol.name,
        line: symbol.line.as_ref().map(|(file, line)| (&**file, *line)),
        is_inlined: index > 0,
    })
}

fn bits_of(names: &[Symbol], targets: &[TargetName]) -> u64 {
    let is_in =
        |(_, target): &(usize, &TargetName)| source_frames(names).any(|frame| target.holds(&frame));
    targets.iter().enumerate().filter(is_in).fold(0, |bits, (index, _)| bits | 1 << index)
}

impl SampleIndex {
    fn name_all(&mut self) {
        for (module, address) in self.unnamed.drain() {
            if let Some(Module { symbols: Some(symbols), sampled, .. }) =
                self.modules.get_mut(&module)
            {
                sampled.entry(address).or_insert_with(|| symbols.find(address).into());
            }
        }
    }

    /// Each stack's frames, outermost first, and its time in the baselines.
    pub fn samples(&mut self, causal: &Causal) -> Samples<'_> {
        self.name_all();
        let names = |(module, address)| self.modules.get(&module)?.sampled.get(&address);
        let stack = |frames: &[Frame]| {
            frames
                .iter()
                .rev()
                .filter_map(in_module)
                .filter_map(names)
                .flat_map(|it| source_frames(it))
                .collect()
        };
        let busy = self.stacks.iter().map(|(frames, nanos)| (stack(frames), *nanos)).collect();
        let asleep = self.sleeps.iter().map(|frames| {
            let mut names: Vec<SourceFrame<'_>> = stack(frames);
            // The function that asked for the sleep says more than the library's that makes it.
            while names.pop_if(|it| it.function.starts_with("std::")).is_some() {}
            (names, causal.slept_in(frames.iter().map(|it| it.to_word())).load(Relaxed))
        });
        Samples { busy, asleep: asleep.collect() }
    }

    /// The rows of each module in which the addresses of `targets` have changed.
    pub fn changed_rows(&mut self, targets: &[TargetName]) -> Vec<(u32, Vec<(u32, u64)>)> {
        self.name_all();
        let changed = self.modules.iter_mut().filter_map(|(id, module)| {
            let rows = module.rows(targets);
            (rows != module.published).then(|| {
                module.published.clone_from(&rows);
                (*id, rows)
            })
        });
        changed.collect()
    }

    /// How to get the names that are missing.
    pub fn advice(&self) -> impl Iterator<Item = String> {
        self.modules.values().filter_map(|module| module.symbols.as_ref()?.advice())
    }
}

impl Module {
    /// A function is taken whole, so that its addresses count before a sample has shown each one.
    fn rows(&mut self, targets: &[TargetName]) -> Vec<(u32, u64)> {
        for (&address, names) in &self.sampled {
            let known = self.functions.range(..=address).next_back();
            if let Some(symbols) = &mut self.symbols
                && known.is_none_or(|(_, (addresses, _))| !addresses.contains(&address))
                && bits_of(names, targets) != 0
            {
                let function = function_around(symbols, address, &names[0].name);
                self.functions.insert(function.0.start, function);
            }
        }
        let mut rows: Vec<(u32, u64)> = Vec::new();
        for (addresses, runs) in self.functions.values().filter(|(it, _)| it.end <= u32::MAX.into())
        {
            let runs = runs.iter().map(|(address, names)| (*address, bits_of(names, targets)));
            for (address, bits) in runs.chain([(addresses.end, 0)]) {
                while rows.pop_if(|(last, _)| u64::from(*last) >= address).is_some() {}
                if rows.last().map_or(0, |(_, before)| *before) != bits {
                    rows.push((address as u32, bits));
                }
            }
        }
        rows
    }
}

fn function_around(symbols: &mut Symbols, address: u64, name: &str) -> Runs {
    let mut names_at =
        |address| Some(symbols.find(address)).filter(|names| *names[0].name == *name);
    let address = address & !(INSTRUCTION_ALIGN - 1);
    let steps = (1..MAX_FUNCTION_BYTES / INSTRUCTION_ALIGN).map(|step| step * INSTRUCTION_ALIGN);
    let before = steps.map_while(|step| address.checked_sub(step));
    let start = before.take_while(|earlier| names_at(*earlier).is_some()).last().unwrap_or(address);
    let (mut runs, mut end) = (Vec::<(u64, Names)>::new(), start);
    while let Some(names) = names_at(end).filter(|_| end < address + MAX_FUNCTION_BYTES) {
        if runs.last().is_none_or(|(_, before)| **before != *names) {
            runs.push((end, names.into()));
        }
        end += INSTRUCTION_ALIGN;
    }
    (start..end.max(address + INSTRUCTION_ALIGN), runs)
}
