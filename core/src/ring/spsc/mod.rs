//! Typed items from one producer to one consumer.
