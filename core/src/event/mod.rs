//! Sorted GPU counter requests.
