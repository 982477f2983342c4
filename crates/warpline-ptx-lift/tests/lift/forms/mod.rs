//! Each form of each instruction in `list.txt`, against what a Hopper GPU (an H200) gave for the same operands.
//!
//! `hopper.txt` has a hash of each form and one of its results. After a change to the list, run the `gpu`
//! tests with `WARPLINE_TEST_RECORD` naming the file to write.

mod operands;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use crate::harness::{Device, HEADER, complaints, cpu};
pub use operands::{Kind, THREADS, mix};

const BLOCK: u32 = 128;

/// Fills the thread's shared memory.
const FILL: &str = "st.shared.v4.b32 [%own], {$0*4}; st.shared.v4.b32 [%own+16], {$0*4}; bar.warp.sync -1;";

/// Some instructions, with a register for each of their inputs and outputs.
pub struct Form {
    pub text: String,
    allows_any_nan: bool,
    pub code: String,
    inputs: Vec<Kind>,
    outputs: Vec<Kind>,
}

fn expand(pattern: &str) -> Vec<String> {
    let Some((before, rest)) = pattern.split_once('<') else { return vec![pattern.into()] };
    let ((choices, after), mut forms) = (rest.split_once('>').unwrap(), Vec::new());
    for choice in choices.split('|') {
        forms.extend(expand(after).iter().map(|after| format!("{before}{choice}{after}")));
    }
    forms
}

pub fn all() -> Vec<Form> {
    let list = include_str!("list.txt").replace("\n    ", " ");
    let patterns = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    patterns.flat_map(expand).collect::<BTreeSet<_>>().iter().map(|text| Form::new(text)).collect()
}

impl Form {
    pub fn new(text: &str) -> Self {
        let template = text.trim_start_matches('~').replace("FILL", FILL);
        let types: Vec<_> = template.split(' ').next().unwrap().split('.').filter_map(Kind::named).collect();
        let (mut code, mut inputs, mut outputs, mut rest) =
            (String::new(), Vec::new(), Vec::new(), &template[..]);
        while let Some(start) = rest.find(['$', '@']) {
            let end = start
                + 1
                + rest[start + 1..].find(|next: char| !next.is_ascii_alphanumeric() && next != '*').unwrap();
            let (name, count) = rest[start + 1..end].split_once('*').unwrap_or((&rest[start + 1..end], "1"));
            let kind = match name {
                "w" => types[0].doubled(),
                _ => name.parse().map_or_else(|_| Kind::named(name).unwrap(), |index: usize| types[index]),
            };
            let (prefix, list) =
                if rest[start..].starts_with('$') { ("%in", &mut inputs) } else { ("%out", &mut outputs) };
            let registers = (0..count.parse().unwrap()).map(|_: usize| {
                list.push(kind);
                format!("{prefix}{}", list.len() - 1)
            });
            code += &(rest[..start].to_owned() + &registers.collect::<Vec<_>>().join(", "));
            rest = &rest[end..];
        }
        Self { text: text.into(), allows_any_nan: text.starts_with('~'), code: code + rest, inputs, outputs }
    }

