//! Instructions that a Hopper GPU cannot judge, against values worked out from the manual.

use crate::harness::cpu;
use crate::programs::module;

fn check(cases: &[(&str, u32)]) {
    for &(body, expected) in cases {
        let table = cpu(&module("", &format!(".reg .b16 %h; .reg .b8 %b; {body}")), [1, 1], &[0; 4]).unwrap();
        assert_eq!(u32::from_le_bytes(table.try_into().unwrap()), expected, "{body}");
    }
}

#[test]
fn video_instructions_follow_the_manual_where_the_assembler_does_not() {
    check(&[
        ("vadd.u32.u32.u32.sat %out, 0xfffffffe, 5;", u32::MAX),
        ("vabsdiff.u32.s32.u32.sat %out, -1, -1;", u32::MAX),
        ("vadd.s32.s32.s32 %out.h1, 1, 2, 0x11112222;", 0x0003_2222),
        ("vsub.s32.s32.s32.sat %out.b2, -100, 100, 0x11223344;", 0x1180_3344),
        ("vsub.u32.u32.u32.max %out, 1, 2, 7;", 7),
        ("vshl.u32.u32.u32.sat.clamp %out, 0xfffffffe, 40;", u32::MAX),
        ("vshl.s32.s32.u32.sat.wrap %out, -3, 63;", 1 << 31),
        ("vset.s32.u32.lt.max %out, -1, 0, 0x80000000;", 1 << 31),
        ("vmad.u32.u32.u32.po.sat.shr7 %out, 3, 128, 0x80000000;", 0x0100_0003),
    ]);
}

#[test]
fn instructions_of_later_gpus() {
    check(&[
        ("cvt.rn.satfinite.e2m1x2.f32 %b, -100.0, 2.5; cvt.u32.u8 %out, %b;", 0xf4),
        ("mov.b16 %h, 0x17; cvt.u8.u16 %b, %h; cvt.rn.f16x2.e2m1x2 %out, %b;", 0x3800_4600),
        ("cvt.rn.satfinite.e2m3x2.f32 %h, 7.6, -0.125; cvt.u32.u16 %out, %h;", 0x1f21),
        ("cvt.rn.satfinite.relu.e3m2x2.f32 %h, 28.0, -1.0; cvt.u32.u16 %out, %h;", 0x1f00),
        (
            "mov.b64 %d1, 0x400000003f800000; fma.rn.f32x2 %d1, %d1, %d1, %d1; mov.b64 {_, %out}, %d1;",
            6f32.to_bits(),
        ),
        ("mov.b16 %h, 0x4200; fma.rn.f32.f16 %out, %h, %h, 0.5;", 9.5f32.to_bits()),
        ("max.abs.f32 %out, 1.0, -7.0, 3.0;", 7f32.to_bits()),
    ]);
}
