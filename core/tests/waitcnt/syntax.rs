//! The operand forms of the waits, and what is refused.

use proptest::prelude::*;
use sigring_core::waitcnt::{
    Counter::{self, *},
    DecodeError::{self, *},
    Instruction,
    Target::{self, *},
};

#[track_caller]
fn reads(target: Target, text: &str, expected: &[(Counter, u8)]) {
    let wait = Instruction::decode(text, target).unwrap();
    let all = [Vm, Vs, Lgkm, Exp, Load, Store, Sample, Bvh, Ds, Km, Async, Tensor, X];
    let counts: Vec<_> = all.into_iter().filter_map(|c| Some((c, wait.count(c)?))).collect();
    assert!(wait.is_wait(), "{text}");
    assert_eq!(counts, expected, "{text}");
}

#[track_caller]
fn refuses(target: Target, text: &str, expected: DecodeError) {
    assert_eq!(Instruction::decode(text, target), Err(expected));
    assert!(expected.to_string().contains(expected.text()));
}

#[test]
fn named_counts_come_in_any_order_with_any_separator() {
    for separator in [" ", " & ", "&", ", ", "", "\t"] {
        let text = ["s_waitcnt lgkmcnt(2)", "vmcnt(1)", "expcnt(0)"].join(separator);
        reads(Gfx9, &text, &[(Vm, 1), (Lgkm, 2), (Exp, 0)]);
    }
    reads(Gfx11, "s_waitcnt vmcnt(0) vmcnt(3)", &[(Vm, 3)]);
    reads(Gfx11, "s_waitcnt vmcnt(0) vmcnt(63)", &[]);
    reads(Gfx9, "\tS_WAITCNT vmcnt( 0) ; lgkmcnt(0)\r", &[(Vm, 0)]);
    reads(Gfx9, "s_waitcnt lgkmcnt(0x0)// 0010: BF8CC07F", &[(Lgkm, 0)]);
    reads(Gfx9, "s_waitcnt lgkmcnt 0x2", &[(Lgkm, 2)]);
    reads(Gfx9, "s_waitcnt vmcnt_sat(99) lgkmcnt_sat(3)", &[(Lgkm, 3)]);
}

#[test]
fn the_largest_count_is_no_wait() {
    reads(Gfx9, "s_waitcnt vmcnt(63) expcnt(7) lgkmcnt(15)", &[]);
    reads(Gfx10, "s_waitcnt lgkmcnt(15)", &[(Lgkm, 15)]);
    reads(Gfx11, "s_waitcnt -1", &[]);
    reads(Gfx12, "s_wait_kmcnt 0x1f", &[]);
    reads(Gfx12, "s_wait_loadcnt_dscnt 0x3f00", &[(Ds, 0)]);
}

#[test]
fn immediates_are_unpacked_by_generation() {
    reads(Gfx9, "s_waitcnt 0x0f71", &[(Vm, 1)]);
    reads(Gfx9, "s_waitcnt 0x7f71", &[(Vm, 17)]);
    reads(Gfx10, "s_waitcnt 0x0f71", &[(Vm, 1), (Lgkm, 15)]);
    reads(Gfx11, "s_waitcnt 0x0f71", &[(Vm, 3), (Lgkm, 55), (Exp, 1)]);
    reads(Gfx12, "s_wait_loadcnt_dscnt 0x1", &[(Load, 0), (Ds, 1)]);
    reads(Gfx1250, "s_wait_storecnt_dscnt 0x0102", &[(Store, 1), (Ds, 2)]);
}

#[test]
fn single_counters() {
    reads(Gfx10, "s_waitcnt_expcnt null, 0x3", &[(Exp, 3)]);
    reads(Gfx11, "s_waitcnt_lgkmcnt 0x2", &[(Lgkm, 2)]);
    reads(Gfx12, "s_wait_bvhcnt 0x3", &[(Bvh, 3)]);
    reads(Gfx10, "s_waitcnt_vscnt s4, 0x0", &[]);
    assert!(Instruction::decode("s_waitcnt_vscnt s4, 0", Gfx10).unwrap().has_unknown_count());
    reads(Gfx11, "v_interp_p2_f32 v0, v1, v2, v3 wait_exp:2 clamp", &[(Exp, 2)]);
    reads(Gfx12, "v_interp_p2_f32 v0, v1, v2, v3", &[(Exp, 0)]);
}

#[test]
fn counts_are_expressions() {
    let cases = [
        ("0x11", 17),
        ("0b11", 3),
        ("010", 8),
        (" 1+2*2 ", 5),
        ("(1 + 2) * 2", 6),
        ("9-3-2", 4),
        ("1+3&2", 3),
        ("1<<2+1", 5),
        ("~0&7", 7),
        ("-(-17)/2%5", 3),
        ("48>>2^1|2", 15),
    ];
    for (text, count) in cases {
        reads(Gfx9, &format!("s_waitcnt vmcnt({text})"), &[(Vm, count)]);
        reads(Gfx12, &format!("s_wait_dscnt {text}"), &[(Ds, count)]);
    }
}

