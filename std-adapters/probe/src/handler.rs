//! Taking a sample: the stack is walked straight into the ring.

use core::{
    ffi::c_int,
    slice,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use sigring_core::stack::{RegisterSet, walk_from};

use super::{
    backtrace,
    clock::{ClockSignal, Settings, weights::WeightCarry},
    code::{CodeMap, Lookup, ModuleTables},
    io_uring, labels,
    memory::Copied,
    perf_map::InheritedMap,
    python::{self, OwnProcess, Tracker},
    schedstat::SchedStat,
    shm::{
        Channel,
        python::{PythonThread, Walked},
        record::{Frame, Header, MAX_FRAMES, kind, pid_of},
    },
    signal::{context::Context, stacks::SignalStack},
    stack::{StackMemory, ThreadMemory, Trust, WalkState},
    sys::{self, Errno},
    thread_name::RENAMES,
    threads::{Thread, Threads},
};

/// A record while it is written. The walker's own copy of the addresses is cut off at the end.
#[repr(C)]
struct SampleRecord {
    header: Header,
    frames: [u64; MAX_FRAMES],
    addresses: [u64; MAX_FRAMES],
    _room_for_labels: [u64; labels::MAX_APPENDED],
}

/// What follows it in a recording with Python, and is cut off too.
#[repr(C)]
struct PythonScratch {
    stack_pointers: [u64; MAX_FRAMES],
    frames: [python::Frame; MAX_FRAMES],
}

/// Sees each sample inside the handler.
pub trait SampleObserver {
    fn wants_sample(&self) -> bool {
        true
    }

    /// `frames` are the words of the record.
    fn see(&self, _frames: &[u64], _nanos: u64) {}

    /// After each of the clock's signals, once the ring is let go.
    fn after_sample(&self) {}
}

impl SampleObserver for () {}

/// Everything that sampling a process takes.
pub struct Probe<'a> {
    pub channel: Channel<'a>,
    pub settings: Settings,
    pub threads: Threads,
    pub code: CodeMap,
    carry: WeightCarry,
    /// The [`InheritedMap`] of the next forked child, or zero. That child finds it here.
    map_at_fork: AtomicU64,
    /// See [`PythonThread::last_seen`].
    last_interpreter: AtomicU64,
}

impl<'a> Probe<'a> {
    pub fn new(channel: Channel<'a>, settings: Settings) -> Result<Self, Errno> {
        let (threads, code) = (Threads::new()?, CodeMap::new()?);
        Ok(Self {
            channel,
            settings,
            threads,
            code,
            carry: WeightCarry::default(),
            map_at_fork: AtomicU64::new(0),
            last_interpreter: AtomicU64::new(0),
        })
    }

    /// Tells the collector of a new program, whose id [`Threads::image`] has.
    pub fn start_process(&self, name: [u8; 16]) {
        let pid = sys::process_id();
        let labels = core::ptr::from_ref(labels::LabelTable::current()).addr() as u64;
        self.notify(kind::PROCESS_START, pid, pid, name, [labels]);
    }

    /// Notes how far this process's perf map goes, since it may grow before the child first runs.
    /// Without one, the child gets what this process has inherited.
    pub fn before_fork(&self, pid: u32) {
        InheritedMap::of(pid).inspect(|map| self.map_at_fork.store(map.to_word(), Relaxed));
    }

    /// Gives `tid` a place, with its clock stopped.
    pub fn add_thread(
        &self,
        tid: u32,
        is_libcs: bool,
        stack: &'static SignalStack,
    ) -> Result<&Thread, Errno> {
        let thread = self.threads.insert(tid, stack).ok_or(libc::ENOSPC)?;
        thread.is_libcs.store(is_libcs, Relaxed);
        self.notify(kind::THREAD_START, tid, 0, [0; 16], []);
        Ok(thread)
    }

    /// Starts the clock of the calling thread, which must have `signal` blocked.
    pub fn start_own_clock(&self, thread: &Thread, signal: c_int) {
        /// 2^32 over the golden ratio: its multiples spread evenly, however few are taken.
        const PHASE_STEP: u32 = 0x9e37_79b9;
        let control = self.channel.control;
        if !control.is_stopped() {
            let turn = control.threads.fetch_add(1, Relaxed).wrapping_add(1);
            let phase = Some(turn.wrapping_mul(PHASE_STEP));
            self.count_shortfall(thread.clock.start(thread.tid(), signal, &self.settings, phase));
        }
    }

