//! Telling the collector which code is mapped, at the moments when it could not find out in time.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{
    attach,
    probe::{
        sys::{self, Fd},
        wire::{NOTE_BYTES, Note},
    },
};

static SAMPLED_SINCE_NOTE: AtomicBool = AtomicBool::new(false);

pub fn mark_sampled() {
    // Most samples leave the cache line shared.
    if !SAMPLED_SINCE_NOTE.load(Relaxed) {
        SAMPLED_SINCE_NOTE.store(true, Relaxed);
    }
}

/// Call before code goes away. Skipping the notes that no sample needs keeps a loop around
/// `dlclose` from flooding the ring.
pub fn send_if_sampled() {
    if SAMPLED_SINCE_NOTE.load(Relaxed) && attach::is_own_process() {
        sys::keeping_errno(send);
    }
}

/// Call after code has gone away.
pub fn end_epoch() {
    if let Some(probe) = attach::probe() {
        probe.channel.control.process(attach::pid()).epoch.fetch_add(1, Relaxed);
    }
}

/// Reads the maps straight into the ring: no lock, no allocation, and little stack.
pub fn send() {
    let Some(probe) = attach::probe() else { return };
    SAMPLED_SINCE_NOTE.store(false, Relaxed);
    let epoch = probe.channel.control.process(attach::pid()).epoch.load(Relaxed);
    let Ok(mut record) = probe.channel.notes.reserve(size_of::<Note>() + NOTE_BYTES) else {
        return;
    };
    let Some((header, text)) = record.split_at_mut_checked(size_of::<Note>()) else { return };
    // SAFETY: `header` is as long as a `Note`, and records are 8-aligned.
    unsafe { header.as_mut_ptr().cast::<Note>().write(Note { image: attach::image(), epoch }) };
    let maps = attach::open(c"/proc/thread-self/maps", libc::O_RDONLY);
    let len = maps.map_or(0, |maps| read_executable_lines(&maps, text));
    record.truncate(size_of::<Note>() + len);
    record.commit();
}

/// Fills `text` with whole lines, for as long as it has room, and returns their length.
fn read_executable_lines(maps: &Fd, text: &mut [u8]) -> usize {
    // `text` holds the lines kept, and after them the start of one more.
    let (mut kept, mut filled) = (0, 0);
    loop {
        let free = &mut text[filled..];
        // SAFETY: `free` is writable for its length.
        let read = unsafe { libc::syscall(libc::SYS_read, maps.0, free.as_mut_ptr(), free.len()) };
        let Ok(read @ 1..) = sys::check(read) else { return kept };
        filled += read;
        let mut next = kept;
        while let Some(len) = text[next..filled].iter().position(|byte| *byte == b'\n') {
            let line = next..next + len + 1;
            next = line.end;
            let permissions = text[line.clone()].split(|byte| *byte == b' ').nth(1);
            if permissions.is_some_and(|permissions| permissions.contains(&b'x')) {
                text.copy_within(line, kept);
                kept += len + 1;
            }
        }
        text.copy_within(next..filled, kept);
        filled -= next - kept;
    }
}
