//! Inputs on which the analysis in AMD's rocprofiler-sdk is wrong or silent.

use sigring_core::waitcnt::Target::*;

use crate::check;

#[test]
fn load_and_lds_counts_are_unpacked() {
    check(&[Gfx12], "load|load|lds|lds|lds|s_wait_loadcnt_dscnt 0x102", "loadcnt A dscnt C");
}

#[test]
fn store_and_lds_counts_are_unpacked() {
    check(&[Gfx12], "store|store|lds|lds|s_wait_storecnt_dscnt 0x101", "storecnt A dscnt C");
}

#[test]
fn an_atomic_without_return_is_a_store() {
    check(
        &[Gfx11],
        "load|global_atomic_add_u32|load|s_waitcnt vmcnt(1)|s_waitcnt_vscnt null, 0",
        "vmcnt A; vscnt B",
    );
    check(
        &[Gfx12],
        "load|global_atomic_add_u32|load|s_wait_loadcnt 1|s_wait_storecnt 0",
        "loadcnt A; storecnt B",
    );
}

#[test]
fn the_count_follows_null() {
    check(&[Gfx11], "store|store|s_waitcnt_vscnt null, 0x1", "vscnt A");
    check(&[Gfx10], "load|load|s_waitcnt_vmcnt null, 0x1", "vmcnt A");
}

#[test]
fn every_scalar_operation_counts() {
    check(&[Gfx9], "s_buffer_load_dword s0, s[0:3], 0|s_waitcnt lgkmcnt(0)", "lgkmcnt A");
    check(&[Gfx12], "s_buffer_load_b32 s0, s[0:3], 0|s_wait_kmcnt 0x0", "kmcnt A");
    check(&[Gfx9], "s_memtime s[0:1]|s_waitcnt lgkmcnt(0)", "lgkmcnt A");
    check(&[Gfx9], "s_atomic_add s0, s[0:1], 0|s_waitcnt lgkmcnt(0)", "lgkmcnt A");
    check(&[Gfx9], "s_dcache_wb|s_waitcnt lgkmcnt(0)", "lgkmcnt A");
}

#[test]
fn images_count() {
    check(&[Gfx11], "load|image_load|s_waitcnt vmcnt(1)|s_waitcnt vmcnt(0)", "vmcnt A; vmcnt B");
    check(&[Gfx12], "image_sample|s_wait_samplecnt 0x0", "samplecnt A");
}

#[test]
fn a_scalar_load_leaves_lds_in_order() {
    check(&[Gfx9], "lds|lds|scalar|s_waitcnt lgkmcnt(1)", "lgkmcnt A");
}

#[test]
fn flat_is_ordered_after_gfx9() {
    check(&[Gfx11], "flat|flat|s_waitcnt vmcnt(1) lgkmcnt(1)", "vmcnt A lgkmcnt A");
}

#[test]
fn flat_has_two_halves() {
    check(&[Gfx9], "flat|s_waitcnt lgkmcnt(0)|s_waitcnt vmcnt(0)", "lgkmcnt A; vmcnt A");
    check(&[Gfx11], "flat_store_b32 v[0:1], v2|s_waitcnt lgkmcnt(0)", "lgkmcnt A");
}

#[test]
fn a_bare_immediate_is_a_wait() {
    check(&[Gfx9], "load|lds|s_waitcnt 0", "vmcnt A lgkmcnt B");
}

#[test]
fn a_saturating_count_is_read() {
    check(&[Gfx9], "load|load|s_waitcnt vmcnt_sat(1)", "vmcnt A");
}

#[test]
fn exports_count() {
    check(&[Gfx11], "exp mrt0 v0, v0, v0, v0|s_waitcnt expcnt(0)", "expcnt A");
    check(&[Gfx12], "export mrt0 v0, v0, v0, v0|s_wait_expcnt 0x0", "expcnt A");
}

#[test]
fn interpolation_waits() {
    check(
        &[Gfx12],
        "ds_param_load v1, attr0.x|v_interp_p10_f32 v0, v1, v2, v1 wait_exp:0",
        "expcnt A",
    );
}

#[test]
fn wait_idle_waits_for_everything() {
    check(&[Gfx12], "flat|load|s_wait_idle", "loadcnt A B dscnt A");
    check(&[Gfx11], "load|s_wait_idle", "vmcnt A");
}

#[test]
fn the_old_wait_works_on_gfx12() {
    check(&[Gfx12], "load|s_waitcnt vmcnt(0)", "loadcnt A");
}

#[test]
fn the_ray_stack_is_lds() {
    check(&[Gfx12], "ds_bvh_stack_push4_pop1_rtn_b32|s_wait_dscnt 0x0", "dscnt A");
}

#[test]
fn cluster_loads_count() {
    check(&[Gfx1250], "cluster_load_b32|s_wait_loadcnt 0x0", "loadcnt A");
    check(&[Gfx1250], "cluster_load_async_to_lds_b32|s_wait_asynccnt 0x0", "asynccnt A");
}

#[test]
fn translation_is_waited_for_apart_from_data() {
    check(&[Gfx1250], "load|s_wait_xcnt 0x0|s_wait_loadcnt 0x0", "xcnt A; loadcnt A");
}

#[test]
fn tensor_and_async_copies_count() {
    check(
        &[Gfx1250],
        "tensor_load_to_lds|global_load_async_to_lds_b32|s_wait_tensorcnt 0|s_wait_asynccnt 0",
        "tensorcnt A; asynccnt B",
    );
}
