//! Queues out of a handler: [`spsc`] for one producer, and for any number of writers [`mpsc`] with
//! typed items and [`record`] with bytes. With a [`wakeup`], the consumer of each can sleep.
//! A [`flight`] recorder has no consumer, and keeps the newest records.

pub mod flight;
pub mod mpsc;
pub mod record;
pub mod spsc;
pub mod wakeup;

mod lanes;
