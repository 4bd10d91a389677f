//! The registry, and pins on its values.

use core::{ffi::c_void, mem, ptr::NonNull};

use sigring_core::handle::{Handle, InsertError, PinError, Pinned, RegistryView};

use crate::{
    argument::{optional, output},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, query, release, shared, vacant},
    status::{require, sigring_status, sigring_status::*, status},
};

/// Pointers kept under handles. A handle is never 0, and a stale one never finds a newer value.
#[repr(C)]
pub struct sigring_registry {
    opaque: [u64; 8],
}

impl Object for sigring_registry {
    type State = Registry;
    const KIND: Kind = Kind::Registry;
}

/// Keeps one value of a registry from being destroyed. One thread at a time.
#[repr(C)]
pub struct sigring_pin {
    opaque: [u64; 8],
}

impl Object for sigring_pin {
    type State = Pinned<'static, Value>;
    const KIND: Kind = Kind::Pin;
}

/// Ends a value's life, as `free` does.
pub type sigring_destroy_fn = Option<unsafe extern "C" fn(value: *mut c_void)>;

pub(crate) struct Value {
    pointer: *mut c_void,
    destroy: sigring_destroy_fn,
}

impl Drop for Value {
    fn drop(&mut self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: the caller gave this function for this pointer, and it runs once.
            unsafe { destroy(self.pointer) }
        }
    }
}

/// Owns the values, but not the memory that holds them.
pub(crate) struct Registry(NonNull<RegistryView<Value>>);

impl Registry {
    #[inline]
    fn view(&self) -> &RegistryView<Value> {
        // SAFETY: `init` made it, in memory that outlives the object.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // SAFETY: the object is closed, and by the header's rules its pins are released.
        unsafe { self.0.drop_in_place() }
    }
}

/// The memory for a registry of 1 to 2^31 values.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_layout(
    capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(RegistryView::<Value>::layout(capacity), layout) }
}

/// Opens `registry` as an empty registry in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_init(
    registry: *mut sigring_registry,
    memory: *mut c_void,
    size: usize,
    capacity: usize,
) -> sigring_status {
    let set_up = |memory| Ok(Registry(RegistryView::init(memory, capacity)?.into()));
    // SAFETY: the header's rules.
    unsafe { init(registry, memory, size, set_up) }
}

/// Keeps `value` under a new handle. The library never reads through it, so it may be null. The
/// optional `destroy` gets it once it is collected. After `FULL` it is still yours.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_insert(
    registry: *mut sigring_registry,
    value: *mut c_void,
    destroy: sigring_destroy_fn,
    handle: *mut u64,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (registry, handle) = unsafe { (shared(registry)?, output(handle)?) };
        let inserted = registry.view().insert(Value { pointer: value, destroy });
        let refuse = |InsertError(value)| {
            mem::forget::<Value>(value);
            SIGRING_ERROR_FULL
        };
        handle.set(inserted.map_err(refuse)?.get());
        Ok(())
    })
}

/// Opens `pin` and gives the value under `handle`, or `NOT_FOUND`. Contention never makes it fail;
/// over 2^27 pins on one value may make it `BUSY`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_pin(
    registry: *mut sigring_registry,
    handle: u64,
    pin: *mut sigring_pin,
    value: *mut *mut c_void,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (registry, pin, value) = unsafe { (shared(registry)?, vacant(pin)?, output(value)?) };
        let handle = Handle::new(handle).ok_or(SIGRING_ERROR_NOT_FOUND)?;
        let pinned = registry.view().pin(handle).map_err(|error| match error {
            PinError::NotFound => SIGRING_ERROR_NOT_FOUND,
            _ => SIGRING_ERROR_BUSY,
        })?;
        value.set(pinned.pointer);
        pin.open(pinned);
        Ok(())
    })
}

/// Closes the pin. This never destroys the value.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_pin_release(pin: *mut sigring_pin) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(pin) }
}

/// Hides a value from later pins, or gives `NOT_FOUND`. It keeps its place until it is collected.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_remove(
    registry: *mut sigring_registry,
    handle: u64,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let registry = unsafe { shared(registry) }?.view();
        require(
            Handle::new(handle).is_some_and(|handle| registry.remove(handle)),
            SIGRING_ERROR_NOT_FOUND,
        )
    })
}

/// Destroys the removed values that have no pins, and counts them in the optional `count`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_collect(
    registry: *mut sigring_registry,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (registry, count) = unsafe { (shared(registry)?, optional(count)?) };
        count.set(registry.view().collect());
        Ok(())
    })
}

/// How many values can be found. It visits each place.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_len(
    registry: *const sigring_registry,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(registry, len, |registry| registry.view().len()) }
}

/// How many inserts were refused as `FULL`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_dropped(
    registry: *const sigring_registry,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(registry, dropped, |registry| registry.view().dropped()) }
}

/// Closes the registry and destroys every value still in it. It must have no pins and no other
/// user.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_registry_release(
    registry: *mut sigring_registry,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(registry) }
}
