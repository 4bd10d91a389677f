//! Unique handles, and objects kept under them.
