//! Taking a sample: the registers and the top of the stack go into the ring, and nothing else.

use core::{
    ffi::{c_int, c_void},
    mem,
    sync::atomic::Ordering::Relaxed,
};

use super::{
    SIGNAL,
    clock::{Arrears, Beat, Settings},
    registers::{self, RED_ZONE, SP},
    stack,
    sys::{self, Errno},
    threads::{Thread, Threads},
    wire::{Channel, STACK_BYTES, Sample},
};

/// Everything that sampling a process takes.
pub struct Probe<'a> {
    pub channel: Channel<'a>,
    pub settings: Settings,
    pub threads: Threads,
    arrears: Arrears,
}

impl<'a> Probe<'a> {
    pub fn new(channel: Channel<'a>, settings: Settings) -> Result<Self, Errno> {
        Ok(Self { channel, settings, threads: Threads::new()?, arrears: Arrears::default() })
    }

    /// Starts sampling `tid`. See [`super::clock::ThreadClock::start`] for `phase`, and
    /// [`stack::KnownStack::reset`] for `has_stack_guard`.
    pub fn start_thread(
        &self,
        tid: u32,
        phase: Option<u32>,
        has_stack_guard: bool,
    ) -> Result<bool, Errno> {
        let thread = self.threads.insert(tid).ok_or(libc::ENOSPC)?;
        thread.stack.reset(has_stack_guard);
        thread.clock.start(tid, &self.settings, phase)
    }

    /// Stops sampling the calling thread, which must have our signal blocked.
    pub fn end_own_thread(&self) {
        let tid = sys::thread_id();
        if let Some(thread) = self.threads.find(tid) {
            thread.clock.settle(&self.settings, &self.arrears);
        }
        self.threads.remove(tid);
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

    /// The body of the signal handler. All other signals must be blocked, or one of their handlers
    /// could jump out of this one while it holds a lane.
    #[inline]
    pub fn on_beat(&self, beat: Beat, pid: u32, context: &libc::mcontext_t) {
        sys::keeping_errno(|| {
            let tid = sys::thread_id();
            let Some(thread) = self.threads.find(tid) else { return };
            if self.channel.control.is_stopped() {
                return thread.clock.stop();
            }
            if let Some(nanos) = thread.clock.charge(beat, &self.settings, &self.arrears) {
                self.write_sample(thread, (pid, tid), nanos, context);
            }
            self.keep_clock_going(thread, tid, Some(beat));
        });
    }

    /// For a signal of the program's own, with which a beat may have merged.
    pub fn on_other_signal(&self) {
        let tid = sys::thread_id();
        if let Some(thread) = self.threads.find(tid) {
            sys::keeping_errno(|| self.keep_clock_going(thread, tid, None));
        }
    }

    #[inline]
    fn keep_clock_going(&self, thread: &Thread, tid: u32, beat: Option<Beat>) {
        if thread.clock.may_have_fired_once(beat) {
            self.count_shortfall(thread.clock.repeat(tid, &self.settings));
        }
    }

    #[inline]
    fn write_sample(
        &self,
        thread: &Thread,
        (pid, tid): (u32, u32),
        nanos: u64,
        context: &libc::mcontext_t,
    ) {
        let registers = registers::read(context);
        let start = (registers[SP] as usize).saturating_sub(RED_ZONE);
        let own_stack = thread.stack.extent(start, tid);
        let wanted = own_stack.map_or(STACK_BYTES, |len| len.min(STACK_BYTES));

        // The ring counts a refusal.
        let Ok(mut record) = self.channel.samples.reserve(size_of::<Sample>() + wanted) else {
            return;
        };
        let Some((header, stack)) = record.split_at_mut_checked(size_of::<Sample>()) else {
            return;
        };
        let mut thread_name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_NAME, &raw mut thread_name) };
        let epoch = self.channel.control.process(pid).epoch.load(Relaxed);
        let sample =
            Sample { pid, epoch, nanos, stack_start: start as u64, thread_name, registers };
        // SAFETY: `header` is as long as a `Sample`, and records are 8-aligned.
        unsafe { header.as_mut_ptr().cast::<Sample>().write(sample) };

        if own_stack.is_some() {
            // SAFETY: `stack` is `wanted` long, which is within the extent.
            unsafe { stack::copy_own(start, stack) };
        } else {
            let copied = stack::copy_foreign(start, stack, tid);
            record.truncate(size_of::<Sample>() + copied);
        }
        record.commit();
    }
}

/// Calls the handler that the program has for our signal, if it has one.
///
/// # Safety
///
/// `action` came from the program, and the other two from the kernel.
pub unsafe fn call_action(
    action: &libc::sigaction,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    type Plain = unsafe extern "C" fn(c_int);
    type Detailed = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the flag says which signature the handler has.
    unsafe {
        match action.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            handler if action.sa_flags & libc::SA_SIGINFO == 0 => {
                mem::transmute::<usize, Plain>(handler)(SIGNAL)
            }
            handler => mem::transmute::<usize, Detailed>(handler)(SIGNAL, info, context),
        }
    }
}
