//! Small programs for what one instruction cannot show: calls, variables, barriers and waits.

use crate::harness::{Device, HEADER, cpu, sanitizer};

const SHAPE: [u32; 2] = [3, 128];

/// A module whose kernel runs `body`, and stores `%out` for each thread. `%index` counts the grid's threads.
pub fn module(declarations: &str, body: &str) -> String {
    format!(
        "{HEADER}{declarations}
.visible .entry test(.param .u64 table) {{
.reg .b32 %r<16>, %out, %index, %thread; .reg .b64 %d<8>, %table; .reg .pred %p<4>;
ld.param.u64 %table, [table]; mov.u32 %thread, %tid.x; mov.u32 %r0, %ctaid.x; mad.lo.u32 %index, %r0, 128, %thread; mov.u32 %out, 0;
{body}
mad.wide.u32 %d0, %index, 4, %table; st.global.u32 [%d0], %out;
}}\n"
    )
}

/// A name, declarations, a body, and each thread's result from its index.
type Program = (&'static str, &'static str, &'static str, fn(u32) -> u32);

const PROGRAMS: &[Program] = &[
    (
        "recursion through register parameters",
        ".func (.reg .u32 sum) triangle(.reg .u32 n) {
            .reg .pred done; .reg .u32 less;
            mov.u32 sum, 0; setp.eq.u32 done, n, 0; @done ret;
            sub.u32 less, n, 1; call (sum), triangle, (less); add.u32 sum, sum, n;
        }",
        "and.b32 %r0, %index, 7; call (%out), triangle, (%r0); call (%r1), triangle, (3); add.u32 %out, %out, %r1;",
        |index| (0..=index % 8).sum::<u32>() + 6,
    ),
    (
        "structs by value, and by the address of a parameter",
        ".func (.param .align 4 .b8 result[12]) twist(.param .align 8 .b8 given[16], .param .b32 place) {
            .reg .b32 %r<4>; .reg .b64 %d;
            ld.param.u32 %r0, [place]; mov.u64 %d, given; mad.wide.u32 %d, %r0, 1, %d; ld.local.s8 %r1, [%d];
            ld.param.v2.u32 {%r2, %r3}, [given+8]; st.param.b32 [result], %r1; st.param.b16 [result+6], %r2; st.param.b32 [result+8], %r3;
        }",
        "{ .param .align 8 .b8 a[16]; .param .b32 b; .param .align 4 .b8 c[12];
            st.param.v4.b8 [a], {1, 2, -3, 4}; st.param.b32 [a+4], 0; st.param.v2.b32 [a+8], {0x50100, %index};
            and.b32 %r0, %index, 3; st.param.b32 [b], %r0;
            call.uni (c), twist, (a, b); ld.param.b32 %r1, [c]; ld.param.u16 %r2, [c+6]; ld.param.b32 %r3, [c+8]; }
        mad.lo.u32 %out, %r3, 1000, %r2; add.u32 %out, %out, %r1;",
        |index| (1000 * index + 256).wrapping_add_signed([1, 2, -3, 4][index as usize % 4]),
    ),
    (
        "indirect calls through a table, a prototype and a list",
        ".func (.param .b32 y) twice(.param .b32 x) { .reg .b32 %r; ld.param.b32 %r, [x]; shl.b32 %r, %r, 1; st.param.b32 [y], %r; }
        .func (.param .b32 y) next(.param .b32 x) { .reg .b32 %r; ld.param.b32 %r, [x]; add.u32 %r, %r, 1; st.param.b32 [y], %r; }
        .global .u64 functions[2] = {twice, next};",
        "and.b32 %r0, %index, 1; mov.u64 %d1, functions; mad.wide.u32 %d1, %r0, 8, %d1; ld.global.u64 %d1, [%d1]; mov.u64 %d2, next;
        { .param .b32 a; .param .b32 b;
            shape: .callprototype (.param .b32 _) _ (.param .b32 _);
            list: .calltargets twice, next;
            st.param.b32 [a], %index; call (b), %d1, (a), shape; ld.param.b32 %r1, [b];
            st.param.b32 [a], %r1; call (b), %d2, (a), list; ld.param.b32 %out, [b]; }",
        |index| 1 + if index % 2 == 0 { 2 * index } else { index + 1 },
    ),
    (
        "a jump table into a loop with two entries",
        "",
        "rem.u32 %r0, %index, 3; mov.u32 %r1, 0;
        targets: .branchtargets L0, L1, L2;
        brx.idx %r0, targets;
        L0: add.u32 %out, %out, 100;
        L1: add.u32 %out, %out, 10; add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 2; @%p0 bra L0;
        L2: add.u32 %out, %out, 1;",
        |index| [221, 121, 1][index as usize % 3],
    ),
    (
        "initialisers, constants and generic addresses",
        ".const .s16 small[2][3] = {{1, -2}, {3, 4, 5}}; .global .f32 halves[] = {0.5, 0f40200000};
        .global .u64 pointers[2] = {generic(small)+8, generic(halves)+4};",
        "ld.global.u64 %d1, [pointers]; ld.s16 %r1, [%d1]; isspacep.const %p0, %d1; @%p0 add.u32 %out, %r1, 0;
        ld.global.u64 %d1, pointers[1]; ld.f32 %r1, [%d1]; mul.f32 %r1, %r1, 4.0; cvt.rni.u32.f32 %r1, %r1; add.u32 %out, %out, %r1;
        rem.u32 %r0, %index, 6; mov.u32 %r1, small; mad.lo.u32 %r1, %r0, 2, %r1; ld.const.s16 %r1, [%r1]; add.u32 %out, %out, %r1;",
        |index| 15u32.wrapping_add_signed([1, -2, 3, 4, 5, 0][index as usize % 6]),
    ),
    (
        "one generic pointer into static, dynamic and local memory",
        ".extern .shared .align 4 .b8 dynamic[];",
        ".shared .u32 fixed[128]; .local .u32 own;
        cvta.shared.u64 %d1, fixed; cvta.shared.u64 %d2, dynamic; cvta.local.u64 %d3, own; rem.u32 %r0, %index, 3;
        setp.eq.u32 %p0, %r0, 1; selp.b64 %d1, %d2, %d1, %p0; mad.wide.u32 %d1, %thread, 4, %d1; setp.eq.u32 %p0, %r0, 2;
            @%p0 mov.b64 %d1, %d3;
        st.u32 [%d1], %index; bar.sync 0; ld.u32 %out, [%d1];
        isspacep.shared %p1, %d1; @%p1 add.u32 %out, %out, 1000; isspacep.global %p1, %d1; @%p1 trap;",
        |index| index + if index % 3 == 2 { 0 } else { 1000 },
    ),
    (
        "vector registers, wide registers and hidden names",
        "",
        ".reg .v2 .b32 pair; .reg .v4 .u32 place; .reg .b128 wide;
        mov.v2.b32 pair, {%index, 7}; mov.v4.u32 place, %ntid; mov.b64 %d1, pair; mov.b128 wide, {%d1, %table}; mov.b128 {%d2, %d3}, wide;
        mov.b64 {%r1, %r2}, %d2; { .reg .b32 %r1; mov.b32 %r1, 9; add.u32 pair.y, pair.y, %r1; }
        mad.lo.u32 %out, %r1, pair.y, place.x;",
        |index| 16 * index + 128,
    ),
    (
        "a spin lock that lanes of one warp compete for",
        ".shared .u32 lock; .shared .u32 total;",
        "setp.eq.u32 %p0, %thread, 0; @%p0 st.shared.u32 [lock], 0; @%p0 st.shared.u32 [total], 0; bar.sync 0;
        spin: atom.acquire.cta.shared.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra retry;
        ld.shared.u32 %r1, [total]; add.u32 %r1, %r1, %thread; st.shared.u32 [total], %r1; st.release.cta.shared.u32 [lock], 0;
        retry: @%p0 bra spin; barrier.sync 0; ld.shared.u32 %out, [total];",
        |_| (0..128).sum(),
    ),
    (
        "producers and consumers at counted barriers",
        ".shared .u32 slots[64];",
        "and.b32 %r1, %thread, 63; mov.u32 %r2, slots; mad.lo.u32 %r1, %r1, 4, %r2; setp.ge.u32 %p0, %thread, 64; mov.u32 %r3, 0;
        again: @%p0 bra produce;
        bar.sync 1, 128; ld.shared.u32 %r4, [%r1]; add.u32 %out, %out, %r4; bar.arrive 2, 128; bar.sync 3, 64; bra next;
        produce: add.u32 %r4, %thread, %r3; st.shared.u32 [%r1], %r4; bar.arrive 1, 128; bar.sync 2, 128;
        next: add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 5; @%p1 bra again;",
        |index| if index % 128 < 64 { 5 * (index % 128 + 64) + 10 } else { 0 },
    ),
    (
        "phases of an mbarrier",
        ".shared .b64 gate; .shared .u32 slots[128];",
        "setp.eq.u32 %p0, %thread, 0; @%p0 mbarrier.init.shared.b64 [gate], 128; bar.sync 0;
        mov.u32 %r2, slots; mad.lo.u32 %r1, %thread, 4, %r2; xor.b32 %r4, %thread, 127; mad.lo.u32 %r2, %r4, 4, %r2; mov.u32 %r3, 0;
        again: add.u32 %r4, %thread, %r3; st.shared.u32 [%r1], %r4; mbarrier.arrive.shared.b64 %d1, [gate];
        full: mbarrier.test_wait.shared.b64 %p1, [gate], %d1; @!%p1 bra full;
        ld.shared.u32 %r4, [%r2]; add.u32 %out, %out, %r4; mbarrier.arrive.shared.b64 _, [gate];
        empty: mbarrier.try_wait.parity.shared.b64 %p1, [gate], 1; @!%p1 bra empty;
        add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 3; @%p1 bra again;",
        |index| 3 * (127 - index % 128) + 3,
    ),
    (
        "copies that complete at an mbarrier",
        ".shared .b64 gate; .shared .align 16 .u32 slots[8]; .global .align 16 .u32 numbers[8] = {3, 1, 4, 1, 5, 9, 2, 6};",
        "setp.eq.u32 %p0, %thread, 127; @%p0 mbarrier.init.shared.b64 [gate], 2; fence.proxy.async; bar.sync 0; @!%p0 bra wait;
        mbarrier.arrive.expect_tx.shared.b64 _, [gate], 16;
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [slots], [numbers], 16, [gate];
        cp.async.cg.shared.global [slots+16], [numbers+16], 16; cp.async.mbarrier.arrive.noinc.shared.b64 [gate];
        wait: mbarrier.try_wait.parity.shared.b64 %p1, [gate], 0; @!%p1 bra wait;
        and.b32 %r0, %index, 7; mov.u32 %r1, slots; mad.lo.u32 %r1, %r0, 4, %r1; ld.shared.u32 %out, [%r1];",
        |index| [3, 1, 4, 1, 5, 9, 2, 6][index as usize % 8],
    ),
    (
        "the heap and the stack",
        ".extern .func (.param .b64 address) malloc(.param .b64 size); .extern .func free(.param .b64 address);",
        "call (%d1), malloc, (24); st.u32 [%d1+20], %index;
        stacksave.u64 %d4; and.b32 %r0, %index, 7; mad.wide.u32 %d2, %r0, 4, 4; alloca.u64 %d2, %d2; alloca.u64 %d3, 4, 16;
        st.local.u32 [%d2], 5; st.local.u32 [%d3], 6; bar.sync 0;
        ld.u32 %r1, [%d1+20]; ld.local.u32 %r2, [%d2]; add.u32 %out, %r1, %r2; stackrestore.u64 %d4; call free, (%d1);
        call (%d1), malloc, (0x7fffffffff); setp.ne.u64 %p0, %d1, 0; @%p0 trap;",
        |index| index + 5,
    ),
    (
        "a shuffle between two branches, after some lanes have left",
        "",
        "and.b32 %r0, %thread, 31; setp.ge.u32 %p0, %r0, 16; @%p0 exit; and.b32 %r1, %thread, 1; setp.eq.u32 %p0, %r1, 0; @%p0 bra even;
        shfl.sync.bfly.b32 %out, %index, 1, 31, 0xffff; bra done;
        even: add.u32 %r1, %index, 1000; shfl.sync.bfly.b32 %out, %r1, 1, 31, 0xffff;
        done: bar.sync 0;",
        |index| if index % 32 < 16 { (index ^ 1) + 1000 * (index % 2) } else { 0 },
    ),
];

