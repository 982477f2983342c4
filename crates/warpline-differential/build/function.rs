//! Writes a program: a few functions, each of which may call the ones before it.
//!
//! Every function takes a `trace`, and mixes each variable into it as that goes out of scope, so that
//! few wrong values go unseen.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::types::Type;

#[derive(Clone)]
pub struct Variable {
    /// The place, such as `v1` or `(*v1)`.
    pub name: String,
    pub ty: Type,
    /// `Some` for an array.
    pub len: Option<usize>,
    pub mutable: bool,
}

#[derive(Clone)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Type>,
    /// The type behind a last, `&mut` parameter.
    pub borrowed: Type,
}

pub struct Generator {
    pub rng: SmallRng,
    /// The program's number types. With few, values often meet without a cast.
    pub palette: Vec<Type>,
    pub callees: Vec<Signature>,
    pub scope: Vec<Variable>,
    /// The labels of the enclosing loops.
    pub loops: Vec<String>,
    pub result: Type,
    /// How many more statements the function gets.
    pub budget: u32,
    names: u32,
}

impl Generator {
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).expect("there is a choice").clone()
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn number_type(&mut self) -> Type {
        self.pick(&self.palette.clone())
    }

    pub fn integer_type(&mut self) -> Type {
        Some(self.number_type()).filter(|ty| ty.is_integer()).unwrap_or(self.palette[0])
    }

    pub fn variable(&mut self, fits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let candidates: Vec<_> = self.scope.iter().filter(|variable| fits(variable)).collect();
        candidates.choose(&mut self.rng).map(|&variable| variable.clone())
    }

    /// Brings a new scalar into scope, and gives its name.
    pub fn declare(&mut self, ty: Type, mutable: bool) -> String {
        let name = self.name("v");
        self.scope.push(Variable { name: name.clone(), ty, len: None, mutable });
        name
    }

    fn function(&mut self, parameters: Vec<Type>, budget: u32) -> String {
        let (name, borrowed, result) = (self.name("function"), self.number_type(), self.number_type());
        (self.result, self.budget) = (result, budget);
        self.scope = vec![Variable { name: "(*borrowed)".into(), ty: borrowed, len: None, mutable: true }];
        let list: String =
            parameters.iter().map(|&ty| format!("mut {}: {ty}, ", self.declare(ty, true))).collect();
        let mut body = String::new();
        while self.budget > 0 {
            body += &self.statement(3);
        }
        body += &self.observe(0);
        body += &self.expression(result, 2);
        let inline = self.pick(&["", "", "#[inline(never)]\n"]);
        let head = format!("fn {name}({list}borrowed: &mut {borrowed}, trace: &mut u64) -> {result}");
        self.callees.push(Signature { name, parameters, borrowed });
        format!("#[device]\n{inline}{head} {{\n{body}\n}}\n\n")
    }
}

/// A module with the functions, and a suite whose one case calls the last.
pub fn program(seed: u64) -> String {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut palette: Vec<_> = Type::NUMBERS.choose_multiple(&mut rng, 3).copied().collect();
    let integers: Vec<_> = Type::NUMBERS.into_iter().filter(|ty| ty.is_integer()).collect();
    palette.insert(0, *integers.choose(&mut rng).expect("it is not empty"));
    let (callees, scope, loops) = Default::default();
    let mut generator =
        Generator { rng, palette, callees, scope, loops, result: Type::Bool, budget: 0, names: 0 };

    let mut text = String::new();
    for _ in 0..generator.rng.random_range(1..3) {
        let parameters = vec![generator.number_type(), generator.number_type()];
        text += &generator.function(parameters, 5);
    }
    let [a, b, c, d] = generator.palette[..] else { unreachable!("there are four types") };
    text += &generator.function(vec![a, b, c, d], 18);
    let Signature { name, borrowed, .. } = generator.callees.last().expect("one was just written");
    let call = format!("{name}(a, b, c, a as {d}, &mut (b as {borrowed}), &mut trace)");
    let suite = format!("suite!(|a: {a}, b: {b}, c: {c}| [{{ let mut trace = 0; ({call}, trace) }}])");
    format!("mod seed_{seed} {{\nuse super::*;\n\n{text}pub fn suite() -> Suite {{\n{suite}\n}}\n}}\n\n")
}
