//! Queues out of a handler: [`spsc`] for one producer, [`record`] for any number of writers.
//! With a [`wakeup`], the consumer of either can sleep.

pub mod record;
pub mod spsc;
pub mod wakeup;
