//! Tensor cores: where fragments keep their elements, and the product of a warp's fragments.
//!
//! Lane `l` is in *quad* `l / 4`, at *place* `l % 4`. A fragment is a list of tiles of eight *lines*, one
//! for each quad: rows of `A` and `C`, columns of `B`. Each lane holds a run of its quad's line.

use warpline_ir::{WARP_SIZE, WarpValues};

use super::float::{Exact, Format, Rounding, power_of_two};
use crate::mnemonic::{Class, Scalar};

const LANES: usize = WARP_SIZE as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    A,
    B,
    Accumulator,
}

/// The share of a matrix that each lane holds.
#[derive(Clone, Copy)]
pub struct Fragment {
    pub role: Role,
    pub element: Scalar,
    pub lines: usize,
    /// The elements in a line.
    pub length: usize,
    /// Any beyond those that the matrix needs repeat the first.
    pub registers: usize,
    /// For Volta's four products of 8 x 8 x 4: whether a lane's elements lie along a line.
    volta: Option<bool>,
}

impl Fragment {
    /// A fragment for a product of `m` x `k` by `k` x `n`, if that fills whole tiles.
    pub fn new(role: Role, element: Scalar, [m, n, k]: [usize; 3]) -> Option<Self> {
        let (lines, length) = match role {
            Role::A => (m, k),
            Role::B => (n, k),
            Role::Accumulator => (m, n),
        };
        let mut fragment = Self { role, element, lines, length, registers: 0, volta: None };
        fragment.registers = lines * length / LANES / fragment.per_register();
        let is_tiled = lines.is_multiple_of(8) && length.is_multiple_of(4 * fragment.run());
        (is_tiled && fragment.registers != 0 && element.bits <= 64).then_some(fragment)
    }

    /// A fragment of `mma.m8n8k4` on `.f16`, in which the matrices of four products follow each other.
    pub fn volta(role: Role, element: Scalar, along_lines: bool) -> Self {
        let length = if role == Role::Accumulator { 8 } else { 4 };
        let registers = length * element.bits as usize / 32;
        Self { role, element, lines: 32, length, registers, volta: Some(along_lines) }
    }

    pub fn per_register(&self) -> usize {
        (32 / self.element.bits as usize).max(1)
    }

    /// The adjacent elements that a lane holds of one tile.
    pub fn run(&self) -> usize {
        if self.role == Role::Accumulator { 2 } else { self.per_register() }
    }

    /// The elements of each lane, without those that repeat.
    pub fn elements(&self) -> usize {
        self.lines * self.length / LANES
    }

    /// The line of one of a lane's elements, and its index in that line.
    pub fn place(&self, lane: usize, index: usize) -> (usize, usize) {
        let (quad, place, run) = (lane / 4, lane % 4, self.run());
        if let Some(along_lines) = self.volta {
            let first = 8 * (quad % 4) + 4 * (quad / 4);
            return match along_lines {
                _ if self.element.bits == 32 => (first + (lane & 1) + (index & 2), (index & 5) + (lane & 2)),
                true => (first + place, index),
                false => (first + index, place),
            };
        }
        let (tile, down, across) = (index / run, self.lines / 8, self.length / (4 * run));
        let (line, along) =
            if self.role == Role::B { (tile / across, tile % across) } else { (tile % down, tile / down) };
        (8 * line + quad, (4 * along + place) * run + index % run)
    }

    /// Each element of the warp: its lane, its register, its first bit there, and its index in the matrix.
    fn table(&self) -> Vec<[u16; 4]> {
        let entry = |(lane, index)| {
            let ((line, along), per_register) = (self.place(lane, index), self.per_register());
            let bit = index % per_register * self.element.bits as usize;
            [lane, index / per_register, bit, line * self.length + along].map(|number| number as u16)
        };
        (0..LANES).flat_map(|lane| (0..self.elements()).map(move |index| (lane, index))).map(entry).collect()
    }
}

/// `D = A * B + C`
pub struct Product {
    /// `A`, `B`, `C` and `D`, each with its [`Fragment::table`].
    operands: [(Fragment, Vec<[u16; 4]>); 4],
    arithmetic: Arithmetic,
}

#[derive(Clone, Copy)]
pub struct Arithmetic {
    /// For `.f64`.
    pub rounding: Rounding,
    /// Whether an integer sum saturates.
    pub saturates: bool,
    /// Whether single bits are combined by exclusive or.
    pub exclusive: bool,
}

/// The bits below the greatest term's leading one that Hopper's adder keeps of each term.
const ADDER_BITS: i32 = 25;

impl Product {
    pub fn new(fragments: [Fragment; 4], arithmetic: Arithmetic) -> Self {
        Self { operands: fragments.map(|fragment| (fragment, fragment.table())), arithmetic }
    }

