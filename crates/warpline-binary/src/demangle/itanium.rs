//! The part of the Itanium C++ ABI's mangling that kernels use, printed as `c++filt` prints it.
//!
//! Expressions are left out: a name that has one stays mangled, and a signature that has one is dropped.
//! The `cpp_demangle` crate has them, but takes longer to build than all else that loading code needs.

use super::Demangled;

const DEEPEST: u32 = 200;

/// The most text to build in all. Substitutions can double it with every few bytes.
const BUDGET: usize = 16 << 20;

#[rustfmt::skip]
const BUILT_IN: [(&str, &str); 28] = [
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"), ("m", "unsigned long"),
    ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"), ("o", "unsigned __int128"), ("f", "float"),
    ("d", "double"), ("e", "long double"), ("g", "__float128"), ("z", "..."), ("Dh", "half"), ("DF16_", "_Float16"),
    ("DF16b", "std::bfloat16_t"), ("Dn", "decltype(nullptr)"), ("Du", "char8_t"), ("Ds", "char16_t"), ("Di", "char32_t"),
];

const STANDARD: [(&str, &str); 3] = [
    ("Sa", "std::allocator"),
    ("Sb", "std::basic_string"),
    ("Ss", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"),
];

const LITERAL_SUFFIXES: [(&str, &str); 6] =
    [("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")];

/// A type, as the text before and after where a declared name would stand.
type Type = (String, String);

/// One type, or those of a parameter pack. What is applied to a pack is applied to each of them.
type Types = Vec<Type>;

struct Parser<'a> {
    rest: &'a str,
    substitutions: Vec<Types>,
    /// The function's template arguments, which its signature refers to.
    arguments: Vec<Types>,
    depth: u32,
    budget: usize,
}

struct Name {
    text: String,
    /// The arguments of its last template.
    arguments: Option<Vec<Types>>,
    /// Whether it ends in them, which makes a function's signature start with its result.
    is_template: bool,
    is_const: bool,
}

pub(super) fn demangle(symbol: &str) -> Option<Demangled> {
    let rest = symbol.strip_prefix("_Z").filter(|rest| rest.is_ascii())?;
    let mut parser =
        Parser { rest, substitutions: Vec::new(), arguments: Vec::new(), depth: 0, budget: BUDGET };
    let mut name = parser.name()?;
    let parameters = parser.signature(&mut name).filter(|_| parser.rest.is_empty());
    Some(Demangled { name: name.text, parameters: parameters.unwrap_or_default() })
}

fn plain(text: impl Into<String>) -> Types {
    vec![(text.into(), String::new())]
}

fn join(types: &[Type]) -> String {
    let show =
        |(left, right): &Type| format!("{left}{}{right}", if right.starts_with('(') { " " } else { "" });
    types.iter().map(show).collect::<Vec<_>>().join(", ")
}

/// Applies `*`, `&`, `&&` or a qualifier.
fn modify((left, right): Type, modifier: &str) -> Type {
    match modifier {
        "&&" if left.ends_with('&') => (left, right),
        "&" if left.ends_with('&') => (format!("{}&", left.trim_end_matches('&')), right),
        _ if left.ends_with(modifier) && modifier.starts_with(' ') => (left, right),
        _ if modifier.starts_with(' ') || right.is_empty() || right.starts_with(')') => {
            (left + modifier, right)
        }
        _ => (format!("{left} ({modifier}"), format!("){right}")),
    }
}

