//! The names of instructions, types and spaces, derived from their names in Rust.

use std::fmt::Debug;

use crate::Op;

/// A variant's name in snake case, with a dot before each of its fields.
pub(super) fn name(variant: impl Debug) -> String {
    snake_case(&format!("{variant:?}"))
}

fn snake_case(variant: &str) -> String {
    let mut name = String::new();
    let mut after_word = false;
    for letter in variant.chars() {
        match letter {
            '(' | ',' => name.push('.'),
            ')' | ' ' => {}
            _ if letter.is_uppercase() && after_word => name.extend(['_', letter.to_ascii_lowercase()]),
            _ => name.push(letter.to_ascii_lowercase()),
        }
        after_word = letter.is_lowercase();
    }
    name
}

/// An instruction's name, followed by the handle or text that it holds, if any.
pub(super) fn mnemonic(op: &Op) -> (String, Option<String>) {
    let (word, operand) = match op {
        Op::SlotAddress(id) => ("slot_address", id.to_string()),
        Op::GlobalAddress(id) => ("global_address", id.to_string()),
        Op::Print(id) => ("print", id.to_string()),
        Op::Call(id) => ("call", id.to_string()),
        Op::Assembly(assembly) => ("assembly", format!("{:?}", assembly.template)),
        Op::Native(native) => ("native", format!("{native:?}")),
        Op::Unary(op) => return (name(op), None),
        Op::Binary(op) => return (name(op), None),
        Op::Compare(op) => return (name(op), None),
        Op::Convert(op) => return (name(op), None),
        Op::Special(op) => return (name(op), None),
        Op::LoadMatrix { transpose } => {
            return (["load_matrix", "load_matrix.transpose"][usize::from(*transpose)].into(), None);
        }
        _ => return (name(op).replace(".plain", ""), None),
    };
    (word.into(), Some(operand))
}
