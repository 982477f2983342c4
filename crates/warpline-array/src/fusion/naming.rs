//! Names for fused kernels, which say what they do.

use crate::graph::Node;

/// A longer list keeps its start and its end.
const MOST_NAMES: usize = 7;

/// What these pending nodes do, in their order and each thing once. Views and copies count only if there is nothing else.
pub(crate) fn operation_names(nodes: &[&Node]) -> Vec<&'static str> {
    let has_work = nodes.iter().any(|node| node.is_work());
    let mut names = Vec::new();
    for node in nodes.iter().filter(|node| node.is_work() || !has_work) {
        let name = word(node);
        if !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
    }
    if names.len() > MOST_NAMES {
        names.drain(MOST_NAMES - 3..names.len() - 3);
        names[MOST_NAMES - 4] = "...";
    }
    names
}

/// An operator has the name of its method.
fn word(node: &Node) -> &'static str {
    match node.name {
        "+" => "add",
        "-" if node.inputs.len() == 1 => "neg",
        "-" => "sub",
        "*" => "mul",
        "/" => "div",
        "%" => "rem",
        "&" => "bitand",
        "|" => "bitor",
        "^" => "bitxor",
        "!" => "not",
        "<<" => "shl",
        ">>" => "shr",
        name if name.ends_with('=') => "assign",
        name => name,
    }
}