pub fn check(device: Device<'_>) {
    for &(name, declarations, body, expected) in PROGRAMS {
        let threads = SHAPE[0] * SHAPE[1];
        let table = device(&module(declarations, body), SHAPE, &vec![0; 4 * threads as usize])
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        let found: Vec<_> = table.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        assert_eq!(found, (0..threads).map(expected).collect::<Vec<_>>(), "{name}");
    }
}

/// The text of each program.
pub fn modules() -> impl Iterator<Item = String> {
    PROGRAMS.iter().map(|(_, declarations, body, _)| module(declarations, body))
}

#[test]
fn each_gives_its_results() {
    check(&cpu);
}

#[test]
fn each_is_clean_under_the_sanitizer() {
    check(&sanitizer);
}

#[test]
fn the_sanitizer_sees_through_counted_barriers() {
    let verdict =
        |body: &str| sanitizer(&module(".shared .u32 word;", body), [1, 128], &[0; 512]).unwrap_err();
    let halves = "shr.u32 %r1, %thread, 6; add.u32 %r1, %r1, 1; setp.eq.u32 %p0, %thread, 0; @%p0 st.shared.u32 [word], 1;
        bar.sync %r1, 64; ld.shared.u32 %out, [word];";
    assert!(verdict(halves).to_lowercase().contains("race"), "{}", verdict(halves));
    assert!(verdict("bar.sync 1, 160;").contains("the barriers"), "{}", verdict("bar.sync 1, 160;"));
}

/// Not for a GPU, whose compiler may make the lock's holder wait for the rest of its warp after the loop.
#[test]
fn a_lock_is_released_while_the_rest_of_the_warp_spins() {
    let body = "spin: atom.acquire.gpu.global.cas.b32 %r1, [lock], 0, 1; setp.ne.u32 %p0, %r1, 0; @%p0 bra spin;
        ld.global.u32 %out, [count]; add.u32 %r1, %out, 1; st.global.u32 [count], %r1; st.release.gpu.global.u32 [lock], 0;";
    let table = cpu(&module(".global .u32 lock; .global .u32 count;", body), [2, 128], &[0; 1024]).unwrap();
    let mut turns: Vec<_> = table.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
    turns.sort_unstable();
    assert!(turns.into_iter().eq(0..256));
}
