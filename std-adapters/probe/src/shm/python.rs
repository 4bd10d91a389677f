//! The interpreters that the collector has recognised, and putting their frames into a sample.

use core::{
    mem,
    sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{
    Channel,
    record::{Ending, Frame, MAX_FRAMES},
};
use crate::{
    memory::PAGE,
    python::{self, Cache, Gather, Interpreter, NativeStack, Reader, is_trampoline},
};

/// How many different files of CPython one recording can read.
pub const MAX_BUILDS: usize = 64;
const WORDS: usize = size_of::<Interpreter>() / 8;

struct Build {
    module: AtomicU32,
    /// Whether the module's native frames count as the Python frames that call them.
    is_folded: AtomicU32,
    /// An [`Interpreter`], at the file's own addresses.
    words: [AtomicU64; WORDS],
}

#[repr(C)]
pub struct Python {
    /// How many builds are published.
    len: AtomicU32,
    builds: [Build; MAX_BUILDS],
    pub cache: Cache,
}

impl Python {
    /// Whether any process of the recording has been seen to run an interpreter.
    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.builds() != 0
    }

    /// How many have been published.
    #[inline]
    pub fn builds(&self) -> usize {
        self.len.load(Relaxed) as usize
    }

    /// For the collector, which counts `index` up from zero. Says whether there was room.
    pub fn publish(
        &self,
        index: usize,
        module: u32,
        interpreter: Interpreter,
        is_folded: bool,
    ) -> bool {
        let Some(build) = self.builds.get(index) else { return false };
        // SAFETY: an interpreter is integers with no padding.
        let words: [u64; WORDS] = unsafe { mem::transmute(interpreter) };
        build.words.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
        build.module.store(module, Relaxed);
        build.is_folded.store(is_folded.into(), Relaxed);
        // Release: pairs with the Acquire in `published`.
        self.len.store(index as u32 + 1, Release);
        true
    }

    fn published(&self) -> &[Build] {
        // Acquire: pairs with the Release in `publish`.
        self.builds.get(..self.len.load(Acquire) as usize).unwrap_or(&[])
    }

    /// The build that the innermost frame of any is in.
    fn loaded_in(&self, frames: &[u64], addresses: &[u64]) -> Option<Loaded> {
        let (builds, mut last) = (self.published(), None);
        frames.iter().zip(addresses).find_map(|(word, loaded_at)| {
            let Frame::Module { module, address } = Frame::from_word(*word) else { return None };
            (last.replace(module) != Some(module)).then_some(())?;
            let index = builds.iter().position(|build| build.module.load(Relaxed) == module)?;
            // A return address is one more than its frame's.
            Some(Loaded(loaded_at.wrapping_sub(address) & !(PAGE - 1) | (index as u64 + 1)))
        })
    }
}

/// A module's bias, which is whole pages, plus its build's index, plus one.
#[derive(Clone, Copy)]
struct Loaded(u64);

/// A native walk's result, in which all arrays are innermost first.
pub struct Walked<'a> {
    /// The words of [`Frame`]s.
    pub frames: &'a mut [u64; MAX_FRAMES],
    /// As the walker wrote them. They are overwritten.
    pub addresses: &'a mut [u64; MAX_FRAMES],
    /// As a [`python::Tracker`] noted them.
    pub stack_pointers: &'a [u64; MAX_FRAMES],
    /// Room to work in.
    pub python_frames: &'a mut [python::Frame; MAX_FRAMES],
    pub len: usize,
    pub ending: Ending,
}

/// The thread whose stack was walked.
pub struct PythonThread<'a, F> {
    pub pid: u32,
    /// Gives its `pthread_t`. The argument says whether the thread is inside the interpreter.
    pub id: F,
    /// One for each process, at first zero. It finds the interpreter for a stack that is cut before it.
    pub last_seen: &'a AtomicU64,
}

impl Channel<'_> {
    /// Puts the thread's Python frames among those of `walked`, and returns its new length and ending.
    #[inline(never)]
    pub fn add_python_frames(
        &self,
        memory: &mut impl Gather,
        thread: PythonThread<'_, impl FnOnce(bool) -> Option<u64>>,
        walked: Walked<'_>,
    ) -> (usize, Ending) {
        let (len, ending) = (walked.len, walked.ending);
        self.try_add(memory, thread, walked).unwrap_or((len, ending))
    }

    fn try_add(
        &self,
        memory: &mut impl Gather,
        thread: PythonThread<'_, impl FnOnce(bool) -> Option<u64>>,
        walked: Walked<'_>,
    ) -> Option<(usize, Ending)> {
        let Walked { frames, addresses, stack_pointers, python_frames, len, ending } = walked;
        let is_whole = ending.is_whole();
        let seen = self.python.loaded_in(frames.get(..len)?, addresses);
        let last_seen = thread.last_seen.load(Relaxed);
        let Loaded(loaded) = seen.or((!is_whole).then_some(Loaded(last_seen)))?;
        if loaded != last_seen {
            thread.last_seen.store(loaded, Relaxed);
        }
        let build = self.python.published().get(((loaded % PAGE) as usize).checked_sub(1)?)?;
        let words = build.words.each_ref().map(|word| word.load(Relaxed));
        // SAFETY: any bytes are an interpreter.
        let interpreter = unsafe { mem::transmute::<[u64; WORDS], Interpreter>(words) };
        let (interpreter, cache) =
            (&interpreter.moved_by(loaded & !(PAGE - 1)), &self.python.cache);
        let reader = Reader { interpreter, names: self.python_names, cache, process: thread.pid };
        let stack_pointers = &stack_pointers[..len];
        let native = NativeStack { addresses: &addresses[..len], stack_pointers, is_whole };
        let count = reader.read(memory, (thread.id)(seen.is_some())?, &native, python_frames);
        (count > 0).then_some(())?;

        let (own, is_folded) = (build.module.load(Relaxed), build.is_folded.load(Relaxed) != 0);
        let mut python = python_frames[..count].iter().peekable();
        let (mut room, mut merged) = (addresses.iter_mut(), 0);
        let mut push = |word: u64| {
            room.next().into_iter().for_each(|to| *to = word);
            merged += 1;
        };
        let word_of = |it: &python::Frame| {
            Frame::Python { function: it.function(), line: it.line() }.to_word()
        };
        for (index, (word, stack_pointer)) in frames.iter().zip(stack_pointers).enumerate() {
            let is_own =
                matches!(Frame::from_word(*word), Frame::Module { module, .. } if module == own);
            // A step by the frame pointer may have passed from another module over the evaluation loop.
            while let Some(frame) = python.next_if(|it| it.native() < index + usize::from(is_own)) {
                push(word_of(frame));
            }
            // The last frame shows where the thread starts, or why its stack is cut.
            let is_last = index + 1 == len && ending != Ending::TooDeep;
            if is_last || !(is_own && is_folded || is_trampoline(*stack_pointer)) {
                push(*word);
            }
        }
        python.map(word_of).for_each(&mut push);
        let len = merged.min(MAX_FRAMES);
        frames[..len].copy_from_slice(&addresses[..len]);
        Some((len, if merged > len || count == MAX_FRAMES { Ending::TooDeep } else { ending }))
    }
}