    /// Stops sampling the calling thread, which must have its signal blocked.
    pub fn end_own_thread(&self) {
        let tid = sys::thread_id();
        if let Some(thread) = self.threads.find(tid) {
            thread.clock.settle(&self.settings, &self.carry);
            thread.name.check(&RENAMES, sys::thread_name);
            // Nobody can read it once the thread has gone.
            match self.channel.control.is_wall().then(SchedStat::own).flatten() {
                Some(last) => {
                    self.threads.remove(tid);
                    self.notify(kind::THREAD_END, tid, 0, sys::thread_name(), last.to_words());
                }
                None => self.remove_thread(tid),
            }
        }
    }

    /// The thread's handler must not run meanwhile.
    pub fn remove_thread(&self, tid: u32) {
        self.threads.remove(tid);
        self.notify(kind::THREAD_END, tid, 0, [0; 16], []);
    }

    fn notify<const N: usize>(
        &self,
        kind: u32,
        tid: u32,
        detail: u32,
        name: [u8; 16],
        words: [u64; N],
    ) {
        #[repr(C)]
        struct Notice<const N: usize>(Header, [u64; N]);

        if self.channel.control.is_stopped() {
            return;
        }
        let image = self.threads.image().load(Relaxed);
        let nanos = self.map_at_fork.load(Relaxed);
        let notice =
            Notice(Header { kind, image, tid, detail, time: sys::now(), nanos, name }, words);
        // SAFETY: a notice is integers with no padding.
        let bytes =
            unsafe { slice::from_raw_parts((&raw const notice).cast(), size_of_val(&notice)) };
        // The ring counts a refusal.
        let _ = self.channel.notices.push(bytes);
        if kind == kind::THREAD_START && self.channel.control.is_wall() {
            self.channel.wake_collector();
        } else {
            self.channel.announce(bytes.len());
        }
    }

    /// Counts a thread that did not get the clock asked for, so that the report can say so.
    pub fn count_shortfall(&self, started: Result<bool, Errno>) {
        let control = self.channel.control;
        match started {
            Ok(true) => 0,
            Ok(false) => control.threads_on_timer.fetch_add(1, Relaxed),
            Err(_) => control.threads_without_clock.fetch_add(1, Relaxed),
        };
    }

    /// The body of the signal handler. It needs only a few hundred bytes of the stack that it is called
    /// on, and does its work on the thread's [`SignalStack`].
    ///
    /// # Safety
    ///
    /// `thread` is the calling one. All other signals are blocked, or one of their handlers could jump
    /// out of this one while it holds a lane.
    #[inline]
    pub unsafe fn on_clock_signal(
        &self,
        thread: &Thread,
        sender: ClockSignal,
        context: Context,
        observer: &impl SampleObserver,
    ) {
        let Some(stack) = thread.signal_stack() else { return };
        if !context.alt_stack().is_enabled() {
            // The return from this handler installs it.
            context.set_alt_stack(stack.bounds());
        }
        // SAFETY: the caller's promise.
        unsafe { stack.run(|| self.take_sample(thread, sender, context, observer)) }
    }

    #[inline]
    fn take_sample(
        &self,
        thread: &Thread,
        sender: ClockSignal,
        context: Context,
        observer: &impl SampleObserver,
    ) {
        let (control, clock) = (self.channel.control, &thread.clock);
        // SAFETY: a context is a handler's third argument.
        let registers = unsafe { &RegisterSet::from_context(context.as_ptr()) };
        thread.signal_stack().inspect(|stack| stack.wait.note_clock_signal(context));
        let is_in_io_uring =
            sender == ClockSignal::Timer && io_uring::interrupted_wait(context, thread.tid());
        if control.is_stopped() {
            clock.stop();
        } else if clock.signal().is_some() {
            let charge = clock.charge(
                sender,
                context.finished_call().is_some(),
                &self.settings,
                &self.carry,
            );
            if !control.is_waiting() {
                if let Some(nanos) = charge.sample.filter(|_| observer.wants_sample()) {
                    self.write_sample(thread, nanos, registers, observer);
                }
                if charge.unattributed != 0 {
                    control.unattributed_system_time.fetch_add(charge.unattributed, Relaxed);
                }
            }
            if is_in_io_uring {
                self.on_io_uring_wait(thread);
            }
            self.keep_clock_going(thread, Some(sender));
        }
        observer.after_sample();
    }

    /// For the calling thread, which must have its signal blocked.
    #[cold]
    pub fn on_io_uring_wait(&self, thread: &Thread) {
        if thread.clock.may_fire_in_kernel(&self.settings) {
            let moved = thread.clock.keep_out_of_kernel(thread.tid(), &self.settings);
            self.count_shortfall(moved.map(|()| true));
        }
    }

