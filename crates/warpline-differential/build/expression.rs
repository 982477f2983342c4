//! Writes expressions. None can tell one NaN from another, since Rust does not say which it gives.

use rand::Rng;

use crate::function::{Generator, Variable};
use crate::types::Type;

impl Generator {
    pub fn expression(&mut self, ty: Type, depth: u32) -> String {
        if ty == Type::Bool {
            return self.condition(depth);
        }
        if depth == 0 || self.rng.random_ratio(1, 6) {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        let special = match self.rng.random_range(0..16) {
            0 | 1 => {
                let from = self.number_type();
                Some(format!("({} as {ty})", self.expression(from, depth)))
            }
            2 => {
                let (yes, no) = (self.expression(ty, depth), self.expression(ty, depth));
                Some(format!("(if {} {{ {yes} }} else {{ {no} }})", self.condition(depth)))
            }
            3 | 4 => self
                .variable(|variable| variable.len.is_some())
                .map(|array| format!("({} as {ty})", self.place(&array, depth))),
            5 => self.call(depth).map(|call| format!("({call} as {ty})")),
            // An effect inside an expression tests the order of evaluation.
            6 => self
                .variable(|variable| variable.ty == ty && variable.mutable && variable.len.is_none())
                .map(|Variable { name, .. }| format!("({{ {name} += {}; {name} }})", self.leaf(ty))),
            _ => None,
        };
        special.unwrap_or_else(|| self.arithmetic(ty, depth))
    }

    fn arithmetic(&mut self, ty: Type, depth: u32) -> String {
        // `A` and `B` are operands of the type, `K` is a literal, and `N` is any integer.
        let forms: &[&str] = match (ty, self.rng.random_range(0..10)) {
            (Type::Float(_), 0..7) => &["A + B", "A - B", "A * B", "A / B", "A * B + K", "-A", "A * K"],
            (Type::Float(_), _) => &[
                "A % B",
                "A.abs().sqrt()",
                "A.floor()",
                "A.round()",
                "A.mul_add(B, K)",
                "math::maximum(A, B)",
                "math::tanh(A)",
            ],
            (Type::Signed(_), 0) => &["-A", "A.abs()", "A.signum()"],
            (_, 0..6) => &[
                "A + B", "A + K", "A - B", "A * B", "A * K", "A & B", "A & K", "A | B", "A ^ B", "!A",
                "A << N", "A >> N", "A << K", "A >> K",
            ],
            // Few of these can panic, so that most inputs reach the end.
            (_, 6) if self.rng.random_ratio(1, 6) => &["A / B", "A % B"],
            (_, 6 | 7) => {
                &["A / (B | 1)", "A % (B | 1)", "A / (K | 2)", "A % (K | 2)", "A.rem_euclid(K | 4)"]
            }
            _ => &[
                "A.min(B)",
                "A.max(B)",
                "A.min(K)",
                "A.saturating_add(B)",
                "A.saturating_sub(B)",
                "A.rotate_left(N as u32)",
                "A.checked_mul(B).unwrap_or(K)",
                "A.leading_zeros() as T",
                "A.count_ones() as T",
                "A.abs_diff(B) as T",
                "A.swap_bytes()",
            ],
        };
        let form = self.pick(forms);
        let fill = |letter| match letter {
            'A' | 'B' => self.expression(ty, depth),
            'K' => ty.literal(&mut self.rng),
            'N' => {
                let amount = self.integer_type();
                self.expression(amount, depth)
            }
            'T' => ty.to_string(),
            _ => letter.to_string(),
        };
        format!("({})", form.chars().map(fill).collect::<String>())
    }

    pub fn condition(&mut self, depth: u32) -> String {
        match self.rng.random_range(0..8) {
            0 | 1 if depth > 0 => {
                let operator = self.pick(&["&&", "||", "&&", "||", "&", "|", "^", "==", "<"]);
                format!("({} {operator} {})", self.condition(depth - 1), self.condition(depth - 1))
            }
            2 if depth > 0 => format!("(!{})", self.condition(depth - 1)),
            3 if self.scope.iter().any(|variable| variable.ty == Type::Bool) => {
                self.variable(|variable| variable.ty == Type::Bool).expect("there is one").name
            }
            _ => {
                let (ty, depth) = (self.number_type(), depth.saturating_sub(1));
                let relation = self.pick(&["<", "<=", ">", ">=", "<", ">", "==", "!="]);
                format!("({} {relation} {})", self.expression(ty, depth), self.expression(ty, depth))
            }
        }
    }

    fn leaf(&mut self, ty: Type) -> String {
        if self.rng.random_ratio(1, 8) {
            return ty.literal(&mut self.rng);
        }
        let (own_type, is_float) = (self.rng.random_ratio(3, 4), !ty.is_integer());
        let own = self.variable(|variable| own_type && variable.ty == ty && variable.len.is_none());
        own.map(|variable| variable.name).unwrap_or_else(|| {
            let other = self.variable(|other| other.len.is_none() && !(is_float && other.ty == Type::Bool));
            format!("({} as {ty})", other.expect("there are parameters").name)
        })
    }

    /// A scalar variable, or an element of an array, which is now and then out of bounds.
    pub fn place(&mut self, variable: &Variable, depth: u32) -> String {
        let Some(len) = variable.len else { return variable.name.clone() };
        let index = match self.rng.random_range(0..12) {
            0 | 1 => self.rng.random_range(0..len).to_string(),
            2 => format!("{} % {}", self.expression(Type::Size, depth), len + 1),
            3 | 4 => format!("{}.min({})", self.expression(Type::Size, depth), len - 1),
            _ => format!("{} % {len}", self.expression(Type::Size, depth)),
        };
        format!("{}[{index}]", variable.name)
    }

    fn call(&mut self, depth: u32) -> Option<String> {
        let callee = (!self.callees.is_empty()).then(|| self.pick(&self.callees.clone()))?;
        let arguments: String =
            callee.parameters.iter().map(|&ty| self.expression(ty, depth) + ", ").collect();
        let borrowed = match self.variable(|variable| variable.mutable && variable.ty == callee.borrowed) {
            Some(variable) => self.place(&variable, 0),
            None => callee.borrowed.literal(&mut self.rng),
        };
        Some(format!("{}({arguments}&mut {borrowed}, trace)", callee.name))
    }
}
