//! Which lanes each kind of operation joins.

use sigring_core::waitcnt::Target::*;

use crate::check;

#[test]
fn stores_share_the_load_lane_on_gfx9_only() {
    check(&[Gfx9], "load|store|s_waitcnt vmcnt(1)", "vmcnt A");
    check(&[Gfx10, Gfx11], "load|store|s_waitcnt vmcnt(1)|s_waitcnt 0", "-; vmcnt A");
}

#[test]
fn an_atomic_that_returns_is_a_load() {
    check(
        &[Gfx10, Gfx11],
        "buffer_atomic_add v0, off, s[0:3], 0 glc|s_waitcnt vmcnt(0)",
        "vmcnt A",
    );
    check(&[Gfx10, Gfx11], "buffer_atomic_add v0, off, s[0:3], 0 ; glc|s_waitcnt vmcnt(0)", "-");
    check(
        &[Gfx12, Gfx1250],
        "flat_atomic_add_u32 v0 th:TH_ATOMIC_NT_RETURN|s_wait_loadcnt 0",
        "loadcnt A",
    );
    check(
        &[Gfx12, Gfx1250],
        "flat_atomic_add_u32 v0 th:TH_ATOMIC_NT|s_wait_storecnt 0",
        "storecnt A",
    );
    check(&[Gfx12], "ds_add_rtn_u32 v0, v1, v2|s_wait_loadcnt_dscnt 0", "dscnt A");
}

#[test]
fn images_have_their_own_counters_on_gfx12() {
    check(
        &[Gfx12],
        "image_gather4_lz|image_get_lod|image_msaa_load|image_get_resinfo|image_store|image_bvh8_intersect_ray|s_wait_idle",
        "loadcnt D storecnt E samplecnt A B C bvhcnt F",
    );
    check(
        &[Gfx10, Gfx11],
        "image_sample|image_bvh_intersect_ray|load|s_waitcnt vmcnt(1)",
        "vmcnt A B",
    );
}

#[test]
fn unordered_operations_neither_finish_early_nor_help() {
    check(
        &[Gfx9, Gfx10, Gfx11],
        "scalar|scalar|s_waitcnt lgkmcnt(1)|s_waitcnt lgkmcnt(0)",
        "-; lgkmcnt A B",
    );
    check(&[Gfx9, Gfx10, Gfx11], "lds|scalar|s_waitcnt lgkmcnt(1)", "-");
    check(&[Gfx9], "flat|load|flat|s_waitcnt vmcnt(1)|load|s_waitcnt vmcnt(1)", "-; vmcnt B");
}

#[test]
fn gds_and_messages_are_lanes_of_their_own() {
    check(&[Gfx9, Gfx10], "lds|ds_add_u32 v0, v1 gds|s_sendmsg 1|s_waitcnt lgkmcnt(1)", "-");
    check(
        &[Gfx9, Gfx10],
        "ds_gws_init v0|lds|ds_gws_barrier v0|s_waitcnt lgkmcnt(1) expcnt(0)",
        "expcnt A C lgkmcnt A",
    );
    check(
        &[Gfx12],
        "s_sendmsg 1|s_barrier_signal_isfirst -1|s_sendmsg_rtn_b32|s_wait_kmcnt 1",
        "kmcnt A",
    );
}

#[test]
fn lds_dma_is_a_vector_load() {
    check(
        &[Gfx9],
        "buffer_load_dword v0, s[0:3], 0 offen lds|global_load_lds_dword v[0:1], off|s_waitcnt lgkmcnt(0)|s_waitcnt vmcnt(1)",
        "-; vmcnt A",
    );
}

#[test]
fn exports_have_a_lane_per_type() {
    check(&[Gfx10], "exp pos0|exp param0|exp mrt0|exp pos1|s_waitcnt expcnt(1)", "expcnt A");
    check(
        &[Gfx11],
        "lds_param_load|exp mrt0|lds_direct_load|s_waitcnt lgkmcnt(0) expcnt(1)",
        "expcnt A",
    );
}

#[test]
fn cache_operations_count_where_that_is_settled() {
    check(&[Gfx9], "buffer_wbl2 sc1|buffer_inv sc1|s_waitcnt vmcnt(0)", "vmcnt A B");
    check(&[Gfx12], "global_inv|global_wb|global_wbinv|s_wait_idle", "loadcnt A storecnt B C");
    check(
        &[Gfx9, Gfx10],
        "load|buffer_gl0_inv|buffer_wbinvl1_vol|buffer_invl2|s_waitcnt vmcnt(1)",
        "-",
    );
}

#[test]
fn copies_and_prefetches_leave_loadcnt_alone() {
    check(&[Gfx1250], "load|global_prefetch_b8|global_load_async_to_lds_b8|s_wait_loadcnt 1", "-");
    check(
        &[Gfx1250],
        "global_store_async_from_lds_b8|ds_atomic_async_barrier_arrive_b64|s_wait_storecnt_dscnt 0|s_wait_asynccnt 1",
        "-; asynccnt A",
    );
}

#[test]
fn switching_between_vector_and_scalar_drains_xcnt() {
    check(&[Gfx1250], "load|store|s_wait_xcnt 1", "xcnt A");
    check(&[Gfx1250], "load|scalar|scalar|s_wait_xcnt 1|s_wait_xcnt 0", "-; xcnt B C");
    check(&[Gfx1250], "scalar|load|s_wait_xcnt 0", "xcnt B");
    check(&[Gfx1250], "load|s_wait_idle|s_wait_xcnt 0", "loadcnt A; -");
}
