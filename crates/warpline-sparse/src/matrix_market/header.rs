//! What the start of a file declares.

use std::fmt;

use warpline_lang::Complex;

/// What a file's numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Values {
    /// One number for each entry.
    Real,
    /// One whole number for each entry.
    Integer,
    /// A real and an imaginary part for each entry.
    Complex,
    /// Only the places. Each is read as 1.
    Pattern,
}

/// Which elements a file leaves out. With any but `General`, it has only one triangle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symmetry {
    /// None.
    #[default]
    General,
    /// `a[j, i]` is `a[i, j]`.
    Symmetric,
    /// `a[j, i]` is `-a[i, j]`, and the diagonal is zero.
    SkewSymmetric,
    /// `a[j, i]` is the conjugate of `a[i, j]`.
    Hermitian,
}

/// What a file says about its matrix.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// The number of entries in the file, without those that the symmetry gives.
    pub entries: usize,
    /// Whether the format is `array`, which lists every element, and not `coordinate`.
    pub is_dense: bool,
    /// What the numbers are, which the format calls the field.
    pub values: Values,
    /// Which elements are left out.
    pub symmetry: Symmetry,
}

/// The first word for each is the one that is written.
pub(super) const FORMATS: &[(&str, bool)] = &[("coordinate", false), ("array", true)];
pub(super) const VALUES: &[(&str, Values)] = &[
    ("real", Values::Real),
    ("integer", Values::Integer),
    ("complex", Values::Complex),
    ("pattern", Values::Pattern),
    ("double", Values::Real),
    ("unsigned-integer", Values::Integer),
];
pub(super) const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::SkewSymmetric),
    ("hermitian", Symmetry::Hermitian),
];

pub(super) fn word<V: PartialEq>(words: &[(&'static str, V)], value: V) -> &'static str {
    words.iter().find(|(_, meaning)| *meaning == value).expect("each value has a word").0
}

impl Symmetry {
    /// The element opposite one with this value.
    pub(super) fn mirror(self, value: Complex<f64>) -> Complex<f64> {
        match self {
            Self::General | Self::Symmetric => value,
            Self::SkewSymmetric => -value,
            Self::Hermitian => value.conj(),
        }
    }

    /// The first row of a column that a file has.
    pub(super) fn first_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric | Self::Hermitian => column,
            Self::SkewSymmetric => column + 1,
        }
    }

    /// The places of an `array` file's elements, in its order.
    pub(super) fn dense_places(self, [rows, columns]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
        let columns = if rows == 0 { 0 } else { columns };
        (0..columns).flat_map(move |column| (self.first_row(column)..rows).map(move |row| [row, column]))
    }

    pub(super) fn dense_len(self, [rows, columns]: [usize; 2]) -> usize {
        match self {
            Self::General => rows * columns,
            Self::Symmetric | Self::Hermitian => rows * (rows + 1) / 2,
            Self::SkewSymmetric => rows * rows.saturating_sub(1) / 2,
        }
    }
}

/// The word that a file has.
impl fmt::Display for Symmetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(word(SYMMETRIES, *self))
    }
}
