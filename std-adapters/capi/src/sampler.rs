//! Profiling the calling process.

use std::{
    ffi::c_char,
    sync::{Mutex, PoisonError},
};

use sigring::{
    profile::{Format, Output, OutputError},
    sampler::{Error, Options, Sampler},
};

use crate::{
    argument::path,
    error::{Failure, Refusal, report, sigring_status, sigring_status::*},
    object::{Kind, Object, close, shared, vacant},
};

/// A good rate: a prime, so that it does not keep step with periodic work.
pub const SIGRING_DEFAULT_HZ: u32 = 997;
const _: () = assert!(SIGRING_DEFAULT_HZ == Options::DEFAULT_HZ);

/// Samples the CPU time of every thread in this process, old and new. One runs at a time. It takes a
/// signal and starts a thread; the manual's page on `Sampler` has its limits.
#[repr(C)]
pub struct sigring_sampler {
    opaque: [u64; 4],
}

impl Object for sigring_sampler {
    type State = Mutex<Sampler>;
    const KIND: Kind = Kind::Sampler;
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::AlreadyRunning => SIGRING_ERROR_BUSY,
            Error::BadRate(_) => SIGRING_ERROR_INVALID,
            Error::Forked => SIGRING_ERROR_CLOSED,
            _ => SIGRING_ERROR_SYSTEM,
        };
        Self::new(status, &error)
    }
}

impl From<OutputError> for Failure {
    fn from(error: OutputError) -> Self {
        let is_system = matches!(error, OutputError::Unwritable { .. });
        Self::new(if is_system { SIGRING_ERROR_SYSTEM } else { SIGRING_ERROR_INVALID }, &error)
    }
}

/// A file that can be written. That is asked first, so that a wrong path costs no profile.
///
/// # Safety
/// `file` follows the header's rules.
unsafe fn writable(file: *const c_char) -> Result<Output, Failure> {
    // SAFETY: the header's rules.
    let output = Output::new(unsafe { path(file) }?)?;
    if output.format() == Format::Timeline {
        let cause = "this sampler records no timeline: end the name in .svg, .pb.gz or .folded";
        return Err(Refusal(SIGRING_ERROR_INVALID, cause).into());
    }
    output.check()?;
    Ok(output)
}

/// Opens `sampler`, which takes `hz` samples for each second of a thread's CPU time, from 1 to 20,000.
/// It is `BUSY` while another runs in this process.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_sampler_start(
    sampler: *mut sigring_sampler,
    hz: u32,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { start(sampler, Options::default().hz(hz)) }
}

/// As `sigring_sampler_start`, and also samples where threads are blocked or wait for a core, without
/// waking them. Its profiles are of wall time.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_sampler_start_wall(
    sampler: *mut sigring_sampler,
    hz: u32,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { start(sampler, Options::default().hz(hz).wall(true)) }
}

/// # Safety
/// `sampler` follows the header's rules.
unsafe fn start(sampler: *mut sigring_sampler, options: Options) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let open = unsafe { vacant(sampler) }?;
        open(Mutex::new(Sampler::start_with(options)?));
        Ok(())
    })
}

/// Saves the profile since the start or the last such call, as `sigring_sampler_stop` does, while the
/// sampling goes on. Each sample is in exactly one file.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_sampler_save_interval(
    sampler: *mut sigring_sampler,
    path: *const c_char,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (sampler, output) = unsafe { (shared(sampler)?, writable(path)?) };
        let profile = sampler.lock().unwrap_or_else(PoisonError::into_inner).take_interval()?;
        Ok(output.save(&profile)?)
    })
}

/// Closes the sampler and saves its profile, with names. The ending of `path` picks the format:
/// `.svg` for a flame graph, `.pb.gz` for pprof or `.folded`. A null path discards the profile.
///
/// If the ending is unknown (`INVALID`) or the file cannot be made (`SYSTEM`), the sampler stays open
/// and goes on, so you can try another path. In a forked child it is `CLOSED`, and writes nothing.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_sampler_stop(
    sampler: *mut sigring_sampler,
    path: *const c_char,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (output, sampler) = unsafe {
            shared(sampler)?;
            ((!path.is_null()).then(|| writable(path)).transpose()?, close(sampler)?)
        };
        let Some(output) = output else { return Ok(()) };
        Ok(output.save(&sampler.into_inner().unwrap_or_else(PoisonError::into_inner).stop()?)?)
    })
}
