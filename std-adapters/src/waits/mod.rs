//! Which memory operation an AMD GPU kernel waits for.
