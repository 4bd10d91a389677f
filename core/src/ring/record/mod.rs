//! Variable-length records from any thread, handler or process.
