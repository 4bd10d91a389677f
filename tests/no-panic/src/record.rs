use core::{hint::black_box, ptr::NonNull};

use sigring_core::ring::record::{
    Consumer, Geometry, Lane, Owner, Record, RecordRing, RecordRingView, Reservation,
};

use crate::keep;

type Ring = RecordRing<2, 64>;

pub fn link() {
    link! {
        | | Ring::new();
        |ring: &Ring, record: &[u8]| ring.push(record);
        |ring: &Ring, len: usize| ring.reserve(len);
        |ring: &Ring| (ring.view(), ring.lane(), ring.consumer(), ring.dropped());
        |geometry: Geometry| RecordRingView::layout(geometry);
        // SAFETY: it is never run.
        |memory: NonNull<[u8]>, geometry: Geometry| unsafe { RecordRingView::attach(memory, geometry) };
        |ring: RecordRingView, owner: &Owner| ring.with_owner(owner);
        |ring: RecordRingView| (ring.geometry(), ring.max_record_len(), ring.dropped());
        |ring: RecordRingView, record: &[u8]| ring.push(record);
        |ring: RecordRingView, len: usize| ring.reserve(len);
        |ring: RecordRingView| (ring.lane(), ring.consumer());
        // SAFETY: it is never run.
        |ring: RecordRingView| unsafe { ring.take_over_consumer(|id| black_box(id).get() == 1) };
        |lane: &mut Lane, record: &[u8]| lane.push(record);
        |lane: &mut Lane, len: usize| lane.reserve(len);
        |reservation: &mut Reservation, len: usize| reservation.truncate(len);
        |reservation: &mut Reservation| (reservation.len(), reservation.fill(1));
        |reservation: Reservation| reservation.commit();
        |consumer: Consumer, cursors: &mut [u32]| consumer.with_private_cursors(cursors);
        |consumer: &mut Consumer| (consumer.drain(|record| keep(record)), consumer.damaged());
        |consumer: &Consumer| consumer.unread_bytes();
        // SAFETY: it is never run.
        |consumer: &mut Consumer| unsafe { consumer.reclaim(|id| black_box(id).get() == 1) };
        |record: Record, buffer: &mut [u8]| (record.bytes(), record.copy_to(buffer));
    }
}
