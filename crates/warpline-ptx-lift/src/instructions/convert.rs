//! `cvt`, between integers and floats of every format.

use warpline_ir::{Conversion, Type, UnaryOp};

use super::float::{narrow, rectify, saturate, widen};
use crate::code::Term;
use crate::error::Outcome;
use crate::function::Lifter;
use crate::host::float::{Exact, Format, Rounding};
use crate::mnemonic::Scalar;

/// The modifiers of a conversion.
#[derive(Clone, Copy)]
struct Modes {
    rounding: Rounding,
    /// The rounding to an integer.
    whole: Option<UnaryOp>,
    ftz: bool,
    sat: bool,
    relu: bool,
    finite: bool,
}

/// Clamps an integer to the range of a type.
fn clamp(mut value: Term<'_>, from: Scalar, to: Scalar) -> Term<'_> {
    let magnitude = |ty: Scalar| ty.bits - u32::from(ty.is_signed());
    let greatest = u64::MAX >> (64 - magnitude(to));
    if from.is_signed() && (!to.is_signed() || to.bits < from.bits) {
        value = value.max(if to.is_signed() { !greatest } else { 0 }, true);
    }
    if magnitude(to) < magnitude(from) { value.min(greatest, from.is_signed()) } else { value }
}

/// Whether the IR has the format.
fn is_ordinary(format: Format) -> bool {
    matches!(format, Format::F16 | Format::BF16 | Format::F32 | Format::F64)
}

impl<'a> Lifter<'a, '_> {
    pub(super) fn convert(&mut self) -> Outcome {
        let packs = self.mnemonic.flag("pack");
        let (to, from) = (self.mnemonic.scalar()?, self.mnemonic.scalar()?);
        if to.bits.min(from.bits) < 2 || to.bits.max(from.bits) > 64 {
            return Err(self.mnemonic.unsupported());
        }
        let whole = [
            ("rni", UnaryOp::RoundEven),
            ("rzi", UnaryOp::Trunc),
            ("rmi", UnaryOp::Floor),
            ("rpi", UnaryOp::Ceil),
        ];
        let [ftz, sat, relu, finite] =
            ["ftz", "sat", "relu", "satfinite"].map(|word| self.mnemonic.flag(word));
        let rounding = self.mnemonic.rounding().unwrap_or(Rounding::Nearest);
        let modes = Modes { rounding, whole: self.mnemonic.choice(&whole), ftz, sat, relu, finite };
        if packs {
            return self.pack_integers(to);
        }
        let lanes = if from.lanes == to.lanes {
            let packed = self.input(1, from)?;
            let lane = |lane| {
                if from.lanes == 1 {
                    packed
                } else {
                    (packed >> u64::from(lane * from.bits)).cast(from.lane().storage())
                }
            };
            (0..from.lanes).map(lane).collect()
        } else {
            (1..=to.lanes as usize).rev().map(|index| self.input(index, from)).collect::<Outcome<Vec<_>>>()?
        };
        let mut lanes: Vec<_> =
            lanes.into_iter().map(|lane| self.convert_lane(lane, from.lane(), to.lane(), modes)).collect();
        if to.lanes > 1 {
            let placed = (0..)
                .zip(&lanes)
                .map(|(index, lane)| lane.cast(to.storage()) << (index * u64::from(to.bits)));
            lanes = placed.reduce(|low, high| low | high).into_iter().collect();
        }
        self.output(to, lanes[0])
    }

    /// `cvt.pack`
    fn pack_integers(&mut self, to: Scalar) -> Outcome {
        let bits = u64::from(to.bits.min(16));
        let [high, low] =
            self.inputs(Scalar::S32)?.map(|value| clamp(value, Scalar::S32, to) & ((1 << bits) - 1));
        let rest = if self.mnemonic.flag("b32") {
            self.input(3, Scalar::U32)? << (2 * bits)
        } else {
            self.code.word(0)
        };
        self.output(Scalar::U32, (high << bits) | low | rest)
    }

    fn convert_lane(&mut self, mut value: Term<'a>, from: Scalar, to: Scalar, modes: Modes) -> Term<'a> {
        // Rounding away from zero to `.f16`, a GPU does not flush first.
        if from.format() == Some(Format::F32) && to.format() != Some(Format::F16) {
            value = self.flush(value, Format::F32, modes.ftz);
        }
        let result = match (from.format(), to.format()) {
            (None, None) => {
                if modes.sat { clamp(value, from, to) } else { value }.resize(to.storage(), from.is_signed())
            }
            (Some(format), None) => to_integer(widen(value, format), to, modes.whole),
            (None, Some(format)) => self.integer_to_float(value, from, to, format, modes.rounding),
            (Some(source), Some(format)) => self.between_floats(value, source, to, format, modes),
        };
        let Some(format) = to.format() else { return result };
        let result = self.flush(result, format, modes.ftz && format == Format::F32);
        if modes.sat { saturate(result, format) } else { result }
    }

    fn integer_to_float(
        &self,
        value: Term<'a>,
        from: Scalar,
        to: Scalar,
        format: Format,
        rounding: Rounding,
    ) -> Term<'a> {
        let (ty, signed) = (value.ty(), from.is_signed());
        let conversion = if signed { Conversion::SignedToFloat } else { Conversion::UnsignedToFloat };
        if to.storage().is_float() && (rounding == Rounding::Nearest || from.bits < to.bits) {
            return value.convert(conversion, to.storage());
        }
        // What `f32` has to round is beyond the range of `f16`.
        if format == Format::F16 && rounding == Rounding::Nearest {
            return narrow(value.convert(conversion, Type::F32), format);
        }
        self.code.host(self.mnemonic.text, &[value], to.storage(), move |inputs| {
            let value = if signed { ty.signed(inputs[0]).into() } else { inputs[0].into() };
            format.encode(Exact::integer(value), rounding, false)
        })
    }

    fn between_floats(
        &self,
        mut value: Term<'a>,
        source: Format,
        to: Scalar,
        format: Format,
        modes: Modes,
    ) -> Term<'a> {
        if let Some(op) = modes.whole {
            value = narrow(widen(value, source).unary(op), source);
        }
        let is_direct = source == format || source == Format::F32 || format == Format::F32;
        let is_nearest = modes.rounding == Rounding::Nearest || to.bits > source.room();
        if is_ordinary(source) && is_ordinary(format) && is_direct && is_nearest && !modes.finite {
            let converted = match (source, format) {
                _ if source == format => value,
                (Format::F64, _) | (_, Format::F64) => value.convert(Conversion::FloatToFloat, to.storage()),
                _ => narrow(widen(value, source), format),
            };
            return if modes.relu { rectify(converted, format) } else { converted };
        }
        self.code.host(self.mnemonic.text, &[value], to.storage(), move |inputs| {
            let value = source.decode(inputs[0] >> source.padding());
            let value = if modes.relu && value <= 0.0 { 0.0 } else { value };
            format.encode(value.into(), modes.rounding, modes.finite) << format.padding()
        })
    }
}

/// It saturates. A NaN gives zero, or the sign bit alone if either type has 64 bits.
fn to_integer(value: Term<'_>, to: Scalar, whole: Option<UnaryOp>) -> Term<'_> {
    let rounded = whole.filter(|&op| op != UnaryOp::Trunc).map_or(value, |op| value.unary(op));
    let integer = rounded.convert(
        if to.is_signed() { Conversion::FloatToSigned } else { Conversion::FloatToUnsigned },
        to.storage(),
    );
    if value.ty() == Type::F64 || to.bits == 64 {
        integer.unless(value.is_nan(), 1 << (to.bits - 1))
    } else {
        integer
    }
}
