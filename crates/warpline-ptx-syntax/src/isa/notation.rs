//! Reads the tables. An opcode's blocks are parsed when a module first uses it.

use std::sync::{LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::{Class, Requirement};

const TABLES: [&str; 7] = [
    include_str!("table/sets.txt"),
    include_str!("table/arithmetic.txt"),
    include_str!("table/conversion.txt"),
    include_str!("table/memory.txt"),
    include_str!("table/control.txt"),
    include_str!("table/texture.txt"),
    include_str!("table/matrix.txt"),
];

/// All that the tables say of one name, such as `mul.wide`.
#[derive(Default)]
pub struct Entry {
    pub name: &'static str,
    pub forms: Vec<Form>,
    pub rules: Vec<Rule>,
}

pub struct Form {
    pub slots: Vec<Slot>,
    pub operands: &'static str,
    pub remarks: Remarks,
}

/// A place for one modifier.
pub struct Slot {
    pub words: Vec<&'static str>,
    pub is_optional: bool,
    pub class: Option<Class>,
    /// The name of its set, or nothing.
    pub name: &'static str,
}

pub struct Rule {
    pub conditions: Vec<&'static str>,
    pub demand: Demand,
    pub remarks: Remarks,
}

pub enum Demand {
    Needs(Slot),
    Excludes(&'static str),
    Refused,
    /// Only its requirement.
    Nothing,
}

/// What can end a line.
#[derive(Clone, Copy)]
pub struct Remarks {
    pub requirement: Requirement,
    pub caption: Option<&'static str>,
    pub help: Option<&'static str>,
}

#[derive(Default)]
struct Family {
    /// A name, and the lines of a block that it heads.
    blocks: Vec<(&'static str, Vec<&'static str>)>,
    entries: OnceLock<Vec<Entry>>,
}

#[derive(Default)]
struct Index {
    definitions: FxHashMap<&'static str, &'static str>,
    families: FxHashMap<&'static str, Family>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index::default();
    let mut blocks: Vec<Vec<&str>> = Vec::new();
    for table in TABLES {
        let mut start = 0;
        for (end, _) in table.match_indices('\n').filter(|(end, _)| !table[end + 1..].starts_with("    ")) {
            let line = table[std::mem::replace(&mut start, end + 1)..end].trim_end();
            match (line.as_bytes(), blocks.last_mut()) {
                ([] | [b'#', ..], _) => {}
                ([b'$', ..], _) => index.definitions.extend(line[1..].split_once(" = ")),
                ([b' ', ..], Some(block)) => block.push(line.trim_start()),
                _ => blocks.push(vec![line]),
            }
        }
    }
    for block in blocks {
        for name in block[0].split_whitespace().take_while(|&word| word != "@") {
            let opcode = name.split('.').next().unwrap_or(name);
            index.families.entry(opcode).or_default().blocks.push((name, block.clone()));
        }
    }
    index
});

/// Every opcode, in no order.
pub fn opcodes() -> impl Iterator<Item = &'static str> {
    INDEX.families.keys().copied()
}

/// The entries whose names start with this opcode. The opcode `*` has the rules for all instructions.
pub fn family(opcode: &str) -> Option<&'static [Entry]> {
    let family = INDEX.families.get(opcode)?;
    Some(family.entries.get_or_init(|| {
        let mut entries: Vec<Entry> = Vec::new();
        for (name, lines) in &family.blocks {
            let at = entries.iter().position(|entry| entry.name == *name).unwrap_or_else(|| {
                entries.push(Entry { name, ..Entry::default() });
                entries.len() - 1
            });
            entries[at].read(lines);
        }
        entries
    }))
}

impl Entry {
    /// Whether any form has this modifier.
    pub fn knows(&self, word: &str) -> bool {
        self.forms.iter().flat_map(|form| &form.slots).any(|slot| slot.words.contains(&word))
    }

    fn read(&mut self, lines: &[&'static str]) {
        if lines[0].contains('@') {
            self.rules.push(Rule {
                conditions: Vec::new(),
                demand: Demand::Nothing,
                remarks: remarks(lines[0]).1,
            });
        }
        for line in &lines[1..] {
            let (line, remarks) = remarks(line);
            if let Some(rule) = line.strip_prefix("with ") {
                let (conditions, demand) = if let Some((conditions, set)) = rule.split_once(" needs ") {
                    (conditions, Demand::Needs(Slot::new(set)))
                } else if let Some((conditions, set)) = rule.split_once(" excludes ") {
                    (conditions, Demand::Excludes(expand(set)))
                } else {
                    rule.strip_suffix(" refused")
                        .map_or((rule, Demand::Nothing), |rule| (rule, Demand::Refused))
                };
                self.rules.push(Rule {
                    conditions: expand(conditions).split(' ').collect(),
                    demand,
                    remarks,
                });
            } else {
                let ends_modifiers =
                    |&at: &usize| line[at + 1..].chars().next().is_none_or(char::is_whitespace);
                let colon = line
                    .match_indices(':')
                    .map(|(at, _)| at)
                    .find(ends_modifiers)
                    .expect("a form has a colon");
                let mut slots = Vec::new();
                read_slots(&line[..colon], &mut slots);
                self.forms.push(Form { slots, operands: expand(line[colon + 1..].trim()), remarks });
            }
        }
    }
}

fn read_slots(text: &'static str, slots: &mut Vec<Slot>) {
    for word in text.split_whitespace() {
        match word.strip_prefix('$').and_then(|name| INDEX.definitions.get(name)) {
            Some(text) if text.contains([' ', '[']) => read_slots(text, slots),
            _ => slots.push(Slot::new(word)),
        }
    }
}

impl Slot {
    fn new(text: &'static str) -> Self {
        let set = text.trim_matches(['[', ']']);
        let words: Vec<_> = expand(set).split('|').collect();
        let name = set.strip_prefix('$').filter(|name| !name.contains('|')).unwrap_or("");
        Self { is_optional: set != text, class: Class::of(words[0]), words, name }
    }
}

fn remarks(line: &'static str) -> (&'static str, Remarks) {
    let cut = |line: &'static str, mark| {
        line.split_once(mark).map_or((line, None), |(line, rest)| (line, Some(rest.trim())))
    };
    let (line, help) = cut(line, ';');
    let (line, caption) = cut(line, '"');
    let (line, requirement) = cut(line, '@');
    let requirement = Requirement::new(expand(requirement.unwrap_or("")));
    (
        line.trim_end(),
        Remarks { requirement, caption: caption.map(|caption| caption.trim_end_matches('"')), help },
    )
}

/// Replaces each `$name` by its text, and `a<b|c>d` by `abd|acd`. The tables live as long as the program.
fn expand(text: &'static str) -> &'static str {
    if !text.contains(['$', '<']) {
        return text;
    }
    let mut text = text.to_owned();
    while let Some(start) = text.find('$') {
        let length = text[start + 1..]
            .bytes()
            .take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
            .count();
        let definition = INDEX.definitions[&text[start + 1..=start + length]];
        text.replace_range(start..=start + length, definition);
    }
    while let Some((open, close)) = text.find('<').zip(text.find('>')) {
        let start = text[..open].rfind('|').map_or(0, |bar| bar + 1);
        let end = text[close..].find('|').map_or(text.len(), |bar| close + bar);
        let words = text[open + 1..close]
            .split('|')
            .map(|middle| [&text[start..open], middle, &text[close + 1..end]].concat());
        text.replace_range(start..end, &words.collect::<Vec<_>>().join("|"));
    }
    text.leak()
}
