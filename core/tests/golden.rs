//! The bytes that processes share, as `docs/shared-memory.md` lays them out. They never change.
#![cfg(all(not(loom), target_endian = "little"))]
#![cfg(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "x86",
    target_arch = "arm"
))]

use std::{mem, num::NonZeroU32, ptr::NonNull};

use sigring_core::ring::{
    flight::FlightRecorderView,
    record::{Geometry, Owner, RecordRingView},
    wakeup::Wakeup,
};

const WORD: usize = size_of::<usize>();
const LINE: usize = if cfg!(target_arch = "arm") { 32 } else { 16 * WORD };
const GEOMETRY: Geometry = Geometry { lanes: 2, lane_bytes: 64 };
static OWNER: Owner = Owner::new(NonZeroU32::new(0x0403_0201).unwrap());

#[derive(Debug, PartialEq)]
#[repr(align(128))]
struct Image([u8; 1024]);

impl Image {
    /// Zero, but for these bytes at these offsets.
    fn of(parts: &[(usize, &[u8])]) -> Self {
        let mut image = Self([0; 1024]);
        for (offset, bytes) in parts {
            image.0[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        image
    }

    fn memory(&mut self) -> NonNull<[u8]> {
        NonNull::from(&mut self.0[..])
    }
}

/// What `a_ring_writes_the_released_bytes` leaves, less the stamp, which release 0.1.0 did not have.
fn ring_image() -> Image {
    Image::of(&[
        (0, b"\x01"),
        (2 * WORD, b"\x01"),
        (LINE, b"\x01\x02\x03\x04\x60\0\0\0\x30"),
        (2 * LINE, b"\x30"),
        (3 * LINE, b"\0\0\0\0\x10"),
        (5 * LINE, b"\x11\0\0\0\0\0\0\0round the corner!"),
        (5 * LINE + 32, b"\x03\0\0\0\0\0\0\0two"),
        (5 * LINE + 48, b"\xff\xff\xff\xff"),
        (5 * LINE + 64, b"\x05\0\0\0\0\0\0\0other"),
    ])
}

#[test]
fn a_ring_writes_the_released_bytes() {
    let layout = RecordRingView::layout(GEOMETRY).unwrap();
    assert_eq!((layout.size(), layout.align()), (5 * LINE + 128, LINE));
    let mut image = Image::of(&[]);
    // SAFETY: zeroed memory that outlives the view's last use.
    let ring = unsafe { RecordRingView::attach(image.memory(), GEOMETRY) }.unwrap();
    let (mut consumer, mut lane) =
        (ring.consumer().unwrap(), ring.with_owner(&OWNER).lane().unwrap());
    lane.push(b"seventeen letters").unwrap();
    lane.push(b"two").unwrap();
    consumer.drain(|_| ());
    lane.push(b"round the corner!").unwrap();
    ring.push(b"other").unwrap();
    ring.push(&[0; 25]).unwrap_err();
    mem::forget((consumer, lane));
    let mut expected = ring_image();
    expected.0[LINE + 12..][..4].copy_from_slice(b"\x02\0\xcc\xb4");
    assert_eq!(image, expected);
}

#[test]
fn a_ring_reads_the_released_bytes() {
    let (mut image, mut records) = (ring_image(), Vec::new());
    // SAFETY: the memory outlives the view, and nothing else that was attached to it still runs.
    let (ring, mut consumer) = unsafe {
        // Nothing tells that this is wrong, and it must not lock the right one out.
        RecordRingView::attach(image.memory(), Geometry { lanes: 1, ..GEOMETRY }).unwrap();
        let ring = RecordRingView::attach(image.memory(), GEOMETRY).unwrap();
        let mut consumer = ring.take_over_consumer(|id| id == NonZeroU32::MAX).unwrap();
        assert_eq!(consumer.reclaim(|id| id.get() == 0x0403_0201), 1);
        (ring, consumer)
    };
    consumer.drain(|record| records.push(record.bytes().to_vec()));
    assert_eq!(records, [&b"round the corner!"[..], b"other"]);
    assert_eq!((ring.dropped(), consumer.damaged()), (1, 0));
}

#[test]
fn a_flight_recorder_writes_its_documented_bytes() {
    let layout = FlightRecorderView::layout(GEOMETRY).unwrap();
    assert_eq!((layout.size(), layout.align()), (3 * LINE + 128, LINE));
    let mut image = Image::of(&[]);
    // SAFETY: zeroed memory that outlives the view's last use.
    let recorder = unsafe { FlightRecorderView::attach(image.memory(), GEOMETRY) }.unwrap();
    let mut lane = recorder.with_owner(&OWNER).lane().unwrap();
    for record in [&b"seventeen letters"[..], b"two", b"round the corner!"] {
        lane.push(record).unwrap();
    }
    recorder.push(b"other").unwrap();
    recorder.push(&[0; 25]).unwrap_err();
    mem::forget(lane);
    let expected = Image::of(&[
        (0, b"sgF1\x02\0\0\0\x40"),
        (8 + WORD, b"\x01"),
        (LINE, b"\x01\x02\x03\x04\x0a\0\0\0\x0a\0\0\0\x01\0\0\0\x03"),
        (2 * LINE, b"\0\0\0\0\x02\0\0\0\x02\0\0\0\x01\0\0\0\x01"),
        (3 * LINE, b"!\0\0\0\0\0\0\0\x11\0\0\0\x03\0\0\0s\0\0\0\0\0\0\0\x11\0\0\0\x01"),
        (3 * LINE + 32, b"two\0\0\0\0\0\x03\0\0\0\x02\0\0\0round the corner"),
        (3 * LINE + 64, b"other\0\0\0\x05\0\0\0\x01"),
    ]);
    assert_eq!(image, expected);
}

#[test]
fn a_wakeup_is_its_word_and_then_the_amount_that_is_missing() {
    let wakeup = Wakeup::new();
    // SAFETY: it is two `u32`s, and no other thread has it.
    let words = || unsafe { NonNull::from(&wakeup).cast::<[u32; 2]>().read() };
    let sleep = wakeup.prepare_sleep(100, || 30).unwrap();
    assert_eq!(words(), [0b101, 70]);
    let wake = wakeup.notify(75).unwrap();
    assert_eq!(words(), [0b111, (-5_i32).cast_unsigned()]);
    wake.sent();
    assert_eq!((words()[0], sleep.is_over()), (0b110, true));
}
