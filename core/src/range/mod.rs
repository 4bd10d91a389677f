//! Disjoint address ranges, republished under readers.
