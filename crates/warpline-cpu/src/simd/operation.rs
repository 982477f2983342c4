//! An arithmetic instruction in its three forms: on uniform values, on affine ones, and on vectors.

use warpline_ir::{Op, Type};

use super::element::Source;
use super::{Element, InstructionSet, Loops, arithmetic, versions};
use crate::lanes::{Affine, CHUNK, Mask, Register, Rule, Shape, Vector, set_bits};

/// Writes the given chunks of a vector. The sources must be good. One may be the result itself, if
/// their elements have the same size.
type Loop = unsafe fn(result: *mut u8, sources: &[Source; 3], chunks: u32);

/// A function of up to three values, for one lane and for many. Both come from one closure, so a
/// result never depends on the form that its arguments took.
#[derive(Clone, Copy)]
pub struct Forms {
    scalar: fn(u64, u64, u64) -> u64,
    vector: Loop,
}

/// An arithmetic instruction on particular types.
#[derive(Clone, Copy)]
pub struct Operation {
    forms: Forms,
    rule: Rule,
    /// The type of any argument that is affine.
    integer: Type,
}

/// A few instructions that often come together, as one.
#[derive(Clone, Copy)]
pub enum Idiom {
    /// The address of an element, from an unsigned 32-bit index, a uniform base and this shift.
    Address { shift: u8 },
    /// The first of two floats if it is the greater, or else the lesser, and otherwise the second. With `keeps_nan`,
    /// it is also the first if that is equal or NaN.
    Extreme { is_max: bool, keeps_nan: bool },
}

impl Operation {
    /// An idiom whose first argument has type `input`.
    pub fn of_idiom(idiom: Idiom, input: Type, set: InstructionSet) -> Self {
        let rule = if let Idiom::Address { shift } = idiom { Rule::Address(shift) } else { Rule::Never };
        Self { forms: arithmetic::idiom(idiom, input, set), rule, integer: input }
    }

    /// An arithmetic instruction that the verifier accepts, whose first argument has type `input`.
    pub fn new(op: &Op, input: Type, output: Type, set: InstructionSet) -> Self {
        let integer = if *op == Op::Select { output } else { input };
        Self { forms: arithmetic::forms(op, input, output, set), rule: Rule::of(op, input, output), integer }
    }

    /// The result for uniform arguments. Those that the instruction lacks are always uniform.
    #[inline(always)]
    pub fn on_uniform(&self, a: u64, b: u64, c: u64) -> u64 {
        (self.forms.scalar)(a, b, c)
    }

    /// Whether the result is made of an argument as it is, so that no loop is needed.
    #[inline(always)]
    pub fn chooses(&self, a: &Register, b: &Register) -> bool {
        matches!(
            (self.rule, a, b),
            (Rule::Select | Rule::DecidedBy(_), Register::Uniform(_), _)
                | (Rule::DecidedBy(_), _, Register::Uniform(_))
                | (Rule::Address(_), ..)
        )
    }

    /// The result, if it is affine by one of the everyday rules.
    #[inline(always)]
    pub fn on_affine(&self, a: &Register, b: &Register, shape: &Shape) -> Option<Affine> {
        self.rule.quick(a, b, shape)
    }

    /// Writes the result for the lanes of the mask.
    ///
    /// # Safety
    ///
    /// The sources' vectors are still alive. The result is a vector's bytes, and if that is a source
    /// too, their elements have the same size.
    #[inline(always)]
    pub unsafe fn on_vectors(&self, result: *mut u8, sources: &[Source; 3], mask: &Mask) {
        // SAFETY: the contract is the caller's.
        unsafe { (self.forms.vector)(result, sources, mask.chunks()) }
    }

