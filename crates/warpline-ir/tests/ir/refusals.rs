//! What the parser and the verifier refuse, and what they say.

use warpline_ir::{BlockId, Builder, Function, Module, Op, Terminator, Type, Value, verify};

/// The file holds modules, each after a line `// error: ` with the end of its message.
#[test]
fn invalid_modules_are_refused() {
    let cases = include_str!("refusals.ir").split("// error: ").skip(1);
    for (expected, text) in cases.map(|case| case.split_once('\n').unwrap()) {
        let error = match text.parse::<Module>() {
            Ok(module) => verify(module).expect_err(text).to_string(),
            Err(error) => error.to_string(),
        };
        assert!(error.ends_with(expected.trim_end()), "{text}\ngave: {error}");
    }
}

#[test]
fn what_text_cannot_say_is_refused_too() {
    let refusal = |build: fn(&mut Builder)| {
        let mut builder = Builder::new(Function::new("f"));
        build(&mut builder);
        let module = Module { functions: vec![builder.function].into(), ..Module::default() };
        // A report of the bug includes the module, so printing must survive it.
        assert!(module.to_string().starts_with("function0"));
        verify(module).unwrap_err().to_string()
    };
    let missing_block = refusal(|builder| builder.jump(BlockId(7), &[]));
    assert_eq!(missing_block, "invalid IR in function0 `f`, block0: block7 does not exist");
    assert!(refusal(|builder| builder.effect(Op::Sleep, &[Value(9)])).ends_with("v9 does not exist"));
    let twice = refusal(|builder| {
        let value = builder.parameter(Function::ENTRY, Type::I32);
        builder.function.blocks[Function::ENTRY].parameters.push(value);
    });
    assert!(twice.ends_with("v0 is defined twice"));
    let undefined = refusal(|builder| {
        let value = builder.function.new_value(Type::I32);
        builder.terminate(Terminator::Return([value][..].into()));
    });
    assert!(undefined.ends_with("v0 is used where no definition dominates it"));
}

#[test]
fn unreachable_blocks_are_not_judged() {
    let text = "kernel function0 \"k\"() {\n return\ndead:\n a: i32 = add a, 1.0_f32\n return a\n}";
    let module = warpline_ir::prepare(verify(text.parse().unwrap()).unwrap());
    assert_eq!(module.to_string(), "kernel function0 \"k\"() {\n    return\n}\n");
}
