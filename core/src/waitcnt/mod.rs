//! AMDGPU wait counters.