    /// The result in the lanes of the mask, for arguments of any form.
    #[inline(never)]
    pub fn apply(&self, arguments: [&Register; 3], mask: &Mask, shape: &Shape, loops: &Loops) -> Register {
        if let [&Register::Uniform(a), &Register::Uniform(b), &Register::Uniform(c)] = arguments {
            return Register::Uniform(self.on_uniform(a, b, c));
        }
        let by_rule = self.rule.other(arguments, shape);
        by_rule
            .or_else(|| self.on_affine(arguments[0], arguments[1], shape).map(Register::from))
            .unwrap_or_else(|| {
                let mut expanded = [const { None }; 3];
                let sources = std::array::from_fn(|index| {
                    Source::of(arguments[index]).unwrap_or_else(|| {
                        Source::lanes(expanded[index].insert(loops.vector(
                            arguments[index],
                            self.integer,
                            mask,
                            shape,
                        )))
                    })
                });
                let result = Vector::stale();
                // SAFETY: the arguments and their expansions live to the end, and the result is apart
                // from them.
                unsafe { self.on_vectors(result.bytes(), &sources, mask) };
                Register::Vector(result)
            })
    }
}

/// A function of one lane's arguments, as a type with no data, so that loops can be generic over it.
pub trait Lanewise<A, B, C, R>: Fn(A, B, C) -> R + Copy + 'static {}

impl<A, B, C, R, F: Fn(A, B, C) -> R + Copy + 'static> Lanewise<A, B, C, R> for F {}

/// The one value of a closure type that captures nothing.
#[inline(always)]
fn instance<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: the type has no bytes, and the constructors of `Forms` were each given a value of it.
    unsafe { *std::ptr::dangling() }
}

impl Forms {
    /// From a function of three values.
    pub fn ternary<A: Element, B: Element, C: Element, R: Element, F: Lanewise<A, B, C, R>>(
        set: InstructionSet,
        _: F,
    ) -> Self {
        Self { scalar: scalar::<A, B, C, R, F>, vector: lanewise::<A, B, C, R, F, false>(set) }
    }

    /// From a function of one value.
    pub fn unary<A: Element, R: Element>(set: InstructionSet, f: impl Fn(A) -> R + Copy + 'static) -> Self {
        Self::ternary(set, move |a, (), ()| f(a))
    }

    /// Like [`unary`](Self::unary), for a function that deserves wide registers though a type is narrow.
    pub fn heavy<A: Element, R: Element>(set: InstructionSet, f: impl Fn(A) -> R + Copy + 'static) -> Self {
        fn of<A: Element, R: Element, F: Lanewise<A, (), (), R>>(set: InstructionSet, _: F) -> Forms {
            Forms { scalar: scalar::<A, (), (), R, F>, vector: lanewise::<A, (), (), R, F, true>(set) }
        }
        of(set, move |a, (), ()| f(a))
    }

    /// From a function of two values.
    pub fn binary<A: Element, R: Element>(
        set: InstructionSet,
        f: impl Fn(A, A) -> R + Copy + 'static,
    ) -> Self {
        Self::ternary(set, move |a, b, ()| f(a, b))
    }

    /// From a function that SIMD cannot speed up, or that is too rare to compile three times. A
    /// function of one value ignores its second.
    pub fn serial<A: Element, F: Fn(A, A) -> A + Copy + 'static>(_: F) -> Self {
        Self {
            scalar: |a, b, _| instance::<F>()(A::from_bits(a), A::from_bits(b)).bits(),
            // SAFETY: the contract is that of `Loop`.
            vector: |result, sources, chunks| unsafe {
                serial::<A>(instance::<F>(), result, sources, chunks)
            },
        }
    }

    /// From a function of two 64-bit values, and a faster one that agrees with it below `2^BITS`.
    pub fn with_small_case<const BITS: u32, F, G>(set: InstructionSet, _any: F, _small: G) -> Self
    where
        F: Fn(u64, u64) -> u64 + Copy + 'static,
        G: Fn(u64, u64) -> u64 + Copy + 'static,
    {
        Self { scalar: |a, b, _| instance::<F>()(a, b), vector: small_or_any::<BITS, F, G>(set) }
    }
}

fn scalar<A: Element, B: Element, C: Element, R: Element, F: Lanewise<A, B, C, R>>(
    a: u64,
    b: u64,
    c: u64,
) -> u64 {
    instance::<F>()(A::from_bits(a), B::from_bits(b), C::from_bits(c)).bits()
}

