//! Several modules, variables that outlive a launch, and a kernel's parameters.

use crate::harness::{HEADER, Loaded, Memory, launch};
use crate::programs::module;

fn run(loaded: &mut Loaded, name: &str, more: &[&[u8]]) -> u32 {
    let (kernel, mut memory) = (loaded.lift(name).unwrap(), Memory::new(4));
    launch(&kernel, [1; 3], [1; 3], 0, &[&[&memory.address().to_le_bytes()[..]], more].concat()).unwrap();
    u32::from_le_bytes(memory.bytes().try_into().unwrap())
}

#[test]
fn names_resolve_across_modules_by_their_linkage() {
    let constant = |linkage: &str, name: &str, value: u32| {
        format!("{linkage} .func (.reg .b32 y) {name}() {{ mov.b32 y, {value}; }}")
    };
    let library = format!(
        "{HEADER}.visible .global .u32 counter = 5; .visible .const .u32 step = 1; .global .u32 private = 7; {} {}",
        constant(".visible", "strong", 100),
        constant("", "own", 9),
    );
    let declarations = format!(
        ".extern .global .u32 counter; .extern .const .u32 step; .global .u32 private = 20000; {} {}
        .func (.reg .b32 y) second(); .alias second, own;",
        constant(".weak", "strong", 9),
        constant("", "own", 3000),
    );
    let body = "ld.const.u32 %r1, [step]; atom.global.add.u32 %out, [counter], %r1; call (%r1), strong; add.u32 %out, %out, %r1;
        call (%r1), second; add.u32 %out, %out, %r1; ld.global.u32 %r1, [private]; add.u32 %out, %out, %r1;";
    let mut loaded = Loaded::new(&[&module(&declarations, body), &library]).unwrap();
    assert_eq!(run(&mut loaded, "test", &[]), 23105);

    let [step, counter] = ["step", "counter"].map(|name| loaded.linked.variable(name).unwrap());
    loaded.segments[step.segment].bytes()[step.offset as usize] = 10;
    assert_eq!(run(&mut loaded, "test", &[]), 23106);
    assert_eq!(loaded.segments[counter.segment].bytes(), 16u32.to_le_bytes());
}

#[test]
fn an_address_can_be_spread_over_bytes() {
    let bytes = (0..8)
        .map(|byte| format!("{:#x}(generic(target)+4)", 0xffu64 << (8 * byte)))
        .collect::<Vec<_>>()
        .join(", ");
    let declarations =
        format!(".global .u32 target[2] = {{1, 2}}; .global .align 8 .u8 packed[8] = {{{bytes}}};");
    let text = module(&declarations, "ld.global.u64 %d1, [packed]; ld.u32 %out, [%d1];");
    assert_eq!(run(&mut Loaded::new(&[&text]).unwrap(), "test", &[]), 2);
}

#[test]
fn parameters_of_every_size_arrive() {
    let text = format!(
        "{HEADER}.entry test(.param .u64 out, .param .s8 tiny, .param .align 2 .b8 odd[6], .param .align 8 .b8 indexed[24]) {{
            .reg .b32 %r<4>; .reg .b64 %d<2>;
            ld.param.s8 %r0, [tiny]; ld.param.u16 %r1, [odd+4]; cvta.param.u64 %d1, indexed; ld.u8 %r2, [%d1+23];
            mov.b64 %d1, indexed; ld.param.u8 %r3, [%d1+9];
            add.s32 %r0, %r0, %r1; mad.lo.s32 %r2, %r2, 100, %r3; mad.lo.s32 %r0, %r2, 1000, %r0; ld.param.u64 %d0, [out];
            st.u32 [%d0], %r0;
        }}"
    );
    let indexed: Vec<u8> = (0..24).collect();
    assert_eq!(
        run(&mut Loaded::new(&[&text]).unwrap(), "test", &[&[0xff], &[9, 9, 9, 9, 2, 1], &indexed]),
        2_309_257
    );
}