    /// Takes the registers of `A`, `B` and `C`, and gives those of `D`.
    pub fn run(&self, mut registers: &[WarpValues], results: &mut [WarpValues]) {
        let [a, b, c] = [0, 1, 2].map(|operand| {
            let (fragment, table) = &self.operands[operand];
            let own = registers.split_off(..fragment.registers).expect("the lifter passes every register");
            let mut matrix = vec![0.0; table.len()];
            for &[lane, register, bit, index] in table {
                matrix[usize::from(index)] =
                    value(fragment.element, own[usize::from(register)][usize::from(lane)] >> bit);
            }
            matrix
        });
        let [(left, _), (right, _), (addend, _), (result, table)] = &self.operands;
        let exponents =
            |matrix: &[f64], ty| matrix.iter().map(|&value| exponent(value, ty)).collect::<Vec<_>>();
        let (left_exponents, right_exponents) = (exponents(&a, left.element), exponents(&b, right.element));
        for &[lane, register, bit, index] in table {
            let (index, depth) = (usize::from(index), left.length);
            let (row, column) = (index / result.length, index % result.length);
            let column = if result.volta.is_some() { row / 8 * 8 + column } else { column };
            let (rows, columns) = (row * depth..(row + 1) * depth, column * depth..(column + 1) * depth);
            let terms = a[rows.clone()].iter().zip(&b[columns.clone()]);
            let bits = match result.element.format() {
                None => self.integer_sum(terms, c[index]),
                Some(Format::F64) => terms.fold(c[index].to_bits(), |sum, (&a, &b)| {
                    let rounding = self.arithmetic.rounding;
                    Format::F64.encode(
                        Exact::product(a, b).plus(f64::from_bits(sum), rounding),
                        rounding,
                        false,
                    )
                }),
                // Hopper has no tensor core for this shape, and adds in `f32`.
                Some(format) if result.volta.is_some() => {
                    let sum = terms.fold(0f32, |sum, (a, b)| sum + (a * b) as f32);
                    format.nearest((sum + c[index] as f32).into())
                }
                Some(format) => {
                    let exponents =
                        left_exponents[rows].iter().zip(&right_exponents[columns]).map(|(a, b)| a + b);
                    let terms = terms.map(|(a, b)| a * b).zip(exponents);
                    if left.element.bits == 8 {
                        sum_in_halves(terms, c[index], format)
                    } else {
                        aligned_sum(terms, (c[index], exponent(c[index], addend.element)), format)
                    }
                }
            };
            results[usize::from(register)][usize::from(lane)] |= bits << bit;
        }
    }

    fn integer_sum<'a>(&self, terms: impl Iterator<Item = (&'a f64, &'a f64)>, addend: f64) -> u64 {
        let term = |(a, b): (&f64, &f64)| if self.arithmetic.exclusive { (a - b).abs() } else { a * b };
        let sum = terms.map(term).sum::<f64>() + addend;
        u64::from(if self.arithmetic.saturates { sum as i32 as u32 } else { sum as i64 as u32 })
    }
}

/// The element in the low bits.
fn value(ty: Scalar, bits: u64) -> f64 {
    let unused = 64 - ty.bits;
    match ty.class {
        Class::Float(format) => format.decode(bits >> format.padding()),
        Class::Signed => ((bits << unused) as i64 >> unused) as f64,
        _ => (bits << unused >> unused) as f64,
    }
}

/// The exponent that a float is stored with, and one below all others for a zero. Bytes are widened to `.f16`.
fn exponent(value: f64, ty: Scalar) -> i32 {
    let least = ty.format().filter(|_| ty.bits > 8).unwrap_or(Format::F16).least_exponent();
    if value == 0.0 { -400 } else { ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(least, 128) }
}

/// A term of a sum, with its exponent before it is normalised.
type Summand = (f64, i32);

/// Adds as a tensor core does: each term is cut off at a fixed distance below the greatest exponent, and
/// only their total is rounded.
fn aligned_sum(products: impl Iterator<Item = Summand> + Clone, addend: Summand, format: Format) -> u64 {
    let scale =
        power_of_two(ADDER_BITS - products.clone().fold(addend.1, |greatest, term| greatest.max(term.1)));
    let cut = |term: f64| (term * scale) as i64;
    let (total, plain) = products.fold((cut(addend.0), addend.0), |(total, plain), (term, _)| {
        (total.wrapping_add(cut(term)), plain + term)
    });
    let sum = if plain.is_finite() { total as f64 / scale } else { plain };
    let overflows = sum.abs() >= power_of_two(128);
    let rounding = if format == Format::F32 && !overflows { Rounding::Zero } else { Rounding::Nearest };
    Some(format.encode(sum.into(), rounding, false)).filter(|&bits| bits != format.sign()).unwrap_or(0)
}

/// Hopper multiplies 8-bit floats as two products of `.f16`, one for each half of the registers, and then
/// adds `C`.
fn sum_in_halves(products: impl Iterator<Item = Summand> + Clone, addend: f64, format: Format) -> u64 {
    let sum = [0, 2].into_iter().fold(0.0, |sum, half| {
        let own = products.clone().enumerate().filter(|(index, _)| index & 2 == half).map(|(_, term)| term);
        format.decode(aligned_sum(
            own,
            (sum, exponent(sum, Scalar::new(Class::Float(format), format.room()))),
            format,
        ))
    });
    format.encode(Exact::from(sum).plus(addend, Rounding::Nearest), Rounding::Nearest, false)
}
