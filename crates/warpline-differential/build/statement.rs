//! Writes statements. Every loop ends after a few trips.

use rand::Rng;

use crate::function::{Generator, Variable};
use crate::types::Type;

impl Generator {
    pub fn statement(&mut self, depth: u32) -> String {
        self.budget = self.budget.saturating_sub(1);
        let text = match self.rng.random_range(0..if depth == 0 { 10 } else { 17 }) {
            0 | 1 => {
                let ty = if self.rng.random_ratio(1, 6) { Type::Bool } else { self.number_type() };
                let value = self.expression(ty, 3);
                format!("let mut {} = {value};", self.declare(ty, true))
            }
            2 => self.array(),
            3..8 => self.assignment(),
            8 | 9 => self.exit(),
            10 => format!("if {} {}", self.condition(2), self.block(depth)),
            11 => format!("if {} {} else {}", self.condition(2), self.block(depth), self.block(depth)),
            12 => self.selection(depth),
            _ => self.repetition(depth),
        };
        text + "\n"
    }

    /// Mixes the variables from `start` on into the trace.
    pub fn observe(&mut self, start: usize) -> String {
        let observe = |Variable { name, len, .. }: &Variable| match len {
            Some(_) => format!("for element in {name} {{ observe(element, trace); }}\n"),
            None => format!("observe({name}, trace);\n"),
        };
        self.scope[start..].iter().filter(|variable| variable.mutable).map(observe).collect()
    }

    fn block(&mut self, depth: u32) -> String {
        let (start, count) = (self.scope.len(), self.rng.random_range(1..4).min(self.budget.max(1)));
        let statements: String = (0..count).map(|_| self.statement(depth - 1)).collect();
        let observations = self.observe(start);
        self.scope.truncate(start);
        format!("{{\n{statements}{observations}}}")
    }

    fn array(&mut self) -> String {
        let (ty, len) = (self.number_type(), self.rng.random_range(2..7));
        let value = match self.variable(|other| other.ty == ty && other.len == Some(len)) {
            Some(other) => other.name,
            None if self.rng.random() => format!("[{}; {len}]", self.expression(ty, 1)),
            None => format!("[{}]", (0..len).map(|_| self.expression(ty, 1)).collect::<Vec<_>>().join(", ")),
        };
        let name = self.name("array");
        self.scope.push(Variable { name: name.clone(), ty, len: Some(len), mutable: true });
        format!("let mut {name} = {value};")
    }

    fn assignment(&mut self) -> String {
        let array = self.variable(|variable| variable.len.is_some()).filter(|_| self.rng.random_ratio(1, 3));
        let target = array.or_else(|| self.variable(|variable| variable.mutable)).expect("a parameter");
        let operator = match target.ty {
            Type::Bool => self.pick(&["", "&", "|", "^"]),
            Type::Float(_) => self.pick(&["", "+", "-", "*", "/"]),
            _ => self.pick(&["", "", "+", "+", "-", "*", "^", "^", "|", "<<", ">>"]),
        };
        format!("{} {operator}= {};", self.place(&target, 1), self.expression(target.ty, 3))
    }

    fn exit(&mut self) -> String {
        if self.loops.is_empty() || self.rng.random_ratio(1, 5) {
            // Two conditions, so that most inputs get further.
            let (first, second) = (self.condition(1), self.condition(1));
            return format!("if {first} && {second} {{ return {}; }}", self.expression(self.result, 2));
        }
        let (keyword, label) = (self.pick(&["break", "continue"]), self.pick(&self.loops.clone()));
        format!("if {} {{ {keyword} {label}; }}", self.condition(2))
    }

    fn selection(&mut self, depth: u32) -> String {
        let ty = self.integer_type();
        let mut text = format!("match {} % 8 {{\n", self.expression(ty, 1));
        for patterns in [["0", "1 | 6"], ["2..=4", "3 | 5 | 7"], ["_", "_"]] {
            let guarded = patterns[0] != "_" && self.rng.random_ratio(1, 4);
            let guard = if guarded { format!(" if {}", self.condition(0)) } else { String::new() };
            text += &format!("{}{guard} => {}\n", self.pick(&patterns), self.block(depth));
        }
        text + "}"
    }

    fn repetition(&mut self, depth: u32) -> String {
        let (label, ty, start) = (self.name("'loop"), self.integer_type(), self.scope.len());
        let (first, trips) = (self.expression(ty, 1), self.rng.random_range(1..9));
        // The limit may wrap, which tries the optimiser's counts of trips.
        let (low, condition) = (self.name("low"), self.condition(1));
        let high = match self.rng.random() {
            true => format!("{low} + {trips}"),
            false => format!("{low} + ({} & 7)", self.expression(ty, 1)),
        };
        let (array, counter) = (self.variable(|variable| variable.len.is_some()), self.declare(ty, false));
        let head = match (self.rng.random_range(0..8), array) {
            (0, Some(Variable { name, len: Some(len), .. })) => {
                self.scope[start].ty = Type::Size;
                format!("{label}: for {counter} in 0..{name}.len().min({low} as usize % {}) {{", len + 2)
            }
            (0..2, _) => format!("{label}: for {counter} in 0{ty}..{trips} {{"),
            (2..6, _) => {
                let dots = self.pick(&["..", "..", "..="]);
                let adapter = self.pick(&["", "", ".rev()", ".step_by(2)", ".rev().step_by(3)"]);
                format!("{label}: for {counter} in ({low}{dots}{high}){adapter} {{")
            }
            (6, _) => format!(
                "let mut {counter} = {low};\n{label}: while {counter} != {low} + {trips} && {condition} {{\n\
                 {counter} += 1;"
            ),
            _ => format!(
                "let mut {counter} = {low};\n{label}: loop {{\n\
                 {counter} -= 3;\nif {low} - {counter} > {trips} {{ break; }}"
            ),
        };
        self.loops.push(label);
        let body = self.block(depth);
        self.loops.pop();
        self.scope.truncate(start);
        format!("let {low} = {first};\n{head}\n{body}\n}}")
    }
}