    /// Writes the calling thread's stack as a sample that stands for no CPU time. Not in a handler.
    #[inline(never)]
    pub fn note_own_stack(&self, observer: &impl SampleObserver) {
        let Some(thread) = self.threads.find(sys::thread_id()) else { return };
        let Some(stack) = thread.signal_stack() else { return };
        let (before, registers) =
            (sys::change_mask(libc::SIG_SETMASK, !0), &backtrace::own_registers());
        // SAFETY: the stack is this thread's, and signals are blocked.
        unsafe { stack.run(|| self.write_sample(thread, 0, registers, observer)) };
        sys::change_mask(libc::SIG_SETMASK, before);
    }

    /// Call for each signal of the program's own too, with which the clock's may have merged.
    #[inline]
    pub fn keep_clock_going(&self, thread: &Thread, sender: Option<ClockSignal>) {
        if thread.clock.may_have_fired_once(sender) {
            self.count_shortfall(thread.clock.repeat(thread.tid(), &self.settings));
        }
    }

    #[inline]
    fn write_sample(
        &self,
        thread: &Thread,
        nanos: u64,
        registers: &RegisterSet,
        observer: &impl SampleObserver,
    ) {
        let has_python = self.channel.python.is_in_use();
        let size =
            size_of::<SampleRecord>() + if has_python { size_of::<PythonScratch>() } else { 0 };
        // The ring counts a refusal.
        let Ok(mut record) = self.channel.samples.reserve(size) else {
            return self.channel.wake_collector();
        };
        if record.len() != size {
            return;
        }
        // SAFETY: the record is that long, 8-aligned and initialized, and both parts are only integers.
        let (sample, mut scratch) = unsafe {
            let sample = record.as_mut_ptr().cast::<SampleRecord>();
            (&mut *sample, has_python.then(|| &mut *sample.add(1).cast::<PythonScratch>()))
        };
        let image = self.threads.image().load(Relaxed);
        let (tid, is_coarse) = (thread.tid(), self.channel.control.coarse_times.load(Relaxed) != 0);
        let time = if is_coarse { sys::coarse_now() } else { sys::now() };
        let name = thread.name.get(&RENAMES, time, sys::thread_name);
        let (walk_state, kernel, tables) =
            (WalkState::default(), Copied::own(tid), ModuleTables::of(&self.channel));
        let trust =
            if thread.is_libcs.load(Relaxed) { Trust::LibcThread } else { Trust::AnyThread };
        let mut stack = StackMemory::new(registers.registers().sp, trust, kernel, &walk_state);
        let mut words = sample.frames.iter_mut();
        let write =
            |frame: Frame| words.next().into_iter().for_each(|word| *word = frame.to_word());
        let mut code = Lookup::new(&self.code, &tables, &(), (&walk_state, kernel), write);
        let stack_pointers = scratch.as_mut().map_or(&mut [][..], |it| &mut it.stack_pointers);
        let tracker =
            &mut Tracker::new(&mut code, stack_pointers, &self.channel.python.cache, pid_of(image));
        let walk = walk_from(registers, &mut stack, tracker, &mut sample.addresses);
        let ending = code.ending(&walk);
        let needs_collector = code.needs_collector;
        // The time tells generated code from what replaces it.
        let time = if is_coarse && code.has_marks { sys::now() } else { time };
        if code.scan_nanos != 0 {
            thread.clock.weights.discount(code.scan_nanos, &self.settings);
        }
        drop(code);
        observer.see(&sample.frames[..walk.len], nanos);

        let (depth, ending) = scratch.map_or((walk.len, ending), |scratch| {
            let walked = Walked {
                frames: &mut sample.frames,
                addresses: &mut sample.addresses,
                stack_pointers: &scratch.stack_pointers,
                python_frames: &mut scratch.frames,
                len: walk.len,
                ending,
            };
            let id = |is_inside| {
                // SAFETY: the call only reads the thread's descriptor, which the interpreter needs too.
                (is_inside || trust == Trust::LibcThread).then(|| unsafe { libc::pthread_self() })
            };
            let thread = PythonThread { pid: pid_of(image), id, last_seen: &self.last_interpreter };
            self.channel.add_python_frames(
                &mut ThreadMemory(stack, OwnProcess::default()),
                thread,
                walked,
            )
        });

        let detail = ending as u32;
        sample.header = Header { kind: kind::SAMPLE, image, tid, detail, time, nanos, name };
        let len = size_of::<Header>() + depth * size_of::<u64>();
        let len = len + record.get_mut(len..).map_or(0, |rest| labels::append(tid, rest));
        record.truncate(len);
        record.commit();
        if needs_collector { self.channel.wake_collector() } else { self.channel.announce(len) }
    }
}
