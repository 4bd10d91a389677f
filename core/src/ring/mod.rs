//! Queues out of a handler: [`spsc`] for one producer, [`record`] for any number of writers.

pub mod record;
pub mod spsc;
