//! What a sample's stack is made of.

use sigring_profile::{
    Clock, Coverage, Profile, ValueType,
    builder::{Builder, Name},
    counted,
};

use super::{Error, NO_SAMPLES};
use crate::{counters::names::without_descriptor, viewer};

const UNKNOWN_KERNEL: &str = "[unknown kernel]";
const UNKNOWN_INSTRUCTION: &str = "[unknown instruction]";
const REASON_PREFIX: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
/// Between the lines of a comment that has one for each inlined function.
const INLINE_SEPARATOR: &str = " -> ";

/// What a wave was doing. Only stochastic sampling tells.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum State {
    Unknown,
    Issued,
    Stalled(String),
}

impl State {
    /// `reason` is rocprofiler-sdk's name or number for it.
    pub fn stalled(reason: &str) -> Self {
        let name = reason.strip_prefix(REASON_PREFIX).unwrap_or(reason);
        Self::Stalled(match name.parse() {
            Ok(number) => viewer::stall_reason(number),
            Err(_) if name.is_empty() => "unknown".into(),
            Err(_) => name.into(),
        })
    }
}

/// Where some samples fell. Text is empty where it is not known.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub kernel: &'a str,
    /// A code object's name, and an offset in it.
    pub address: Option<(&'a str, u64)>,
    pub instruction: &'a str,
    /// `file:line`.
    pub comment: &'a str,
}

pub(super) struct Stacks {
    builder: Builder,
    pub samples: u64,
    without_kernel: u64,
}

impl Stacks {
    pub fn new() -> Self {
        let builder = Builder::with_values([ValueType::samples()]);
        Self { builder, samples: 0, without_kernel: 0 }
    }

    pub fn add(&mut self, site: Site<'_>, state: &State, count: u64) {
        if count == 0 {
            return;
        }
        self.samples = self.samples.saturating_add(count);
        let mut kernel = without_descriptor(site.kernel);
        if kernel.is_empty() {
            self.without_kernel = self.without_kernel.saturating_add(count);
            kernel = UNKNOWN_KERNEL;
        }
        let words: Vec<_> = site.instruction.split_whitespace().collect();
        let instruction =
            if words.is_empty() { UNKNOWN_INSTRUCTION.into() } else { words.join(" ") };
        let line = source_line(site.comment);
        let (frame, label) = match state {
            State::Unknown => (None, None),
            State::Issued => (Some("[issued]".into()), Some("issued")),
            State::Stalled(reason) => (Some(format!("[stall: {reason}]")), Some(reason.as_str())),
        };

        // Names hold no address or folder, so that the stacks of two builds compare.
        let builder = &mut self.builder;
        let module = site.address.map(|(object, _)| builder.module(object, ""));
        let address = site.address.map_or(0, |(_, offset)| offset);
        let source = line.map(|(file, number)| {
            format!("{}:{number}", file.rsplit(['/', '\\']).next().unwrap_or(file))
        });
        let locations = [
            Some(builder.location(module, 0, [Name { function: kernel, line: None }])),
            source.as_ref().map(|name| builder.location(None, 0, [Name { function: name, line }])),
            Some(builder.location(module, address, [Name { function: &instruction, line }])),
            frame.map(|name| builder.location(None, 0, [Name { function: &name, line }])),
        ];
        let call = builder.stack(locations.into_iter().flatten());

        let instruction = match site.address {
            Some((_, offset)) => format!("{offset:#x} {instruction}"),
            None => instruction,
        };
        let labels = [
            ("kernel", Some(kernel)),
            ("line", source.as_deref()),
            ("instruction", Some(&instruction)),
            ("state", label),
        ];
        let thread = builder.thread("", 0, 0, "");
        let thread =
            builder.labelled(thread, labels.into_iter().filter_map(|it| Some((it.0, it.1?))));
        builder.add_values(thread, call, &[count]);
    }

    pub fn finish(self) -> Result<Profile, Error> {
        if self.samples == 0 {
            return Err(Error::Format(NO_SAMPLES.into()));
        }
        let mut coverage = Coverage::new(Clock::Unknown, 0);
        coverage.remarks.extend((self.without_kernel > 0).then(|| {
            format!(
                "no kernel name for {} of {}; run rocprofv3 with --kernel-trace too, \
                 and keep its files together",
                self.without_kernel,
                counted(self.samples, "PC sample")
            )
        }));
        Ok(self.builder.finish(coverage))
    }
}

/// The first `file:line` of a comment, which may be a remark instead.
fn source_line(comment: &str) -> Option<(&str, u32)> {
    let (file, line) = comment.split(INLINE_SEPARATOR).next()?.trim().rsplit_once(':')?;
    let is_remark = file.is_empty() || file.starts_with("Unrecognized code object");
    Some((file, line.parse().ok()?)).filter(|_| !is_remark)
}
