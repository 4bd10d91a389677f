//! Queues out of a handler: [`spsc`] for one producer, [`record`] for any number of writers.
//! With a [`wakeup`], the consumer of either can sleep. A [`flight`] recorder has no consumer,
//! and keeps the newest records.

pub mod flight;
pub mod record;
pub mod spsc;
pub mod wakeup;

mod lanes;
