use core::{hint::black_box, ptr::NonNull};

use sigring_core::ring::flight::{
    FlightRecorder, FlightRecorderView, Geometry, Lane, Owner, Record,
};

use crate::keep;

type Recorder = FlightRecorder<2, 64>;

pub fn link() {
    link! {
        | | Recorder::new();
        |recorder: &Recorder, record: &[u8]| recorder.push(record);
        |recorder: &Recorder, buffer: &mut [u8]| recorder.snapshot(buffer, |record| keep(record));
        |recorder: &Recorder| (recorder.view(), recorder.lane(), recorder.dropped());
        |geometry: Geometry| FlightRecorderView::layout(geometry);
        // SAFETY: it is never run.
        |memory: NonNull<[u8]>, geometry: Geometry| unsafe { FlightRecorderView::attach(memory, geometry) };
        |view: FlightRecorderView, owner: &Owner| view.with_owner(owner);
        |view: FlightRecorderView| (view.geometry(), view.max_record_len(), view.dropped(), view.lane());
        |view: FlightRecorderView, record: &[u8]| view.push(record);
        |view: FlightRecorderView, buffer: &mut [u8]| view.snapshot(buffer, |record| keep(record));
        // SAFETY: it is never run.
        |view: FlightRecorderView| unsafe { view.reclaim(|id| black_box(id).get() == 1) };
        |lane: &mut Lane, record: &[u8]| lane.push(record);
        |record: Record| (record.bytes(), record.lane(), record.number());
    }
}
