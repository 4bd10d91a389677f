//! Registers: what is used, and what is written late.

use sigring_core::waitcnt::{
    DecodeError, Instruction, Operands, Registers,
    Target::{self, *},
    VgprBanks,
};

fn names(registers: impl IntoIterator<Item = Registers>) -> String {
    Vec::from_iter(registers.into_iter().map(|run| run.to_string())).join(" ")
}

#[test]
fn each_instruction_has_its_late_write_and_its_uses() {
    for (target, line, expected) in [
        (Gfx9, "v_fma_f32 v1, -|v[7]|, sext(s3), neg(acc2) ; v9", " < v1 v7 s3 a2"),
        (Gfx9, "v_mfma_f32_4x4x1f32 a[0:3], v0, v [1+1], a[ 4 : 2*3+1 ]", " < a[0:3] v0 v2 a[4:7]"),
        (Gfx9, "s_mov_b64 flat_scratch, ttmp[4:5]", " < flat_scratch ttmp[4:5]"),
        (Gfx9, "s_add_u32 s4, s4, v1x@rel32@lo+4", " < s4 s4"),
        (Gfx9, "s_cbranch_vccnz .Lv1", " < vcc"),
        (Gfx11, "v_div_fmas_f32 v0, v1, v2, v3", " < vcc_lo v0 v1 v2 v3"),
        (
            Gfx11,
            "v_dual_mov_b32 v0, v1 :: v_dual_cndmask_b32 v3, v4, v6",
            " < vcc_lo v0 v1 v3 v4 v6",
        ),
        (Gfx11, "v_add_f16 v0.l, v1.h, null", " < v0 v1"),
        (Gfx1250, "v_mov_b64 v[0:1] /*v[256:257]*/, v[2:3] /*v2*/", " < v[256:257] v[2:3] v2"),
        (Gfx9, "global_load_dwordx2 v[2:3], v[2:3], off offset:8", "v[2:3] < v[2:3]"),
        (Gfx9, "S_LOAD_DWORDX2 vcc, s[0:1], 0x0", "vcc < s[0:1]"),
        (Gfx9, "s_memtime s[2:3]", "s[2:3] < "),
        (Gfx9, "s_atomic_add s5, s[0:1], 0 glc", "s5 < s5 s[0:1]"),
        (Gfx9, "global_store_dword v0, v1, s[0:1]", " < v0 v1 s[0:1]"),
        (Gfx9, "global_atomic_add v0, v1, s[0:1] sc1", " < v0 v1 s[0:1]"),
        (Gfx9, "global_atomic_add v2, v0, v1, s[0:1] sc0", "v2 < v0 v1 s[0:1]"),
        (
            Gfx12,
            "buffer_atomic_add_u32 v2, off, s[0:3], null th:TH_ATOMIC_RETURN",
            "v2 < v2 s[0:3]",
        ),
        (Gfx9, "buffer_load_dword v0, s[0:3], 0 offen lds", " < m0 v0 s[0:3]"),
        (Gfx9, "buffer_load_dword v9, v0, s[0:3], 0 offen lds", " < m0 v0 s[0:3]"),
        (Gfx9, "global_load_lds_dword v[0:1], off", " < m0 v[0:1]"),
        (Gfx1250, "global_load_async_to_lds_b32 v1, v[2:3], off", " < v1 v[2:3]"),
        (Gfx9, "ds_add_rtn_u32 v2, v0, v1", "v2 < v0 v1"),
        (Gfx9, "ds_add_u32 v0, v1", " < v0 v1"),
        (Gfx9, "ds_bpermute_b32 v2, v0, v1", "v2 < v0 v1"),
        (
            Gfx10,
            "image_sample v[0:3], [v4, v6], s[0:7], s[8:11] dmask:0xf a16",
            "v[0:3] < v4 v6 s[0:7] s[8:11]",
        ),
        (Gfx11, "lds_param_load v1, attr0.x", "v1 < "),
        (Gfx11, "s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)", "s0 < "),
        (Gfx12, "s_barrier_signal_isfirst -1", "scc < "),
        (Gfx1250, "s_barrier_leave", "scc < "),
        (Gfx12, "s_cmp_eq_u32 s0, 0", " < scc s0"),
    ] {
        let operands = Operands::decode(line, target).unwrap();
        let late = names(operands.late_write().map(|write| write.registers()));
        assert_eq!(
            format!("{late} < {}", names(operands.uses().map(Result::unwrap))),
            expected,
            "{line}"
        );
    }
}