impl Parser<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn eat_from(&mut self, table: &[(&str, &'static str)]) -> Option<&'static str> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, text)| text)
    }

    fn number(&mut self, radix: u32) -> Option<usize> {
        let end = self
            .rest
            .find(|digit: char| !digit.is_digit(radix) || digit.is_ascii_lowercase())
            .unwrap_or(self.rest.len());
        let (digits, rest) = self.rest.split_at(end);
        self.rest = rest;
        usize::from_str_radix(digits, radix).ok()
    }

    /// `_` is 0, `0_` is 1, and so on.
    fn index(&mut self, radix: u32) -> Option<usize> {
        let index = self.number(radix).map_or(0, |number| number.saturating_add(1));
        self.eat("_").then_some(index)
    }

    fn charge(&mut self, types: Types) -> Option<Types> {
        let bytes: usize = types.iter().map(|(left, right)| 16 + left.len() + right.len()).sum();
        self.budget = self.budget.checked_sub(bytes)?;
        Some(types)
    }

    fn remember(&mut self, types: Types) -> Option<Types> {
        self.substitutions.push(types.clone());
        self.charge(types)
    }

    fn nested<T>(&mut self, parse: fn(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth < DEEPEST { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    /// What follows a function's name. A variable has nothing there.
    fn signature(&mut self, name: &mut Name) -> Option<String> {
        if self.rest.is_empty() || self.rest.starts_with('E') {
            return Some(String::new());
        }
        if let Some(arguments) = name.arguments.take() {
            self.arguments = arguments;
        }
        if name.is_template {
            self.ty()?;
        }
        Some(self.parameters()? + if name.is_const { " const" } else { "" })
    }

    fn parameters(&mut self) -> Option<String> {
        let mut types = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with('E') {
            types.extend(self.ty()?);
        }
        Some(format!("({})", Some(join(&types)).filter(|list| list != "void").unwrap_or_default()))
    }

    fn name(&mut self) -> Option<Name> {
        if self.eat("Z") {
            let mut function = self.nested(Self::name)?;
            let signature = self.signature(&mut function)?;
            let local = self.eat("E").then(|| self.nested(Self::name))??;
            // A discriminator tells apart entities of one name, and is not printed.
            if self.eat("__") {
                self.index(10)?;
            } else if self.eat("_") {
                self.rest = self.rest.get(1..)?;
            }
            return Some(Name { text: format!("{}{signature}::{}", function.text, local.text), ..local });
        }
        let is_nested = self.eat("N");
        let is_const = is_nested && self.eat("K");
        let mut name = Name { text: String::new(), arguments: None, is_template: false, is_const };
        if self.eat("St") {
            name.text.push_str("std");
        }
        loop {
            let is_known = self.rest.starts_with('S');
            name.is_template = self.rest.starts_with('I') && !name.text.is_empty();
            if name.is_template {
                name.arguments = Some(self.template_arguments(&mut name.text)?);
            } else {
                let part = if is_known || self.rest.starts_with('T') {
                    join(&self.reference()?)
                } else {
                    self.unqualified(&name.text)?
                };
                name.text = if name.text.is_empty() { part } else { format!("{}::{part}", name.text) };
            }
            // A lambda in a member's initialiser.
            _ = is_nested && self.eat("M");
            if if is_nested { self.eat("E") } else { name.is_template || !self.rest.starts_with('I') } {
                return Some(name);
            }
            if !is_known {
                self.remember(plain(name.text.clone()))?;
            }
        }
    }

    fn identifier(&mut self) -> Option<String> {
        let length = self.number(10)?;
        let (text, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(if text.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { text }.to_owned())
    }

    fn unqualified(&mut self, scope: &str) -> Option<String> {
        self.eat("L");
        let text = if self.eat("Ul") {
            // A template parameter here is one of the lambda's `auto`s.
            let outer = std::mem::take(&mut self.arguments);
            let parameters = self.parameters()?;
            self.arguments = outer;
            format!("{{lambda{parameters}#{}}}", self.eat("E").then(|| self.index(10))??.saturating_add(1))
        } else if self.eat("Ut") {
            format!("{{unnamed type#{}}}", self.index(10)?.saturating_add(1))
        } else if self.eat("cl") {
            "operator()".to_owned()
        } else if self.eat("C1") || self.eat("C2") {
            scope.split('<').next()?.rsplit("::").next()?.to_owned()
        } else {
            self.identifier()?
        };
        // ABI tags are dropped: Numba's are a hundred characters of hash.
        while self.eat("B") {
            self.identifier()?;
        }
        Some(text)
    }

    /// A substitution or a template parameter.
    fn reference(&mut self) -> Option<Types> {
        let types = if let Some(text) = self.eat_from(&STANDARD) {
            plain(text)
        } else if self.eat("S") {
            let index = self.index(36)?;
            self.substitutions.get(index)?.clone()
        } else {
            let index = self.eat("T").then(|| self.index(10))??;
            self.arguments
                .get(index)
                .cloned()
                .unwrap_or_else(|| plain(format!("auto:{}", index.saturating_add(1))))
        };
        self.charge(types)
    }

    /// Appends them to a template's name.
    fn template_arguments(&mut self, name: &mut String) -> Option<Vec<Types>> {
        self.eat("I");
        let arguments = self.nested(Self::arguments_to_end)?;
        let list = join(&arguments.concat());
        *name += &format!("<{list}{}>", if list.ends_with('>') { " " } else { "" });
        Some(arguments)
    }

    fn arguments_to_end(&mut self) -> Option<Vec<Types>> {
        let mut arguments = Vec::new();
        while !self.eat("E") {
            arguments.push(if self.eat("J") || self.eat("I") {
                self.nested(Self::arguments_to_end)?.concat()
            } else if self.eat("L") {
                plain(self.literal()?)
            } else if self.eat("XadL") {
                plain(self.literal().filter(|_| self.eat("E")).map(|function| format!("&({function})"))?)
            } else if self.eat("X") {
                let parameter = self.reference()?;
                self.eat("E").then_some(parameter)?
            } else {
                self.ty()?
            });
        }
        Some(arguments)
    }

    fn literal(&mut self) -> Option<String> {
        if self.eat("_Z") {
            let (outer, mut name) = (self.arguments.clone(), self.nested(Self::name)?);
            let signature = self.signature(&mut name)?;
            self.arguments = outer;
            return self.eat("E").then(|| name.text + &signature);
        }
        let suffix = self.eat_from(&LITERAL_SUFFIXES);
        let ty = if suffix.is_some() { String::new() } else { join(&self.ty()?) };
        let (value, rest) = self.rest.split_once('E')?;
        self.rest = rest;
        Some(match (suffix, ty.as_str(), value.replace('n', "-")) {
            (Some(suffix), _, value) => value + suffix,
            (_, "bool", value) => (value != "0").to_string(),
            (_, _, value) => format!("({ty}){value}"),
        })
    }

    fn ty(&mut self) -> Option<Types> {
        self.eat_from(&BUILT_IN).map(plain).or_else(|| self.nested(Self::compound))
    }

    fn compound(&mut self) -> Option<Types> {
        let each = |types: Types, modifier: &str| {
            types.into_iter().map(|ty| modify(ty, modifier)).collect::<Types>()
        };
        let types = if let Some(modifier) = self.eat_from(&[("P", "*"), ("R", "&"), ("O", "&&")]) {
            each(self.ty()?, modifier)
        } else if self.rest.starts_with(['r', 'V', 'K']) {
            let qualifiers = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
            let present = qualifiers.map(|(code, text)| if self.eat(code) { text } else { "" });
            each(self.ty()?, &present.into_iter().rev().collect::<String>())
        } else if self.eat("Dp") {
            self.ty()?
        } else if self.eat("F") {
            let (result, parameters) = (join(&self.ty()?), self.parameters()?);
            self.eat("E").then(|| vec![(result, parameters)])?
        } else if self.eat("A") {
            let length = self.number(10).map_or(String::new(), |length| length.to_string());
            let (left, right) = self.eat("_").then(|| self.ty())??.pop()?;
            vec![(left, format!(" [{length}]{}", right.trim_start()))]
        } else if self.eat("u") {
            plain(self.identifier()?)
        } else if self.rest.starts_with(['S', 'T']) && !self.rest.starts_with("St") {
            let is_new = self.rest.starts_with('T');
            let known = self.reference()?;
            let known = if is_new { self.remember(known)? } else { known };
            if !self.rest.starts_with('I') {
                return Some(known);
            }
            let mut text = join(&known);
            self.template_arguments(&mut text)?;
            plain(text)
        } else {
            plain(self.name()?.text)
        };
        self.remember(types)
    }
}
