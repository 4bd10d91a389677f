//! Keys and values for a scope's samples.

use std::ffi::c_char;

use sigring::sampler::{LabelScope, Labels};

use crate::{
    argument::{array, name, output},
    error::{Refusal, report, sigring_status},
    object::{Kind, Object, close, shared, vacant},
};

/// Keys and values, such as an endpoint or a trace id, for the samples of a scope. They reach the profile
/// of a `sigring_sampler`, and that of `sigring record`. Any number of threads may enter them at once.
#[repr(C)]
pub struct sigring_labels {
    opaque: [u64; 4],
}

impl Object for sigring_labels {
    type State = Labels;
    const KIND: Kind = Kind::Labels;
}

/// A key and its value. Each is cut after 255 bytes.
#[repr(C)]
pub struct sigring_label {
    /// Such as "endpoint".
    pub key: *const c_char,
    /// Such as "/login".
    pub value: *const c_char,
}

/// Opens `labels` with a copy of `len` pairs.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_labels_init(
    labels: *mut sigring_labels,
    pairs: *const sigring_label,
    len: usize,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (open, pairs) = unsafe { (vacant(labels)?, array(pairs, len)?) };
        // SAFETY: the header's rules.
        let texts = pairs.iter().map(|pair| unsafe { Ok((name(pair.key)?, name(pair.value)?)) });
        open(Labels::new(texts.collect::<Result<Vec<_>, Refusal>>()?));
        Ok(())
    })
}

/// Opens `labels` with those of the scopes that the calling thread is in. A new thread starts with none,
/// so hand it these.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_labels_current(labels: *mut sigring_labels) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { vacant(labels) }.map(|open| open(Labels::current()))?))
}

/// Labels the calling thread's samples until it passes `scope` to `sigring_labels_leave`. Scopes nest, and
/// an inner value hides an outer one of the same key. It copies the labels, with no system call or
/// allocation on a thread that has made or entered any before.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_labels_enter(
    labels: *const sigring_labels,
    scope: *mut usize,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (labels, scope) = unsafe { (shared(labels)?, output(scope)?) };
        scope.write(labels.enter().into_raw());
        Ok(())
    })
}

/// Leaves a scope of the calling thread, and any that are still open inside it.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub extern "C" fn sigring_labels_leave(scope: usize) {
    drop(LabelScope::from_raw(scope));
}

/// Closes `labels`. Scopes that have entered them go on.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_labels_release(labels: *mut sigring_labels) -> sigring_status {
    // SAFETY: the header's rules.
    report(|| Ok(unsafe { close(labels) }.map(drop)?))
}