#[test]
fn each_operand_is_in_the_bank_of_its_field() {
    // The sources are in banks 1, 2 and 0, and the result in bank 3.
    let banks = VgprBanks::new(0b11_00_10_01);
    for (line, expected) in [
        ("v_fma_f32 v0 /*v256*/, -v1, v2 /*v258*/, v3", "v768 v257 v514 v3"),
        ("v_add_co_u32 v0, s2, v1, v2", "v768 s2 v257 v514"),
        ("v_cmp_eq_u32 vcc_lo, v1, v2", "vcc_lo v257 v514"),
        ("v_cmpx_eq_u32 v1, v2", "v257 v514"),
        ("v_dual_mov_b32 v0, v1 :: v_dual_add_f32 v3, s4, v6", "v768 v257 v771 s4 v518"),
        ("ds_load_b64 v[0:1], v2", "v[768:769] v258"),
        ("ds_store_b32 v0, v1", "v256 v513"),
        ("global_store_addtid_b32 v1, s[0:1]", "v513 s[0:1]"),
        ("buffer_store_b32 v0, v1, s[0:3], null offen", "v768 v257 s[0:3]"),
        ("v_wmma_ld_scale_paired_b32 v1, v2", "v1 v2"),
    ] {
        let operands = Operands::decode_with_banks(line, Gfx1250, banks).unwrap();
        let late = operands.late_write().map(|write| write.registers());
        assert_eq!(names(late.into_iter().chain(operands.uses().flatten())), expected, "{line}");
    }
}

#[test]
fn only_what_is_written_is_overwritten() {
    for (line, expected) in [
        ("v_dual_mov_b32 v0, v1 :: v_dual_add_f32 v3, v4, v6", "v0 v3"),
        ("s_and_saveexec_b32 s0, vcc_lo", "s0 exec"),
        ("v_cmpx_eq_u32 v0, v1", "exec"),
        ("v_cmp_eq_u32 s0, v0, v1", "s0"),
        ("v_cmp_eq_u32 v0, v1", ""),
        ("v_cmp_eq_u32 s0, v1", ""),
        ("s_cmp_eq_u32 s0, s1", ""),
        ("ds_store_b32 v0, v1", ""),
        ("ds_load_b32 v0, v1", "v0"),
    ] {
        assert_eq!(
            names(Operands::decode(line, Gfx1250).unwrap().overwrites()),
            expected,
            "{line}"
        );
    }
}

#[test]
fn a_register_that_cannot_be_made_out_is_an_error() {
    for register in ["v[base+1]", "v[3:2]", "v[0:32]", "s128", "v99999999999999999999", "v[1"] {
        let (load, add) = (format!("ds_read_b32 {register}"), format!("v_mov_b32 v0, {register}"));
        let expected = DecodeError::Register(register);
        assert_eq!(Operands::decode(&load, Gfx9).unwrap_err(), expected);
        assert_eq!(Operands::decode(&add, Gfx9).unwrap().uses().last(), Some(Err(expected)));
    }
}

#[test]
fn results_of_one_kind_arrive_in_order_before_gfx12() {
    let arrives_after = |target: Target, earlier, later| {
        let write = |line| Operands::decode(line, target).unwrap().late_write().unwrap();
        let instruction = Instruction::decode(earlier, target).unwrap();
        instruction.lanes().all(|lane| write(later).arrives_after(write(earlier), lane))
    };
    let [load, flat, sample, lds, scalar] = [
        "global_load_b32 v0",
        "flat_load_b32 v0",
        "image_sample v0",
        "ds_load_b32 v0",
        "s_load_b32 s0",
    ];
    for (earlier, later) in [(load, load), (sample, sample), (lds, lds)] {
        assert!(arrives_after(Gfx11, earlier, later), "{earlier}");
    }
    for (earlier, later) in
        [(load, sample), (load, flat), (flat, load), (lds, load), (scalar, scalar)]
    {
        assert!(!arrives_after(Gfx11, earlier, later), "{earlier}, {later}");
    }
    assert!(!arrives_after(Gfx12, load, load) && arrives_after(Gfx12, lds, lds));
}