#[test]
fn other_stalls_are_not_waits() {
    for (target, text) in [
        (Gfx10, "s_waitcnt_depctr 0xffe3"),
        (Gfx10, "v_interp_p1_f32 v0, v1, attr0.x"),
        (Gfx11, "v_interp_p2_f32 v0, v1, v2, v3 wait_exp:7"),
        (Gfx11, "s_delay_alu instid0(VALU_DEP_1)"),
        (Gfx11, "s_wait_event 0x0"),
        (Gfx12, "s_wait_alu depctr_va_vdst(0)"),
        (Gfx9, "; s_waitcnt 0"),
        (Gfx9, ""),
    ] {
        assert_eq!(Instruction::decode(text, target), Ok(Instruction::default()), "{text}");
    }
    assert!(!Instruction::decode("ds_param_load v1 wait_va_vdst:0", Gfx12).unwrap().is_wait());
}

#[test]
fn a_bad_count_is_named() {
    for count in ["vmcnt()", "vmcnt(1", "vmcnt(08)", "vmcnt(0x)", "vmcnt(1.5)", "vmcnt(0) &"] {
        refuses(Gfx9, &format!("s_waitcnt {count}"), Malformed(count));
    }
    for count in ["vmcnt(64)", "lgkmcnt(16)", "vmcnt(-1)", "vmcnt(18446744073709551616)"] {
        refuses(Gfx9, &format!("s_waitcnt expcnt(0) {count}"), OutOfRange(count));
    }
    let deep = format!("vmcnt{}0{}", "(".repeat(20), ")".repeat(20));
    for count in ["vmcnt(N)", "vmcnt(1/0)", "vmcnt(1<2)", "DEPTH", &deep] {
        refuses(Gfx9, &format!("s_waitcnt {count}"), Unevaluated(count));
    }
    for text in ["s_waitcnt_vscnt null,", "s_waitcnt_vscnt s0, 0", "s_waitcnt 0 0"] {
        refuses(Gfx11, text, Malformed(text));
    }
    for text in ["s_wait_kmcnt 32", "s_wait_loadcnt_dscnt 0x40", "s_waitcnt 0x10000"] {
        refuses(Gfx12, text, OutOfRange(text));
    }
    refuses(Gfx11, "v_interp_p2_f32 v0 wait_exp:8", OutOfRange("v0 wait_exp:8"));
}

#[test]
fn what_a_target_lacks_is_named() {
    refuses(Gfx9, "s_waitcnt VMCNT(0)", NotOnTarget("VMCNT"));
    refuses(Gfx10, "s_waitcnt vscnt(0)", NotOnTarget("vscnt"));
    for (target, mnemonic) in [
        (Gfx9, "s_wait_idle"),
        (Gfx9, "s_waitcnt_vscnt"),
        (Gfx11, "s_wait_loadcnt"),
        (Gfx12, "s_wait_xcnt"),
        (Gfx12, "tensor_load_to_lds"),
        (Gfx1250, "s_waitcnt"),
        (Gfx1250, "s_wait_samplecnt"),
        (Gfx1250, "image_sample"),
    ] {
        refuses(target, &format!("{mnemonic} 0"), NotOnTarget(mnemonic));
    }
}

#[test]
fn processors_belong_to_families() {
    for (target, names) in [
        (Some(Gfx9), "gfx900 gfx90a:xnack- GFX942 gfx950 gfx9-4-generic gfx906+sram-ecc"),
        (Some(Gfx10), "gfx1010 gfx1030 gfx10-3-generic"),
        (Some(Gfx11), "gfx1100 gfx1151 gfx11"),
        (Some(Gfx12), "gfx1201 gfx12-generic"),
        (Some(Gfx1250), "gfx1250 gfx1251"),
        (None, "gfx803 gfx1310 gfx9420 gfx sm_90 "),
    ] {
        names.split(' ').for_each(|name| assert_eq!(Target::from_name(name), target, "{name}"));
    }
}

proptest! {
    #![proptest_config(crate::common::seeded(2000))]

    #[test]
    fn any_text_decodes_or_has_its_fault_named(
        mnemonic in prop::sample::select(&[
            "s_waitcnt ", "s_wait_dscnt ", "s_waitcnt_vscnt ", "v_interp_p2 ", "ds_x ", "",
        ][..]),
        pieces in prop::collection::vec(prop::sample::select(&[
            "vmcnt", "_sat", "(", ")", "0x", "1", "63", "9223372036854775807", "-", "*", "<<", "/",
            "&", ",", " ", "é", "null", "wait_exp:", "~", ";",
        ][..]), 0..10),
    ) {
        let text = format!("{mnemonic}{}", pieces.concat());
        for target in [Gfx9, Gfx10, Gfx11, Gfx12, Gfx1250] {
            match Instruction::decode(&text, target) {
                Ok(decoded) => prop_assert!(decoded.count(Vm).is_none_or(|count| count < 63)),
                Err(error) => prop_assert!(!error.text().is_empty() && text.contains(error.text())),
            }
        }
    }
}