    /// A kernel over a table of words: two columns of cells, then one for each input and each output.
    pub fn kernel(&self, name: &str) -> String {
        let (mut before, mut after) = (String::new(), String::new());
        let inputs = self.inputs.iter().enumerate().map(|(index, kind)| (format!("%in{index}"), kind));
        let outputs = self.outputs.iter().enumerate().map(|(index, kind)| (format!("%out{index}"), kind));
        for (column, (register, kind)) in inputs.chain(outputs).enumerate() {
            let word = format!("[%row+{}]", 8 * THREADS * (2 + column));
            // The positions of bit fields are words.
            let bits = if self.text.starts_with("bf") {
                kind.bits.max(32)
            } else {
                (kind.bits * kind.lanes).max(16)
            };
            let (ty, load, store) = match kind.bits {
                1 => (
                    "pred".into(),
                    format!("ld.global.b32 %t1, {word}; setp.ne.b32 {register}, %t1, 0;"),
                    format!("@{register} st.global.b32 {word}, 1;"),
                ),
                _ => (
                    format!("b{bits}"),
                    format!("ld.global.b{bits} {register}, {word};"),
                    format!("st.global.b{bits} {word}, {register};"),
                ),
            };
            writeln!(before, ".reg .{ty} {register};").unwrap();
            if column < self.inputs.len() { writeln!(before, "{load}") } else { writeln!(after, "{store}") }
                .unwrap();
        }
        let places = "mov.u32 %own, tiles; mad.lo.u32 %own, %t0, 32, %own; and.b32 %tile, %t0, -32; mov.u32 %t0, tiles;
            mad.lo.u32 %tile, %tile, 32, %t0;
            mad.wide.u32 %cell, %t1, 8, %row;";
        let places =
            if ["%own", "%tile", "%cell"].iter().any(|name| self.code.contains(name)) { places } else { "" };
        format!(
            ".entry {name}(.param .u64 table) {{
            .shared .align 128 .b8 tiles[{}]; .reg .b32 %t<2>, %own, %tile; .reg .b64 %row, %cell;
            ld.param.u64 %row, [table]; mov.u32 %t0, %tid.x; mov.u32 %t1, %ctaid.x; mad.lo.u32 %t1, %t1, {BLOCK}, %t0;
            mad.wide.u32 %row, %t1, 8, %row; {places}
            {before}{}\n{after}}}\n",
            32 * BLOCK,
            self.code
        )
    }

    pub fn operands(&self) -> Vec<Vec<u64>> {
        (0..).zip(&self.inputs).map(|(index, kind)| kind.column(index)).collect()
    }

    /// Each output's column.
    pub fn run(&self, device: Device<'_>, operands: &[Vec<u64>]) -> Result<Vec<u64>, String> {
        let mut table = vec![0; 16 * THREADS];
        operands.iter().flatten().for_each(|word| table.extend_from_slice(&word.to_le_bytes()));
        let start = table.len();
        table.extend(vec![0; 8 * THREADS * self.outputs.len()]);
        let table =
            device(&(HEADER.to_owned() + &self.kernel("test")), [THREADS as u32 / BLOCK, BLOCK], &table)?;
        let mut words: Vec<_> =
            table[start..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        for (column, kind) in words.chunks_mut(THREADS).zip(&self.outputs).filter(|_| self.allows_any_nan) {
            column.iter_mut().for_each(|word| *word = kind.without_payloads(*word));
        }
        Ok(words)
    }

    pub fn key(&self) -> String {
        hash(self.text.bytes().map(u64::from))
    }

    /// How the CPU's results differ from these.
    pub fn difference(&self, operands: &[Vec<u64>], expected: &[u64]) -> Option<String> {
        let found = match self.run(&cpu, operands) {
            Ok(found) => found,
            Err(error) => return Some(format!("{}: {error}", self.text)),
        };
        let wrong: Vec<_> = (0..found.len()).filter(|&index| found[index] != expected[index]).collect();
        let example = |&index: &usize| {
            let operands: Vec<_> = operands.iter().take(4).map(|column| column[index % THREADS]).collect();
            format!("{operands:x?} gives {:x}, not {:x}", found[index], expected[index])
        };
        let (first, last) = (example(wrong.first()?), example(wrong.last()?));
        Some(format!("{}: {} wrong; {first}; {last}", self.text, wrong.len()))
    }
}

pub fn hash(words: impl Iterator<Item = u64>) -> String {
    format!("{:08x}", words.fold(0, |hash, word| mix(hash ^ word)) as u32)
}

#[test]
fn every_form_gives_what_a_gpu_gave() {
    let record: HashMap<_, _> =
        include_str!("hopper.txt").lines().filter_map(|line| line.split_once(' ')).collect();
    let problems = complaints(&all(), |form| {
        let found = form.run(&cpu, &form.operands()).map(|words| hash(words.into_iter()));
        let expected = record.get(&form.key()[..]);
        (found.as_deref().ok() != expected.copied() || found.is_err())
            .then(|| format!("{}: {found:?}, not {expected:?}", form.text))
    });
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}