/// Computes a chunk into a local, so that the compiler need not fear that it overlaps an argument.
#[inline(always)]
fn map<A: Copy, B: Copy, C: Copy, R: Element>(
    a: &[A; CHUNK],
    b: &[B; CHUNK],
    c: &[C; CHUNK],
    f: impl Fn(A, B, C) -> R,
) -> [R; CHUNK] {
    let mut result = [R::from_bits(0); CHUNK];

    let mut lane = 0;
    while lane < CHUNK {
        result[lane] = f(a[lane], b[lane], c[lane]);
        lane += 1;
    }
    result
}

/// Whether a loop works on lanes of 32 bits or more. A chunk of narrower ones takes few registers even
/// in the baseline.
const fn has_wide_lanes<A, B, R>() -> bool {
    if size_of::<B>() == 0 { size_of::<A>() > 2 && size_of::<R>() > 2 } else { size_of::<B>() > 2 }
}

versions! {
    fn lanewise[A: Element, B: Element, C: Element, R: Element, F: Lanewise<A, B, C, R>, const HEAVY: bool]
    [A, B, C, R, F, HEAVY](result: *mut u8, sources: &[Source; 3], chunks: u32) as Loop,
    wide if HEAVY || has_wide_lanes::<A, B, R>(), WIDTH => {
        let splats = (sources[0].splat::<A>(), sources[1].splat::<B>(), sources[2].splat::<C>());
        let mut readers =
            (sources[0].reader(&splats.0), sources[1].reader(&splats.1), sources[2].reader(&splats.2));
        // The compiler copies the loop for each mix of uniform and vector arguments. On x86-64 the
        // baseline is too seldom used to be worth that build time.
        if cfg!(target_arch = "x86_64") && WIDTH == 16 {
            readers = std::hint::black_box(readers);
        }
        let (a, b, c) = readers;
        let mut rest = chunks;
        while rest != 0 {
            let index = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            let chunk = map(a.chunk(index), b.chunk(index), c.chunk(index), instance::<F>());
            result.cast::<[R; CHUNK]>().add(index).write(chunk);
        }
    }
}

versions! {
    fn small_or_any[const BITS: u32, F: Fn(u64, u64) -> u64 + Copy, G: Fn(u64, u64) -> u64 + Copy][BITS, F, G]
    (result: *mut u8, sources: &[Source; 3], chunks: u32) as Loop, wide if true, _WIDTH => {
        let splats = (sources[0].splat::<u64>(), sources[1].splat::<u64>());
        let (a, b) = (sources[0].reader(&splats.0), sources[1].reader(&splats.1));
        for index in set_bits(chunks) {
            let (a, b) = (a.chunk(index), b.chunk(index));
            let mut any = 0;
            for lane in 0..CHUNK {
                any |= a[lane] | b[lane];
            }
            if any >> BITS == 0 {
                let chunk = map(a, b, &[(); CHUNK], |a, b, ()| instance::<G>()(a, b));
                result.cast::<[u64; CHUNK]>().add(index).write(chunk);
            } else {
                serial::<u64>(instance::<F>(), result, sources, 1 << index);
            }
        }
    }
}

/// # Safety
///
/// As for [`Loop`].
#[inline(never)]
unsafe fn serial<A: Element>(f: impl Fn(A, A) -> A, result: *mut u8, sources: &[Source; 3], chunks: u32) {
    let splats = (sources[0].splat::<A>(), sources[1].splat::<A>());
    // What the compiler cannot see, it cannot unroll the loop for or make copies of it for.
    let (a, b, count) =
        std::hint::black_box((sources[0].reader(&splats.0), sources[1].reader(&splats.1), CHUNK));
    for index in set_bits(chunks) {
        for lane in 0..count {
            // SAFETY: the sources are good, and each lane is read before it is written.
            unsafe {
                let value = f(a.chunk(index)[lane], b.chunk(index)[lane]);
                result.cast::<A>().add(index * CHUNK + lane).write(value);
            }
        }
    }
}
