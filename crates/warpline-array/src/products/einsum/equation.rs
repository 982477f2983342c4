//! Reads the subscripts of an `einsum`, and fits them to its operands' shapes.

use warpline_runtime::backend::error;
use warpline_runtime::{Error, ErrorKind, Result};

use crate::array::checked_shape;

/// The number of an index.
pub(super) type Index = usize;

/// Which index each axis has.
pub(super) struct Equation {
    pub operands: Vec<Vec<Index>>,
    pub output: Vec<Index>,
    /// Each index's length. An operand may have 1 in its place.
    pub lengths: Vec<usize>,
}

/// In the order of an implicit output.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis that `...` stands for: -1 is the last of those.
    Elided(isize),
    Letter(char),
}

impl Label {
    fn describe(self) -> String {
        match self {
            Self::Elided(_) => "an axis of `...`".to_owned(),
            Self::Letter(letter) => format!("`{letter}`"),
        }
    }
}

/// The letters of one operand or of the output, and how many come before its `...`.
struct Term {
    letters: Vec<char>,
    ellipsis: Option<usize>,
}

impl Term {
    fn labels(&self, elided: usize) -> Vec<Label> {
        let mut labels: Vec<_> = self.letters.iter().map(|&letter| Label::Letter(letter)).collect();
        if let Some(place) = self.ellipsis {
            labels.splice(place..place, (-(elided as isize)..0).map(Label::Elided));
        }
        labels
    }
}

struct Reader<'a> {
    subscripts: &'a str,
    shapes: &'a [&'a [usize]],
}

impl Reader<'_> {
    fn refuse(&self, kind: ErrorKind, why: &str, help: &str) -> Error {
        let headline = format!("`einsum` cannot apply {:?} to the shapes {:?}", self.subscripts, self.shapes);
        error(kind, headline, &[("why", why), ("help", help)])
    }

    fn malformed(&self, why: &str) -> Error {
        let help = "write a letter for each axis and a comma between operands, as in \"...ij,jk->...ik\"";
        self.refuse(ErrorKind::InvalidArgument, why, help)
    }

    fn term(&self, text: &str) -> Result<Term> {
        let letters = |part: &str| part.chars().filter(|letter| !letter.is_whitespace()).collect::<Vec<_>>();
        let term = match text.split_once("...") {
            Some((before, after)) => Term {
                letters: [letters(before), letters(after)].concat(),
                ellipsis: Some(letters(before).len()),
            },
            None => Term { letters: letters(text), ellipsis: None },
        };
        match term.letters.iter().find(|letter| !letter.is_alphabetic()) {
            Some('.') => Err(self.malformed(&format!("{text:?} has a `.` that is not part of one `...`"))),
            Some(other) => Err(self.malformed(&format!("{text:?} has `{other}`, which is no letter"))),
            None => Ok(term),
        }
    }

    fn operands(&self, text: &str) -> Result<Vec<Vec<Label>>> {
        let terms =
            text.split(',').map(|text| Ok((text.trim(), self.term(text)?))).collect::<Result<Vec<_>>>()?;
        if terms.len() != self.shapes.len() {
            let why = format!(
                "the subscripts are for {} operands, and there are {}",
                terms.len(),
                self.shapes.len()
            );
            return Err(self.malformed(&why));
        }
        let fit = |(number, ((text, term), shape)): (usize, (&(&str, Term), &&[usize]))| {
            let elided = shape.len().checked_sub(term.letters.len());
            elided
                .filter(|&elided| elided == 0 || term.ellipsis.is_some())
                .map(|elided| term.labels(elided))
                .ok_or_else(|| {
                    let why = format!(
                        "operand {number} has {} axes, and {text:?} names {}",
                        shape.len(),
                        term.letters.len()
                    );
                    self.refuse(
                        ErrorKind::Shape,
                        &why,
                        "give each axis a letter, or let `...` stand for the others",
                    )
                })
        };
        terms.iter().zip(self.shapes).enumerate().map(fit).collect()
    }

    /// `all` has the label of each axis of each operand, sorted.
    fn output(&self, text: Option<&str>, all: &[Label]) -> Result<Vec<Label>> {
        let is_elided = |label: &Label| matches!(label, Label::Elided(_));
        let runs = all.chunk_by(PartialEq::eq);
        let Some(text) = text else {
            return Ok(runs.filter(|run| run.len() == 1 || is_elided(&run[0])).map(|run| run[0]).collect());
        };
        let (term, elided) = (self.term(text)?, runs.filter(|run| is_elided(&run[0])).count());
        if elided > 0 && term.ellipsis.is_none() {
            return Err(self.malformed("`...` stands for some axes, and the output has no `...` for them"));
        }
        let labels = term.labels(elided);
        for (place, label) in labels.iter().enumerate() {
            if labels[..place].contains(label) {
                return Err(self.malformed(&format!("the output has {} twice", label.describe())));
            } else if !all.contains(label) {
                return Err(
                    self.malformed(&format!("the output has {}, and no operand does", label.describe()))
                );
            }
        }
        Ok(labels)
    }

    fn length(&self, label: Label, operands: &[Vec<Label>]) -> Result<usize> {
        let mut known: Option<(usize, usize)> = None;
        for (number, (labels, shape)) in operands.iter().zip(self.shapes).enumerate() {
            let mut own = None;
            for (_, &len) in labels.iter().zip(*shape).filter(|(other, _)| **other == label) {
                // A diagonal is not broadcast.
                let rival = own.replace((number, len)).or(known.filter(|_| len != 1));
                if let Some((other, other_len)) = rival.filter(|rival| rival.1 != len) {
                    let name = label.describe();
                    let why = format!(
                        "{name} has length {other_len} in operand {other}, and {len} in operand {number}"
                    );
                    let help = "an index has one length throughout, but for operands in which that is 1";
                    return Err(self.refuse(ErrorKind::Shape, &why, help));
                }
            }
            known = known.or(own.filter(|own| own.1 != 1));
        }
        Ok(known.map_or(1, |known| known.1))
    }
}

impl Equation {
    pub fn new(subscripts: &str, shapes: &[&[usize]]) -> Result<Self> {
        let reader = Reader { subscripts, shapes };
        let (inputs, output) =
            subscripts.split_once("->").map_or((subscripts, None), |(inputs, output)| (inputs, Some(output)));
        let operands = reader.operands(inputs)?;
        let mut labels = operands.concat();
        warpline_ir::sort_by_key(&mut labels, |&label| match label {
            Label::Elided(place) => [0, place as u64],
            Label::Letter(letter) => [1, letter.into()],
        });
        let output = reader.output(output, &labels)?;
        labels.dedup();
        let number = |term: &Vec<Label>| -> Vec<Index> {
            term.iter().map(|label| labels.partition_point(|other| other < label)).collect()
        };
        let lengths = labels.iter().map(|&label| reader.length(label, &operands)).collect::<Result<_>>()?;
        let equation =
            Self { operands: operands.iter().map(number).collect(), output: number(&output), lengths };
        checked_shape(&equation.shape(&equation.output)).map(|_| equation)
    }

    pub fn shape(&self, indices: &[Index]) -> Vec<usize> {
        indices.iter().map(|&index| self.lengths[index]).collect()
    }
}
