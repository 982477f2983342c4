//! What the parser hands to those who walk its tree.

use warpline_ptx_syntax::tree::{Constant, Operand, OperandKind, StatementKind, Tree};
use warpline_ptx_syntax::{Scopes, parse};

use crate::{HEADER, kernel, source};

#[test]
fn constants_follow_the_rules_of_c_in_64_bits() {
    use Constant::{Double, Signed, Single, Unsigned};
    let cases = [
        ("1 + 2 * 3 - 4", Signed(3)),
        ("10 - 4 - 3", Signed(3)),
        ("017 + 0x1F + 0b11", Signed(49)),
        ("-7 / 2", Signed(-3)),
        ("-7 / 2U", Unsigned((u64::MAX - 6) / 2)),
        ("-8 >> 1", Signed(-4)),
        ("(.u64) -8 >> 60", Unsigned(15)),
        ("1 << 4 | 1", Unsigned(17)),
        ("-1 < 0", Signed(1)),
        ("-1 < 0U", Signed(0)),
        ("~0", Unsigned(u64::MAX)),
        ("0 ? 1 : !0 ? WARP_SZ : 3", Signed(32)),
        ("0x8000000000000000", Unsigned(1 << 63)),
        ("1.5e1 / -.5", Double(-30.0)),
        ("0d4000000000000000 * 2.", Double(4.0)),
        ("0f7FC00001", Single(0x7fc0_0001)),
    ];
    for (text, expected) in cases {
        let source = source(&format!("{HEADER}.global .b64 a = {text};"));
        let parsed = parse(&source);
        assert_eq!(parsed.findings, [], "{text}");
        let found = parsed.tree[parsed.tree.variables[0].initializer.unwrap()].kind;
        assert!(matches!(found, OperandKind::Constant(value) if value == expected), "{text}: {found:?}");
    }
}

#[test]
fn nested_initialisers_keep_their_order() {
    fn flatten(tree: &Tree<'_>, operand: &Operand) -> String {
        match operand.kind {
            OperandKind::Vector(list) => format!(
                "[{}]",
                tree[list].iter().map(|element| flatten(tree, element)).collect::<Vec<_>>().join(" ")
            ),
            OperandKind::Constant(value) => value.integer().unwrap().to_string(),
            _ => tree.text(operand.span).to_owned(),
        }
    }
    let source = source(&format!(
        "{HEADER}.global .u8 a[][6] = {{{{0, 10, 010, 0xFF(b), 1 + 2, 0x10}}, {{}}, {{7U, 99}}}};"
    ));
    let tree = parse(&source).tree;
    assert_eq!(
        flatten(&tree, &tree[tree.variables[0].initializer.unwrap()]),
        "[[0 10 8 0xFF(b) 3 16] [] [7 99]]"
    );
}

#[test]
fn an_instruction_has_its_words_operands_and_source_line() {
    let text = kernel(".loc 1 20 5\n@!%p ld /* a.b */ .shared::cta.v2.f32 {%f0, _}, [%r1+-8];")
        + ".file 1 \"a.cu\"\n.global .u8 after[] = {1, 2, 3};";
    let source = source(&text);
    let tree = parse(&source).tree;
    let mut statements = tree[tree.functions[0].body.unwrap()].iter();
    let found = statements.find_map(|statement| {
        if let StatementKind::Instruction(found) = statement.kind { Some(found) } else { None }
    });
    let instruction = found.unwrap();
    assert_eq!(tree.opcode(&instruction), "ld");
    assert_eq!(
        tree.modifiers(&instruction).map(|(word, _)| word).collect::<Vec<_>>(),
        ["shared::cta", "v2", "f32"]
    );
    assert_eq!(tree.text(tree[instruction.guard.unwrap()].span), "!%p");
    let [vector, address] = &tree[instruction.operands] else { panic!("there are two operands") };
    assert!(
        matches!(vector.kind, OperandKind::Vector(lanes) if matches!(tree[lanes][1].kind, OperandKind::Sink))
    );
    assert!(matches!(address.kind, OperandKind::Address { base, offset: -8 } if tree.text(base) == "%r1"));
    assert_eq!(tree.origin(instruction.mnemonic.start).unwrap().to_string(), "a.cu:20");
    let after = tree.variables.last().unwrap();
    assert_eq!((tree.origin(after.span.start), tree.size(after)), (None, Some(3)));
}

#[test]
fn a_name_means_its_innermost_declaration_that_has_it() {
    let mut scopes = Scopes::default();
    scopes.declare("%r", Some(20), 'a');
    scopes.enter();
    scopes.declare("%r", Some(4), 'b');
    scopes.declare("%r7", None, 'c');
    let found = ["%r3", "%r4", "%r7", "%r019", "%r20", "%r"].map(|name| scopes.get(name));
    assert_eq!(found, [Some((&'b', 3)), Some((&'a', 4)), Some((&'c', 0)), Some((&'a', 19)), None, None]);
    assert_eq!((scopes.clash("%r3", None), scopes.clash("%r4", None)), (Some(&'b'), None));
    scopes.leave();
    assert_eq!(scopes.get("%r7"), Some((&'a', 7)));
}
