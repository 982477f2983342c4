//! An arithmetic instruction in its three forms: on uniform values, on affine ones, and on vectors.

use warpline_ir::{Op, Type};

use super::element::Source;
use super::{Element, InstructionSet, Loops, arithmetic, versions};
use crate::lanes::{CHUNK, Mask, Register, Rule, Shape, Vector, set_bits};

/// Writes the given chunks of a vector. The sources must be good, and apart from the result.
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

impl Operation {
    /// An arithmetic instruction that the verifier accepts, whose first argument has type `input`.
    pub fn new(op: &Op, input: Type, output: Type, set: InstructionSet) -> Self {
        let integer = if *op == Op::Select { output } else { input };
        Self { forms: arithmetic::forms(op, input, output, set), rule: Rule::of(op, input, output), integer }
    }

    /// The result in the lanes of `mask`. Arguments that the instruction lacks are uniform.
    #[inline(always)]
    pub fn apply(&self, arguments: [&Register; 3], mask: &Mask, shape: &Shape, loops: &Loops) -> Register {
        if let [&Register::Uniform(a), &Register::Uniform(b), &Register::Uniform(c)] = arguments {
            return Register::Uniform((self.forms.scalar)(a, b, c));
        }
        if let Some(result) = self.rule.apply(arguments, shape) {
            return result;
        }
        Register::Vector(if arguments.iter().any(|argument| matches!(argument, Register::Affine(_))) {
            self.on_expanded(arguments, mask, shape, loops)
        } else {
            self.on_vectors(arguments, mask)
        })
    }

    #[inline(never)]
    fn on_expanded(&self, arguments: [&Register; 3], mask: &Mask, shape: &Shape, loops: &Loops) -> Vector {
        let expanded = arguments.map(|argument| loops.expand(argument, self.integer, mask, shape));
        self.on_vectors(expanded.each_ref(), mask)
    }

    #[inline(always)]
    fn on_vectors(&self, [a, b, c]: [&Register; 3], mask: &Mask) -> Vector {
        let sources = [Source::of(a), Source::of(b), Source::of(c)];
        // SAFETY: the arguments are borrowed throughout, and the result is a vector of its own.
        Vector::build(|result| unsafe { (self.forms.vector)(result, &sources, mask.chunks()) })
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
    unsafe { std::mem::zeroed() }
}

impl Forms {
    /// From a function of three values.
    pub fn ternary<A: Element, B: Element, C: Element, R: Element, F: Lanewise<A, B, C, R>>(
        set: InstructionSet,
        _: F,
    ) -> Self {
        Self { scalar: scalar::<A, B, C, R, F>, vector: lanewise::<A, B, C, R, F>(set) }
    }

    /// From a function of one value.
    pub fn unary<A: Element, R: Element>(set: InstructionSet, f: impl Fn(A) -> R + Copy + 'static) -> Self {
        Self::ternary(set, move |a, (), ()| f(a))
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

/// The references promise the compiler that the result overlaps no argument.
#[inline(always)]
fn map<A: Copy, B: Copy, C: Copy, R>(
    result: &mut [R; CHUNK],
    a: &[A; CHUNK],
    b: &[B; CHUNK],
    c: &[C; CHUNK],
    f: impl Fn(A, B, C) -> R,
) {
    let mut lane = 0;
    while lane < CHUNK {
        result[lane] = f(a[lane], b[lane], c[lane]);
        lane += 1;
    }
}

versions! {
    fn lanewise[A: Element, B: Element, C: Element, R: Element, F: Lanewise<A, B, C, R>][A, B, C, R, F]
    (result: *mut u8, sources: &[Source; 3], chunks: u32) as Loop, _WIDTH => {
        let splats = (sources[0].splat::<A>(), sources[1].splat::<B>(), sources[2].splat::<C>());
        let (a, b, c) = (sources[0].reader(&splats.0), sources[1].reader(&splats.1), sources[2].reader(&splats.2));
        let mut rest = chunks;
        while rest != 0 {
            let index = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            let result = &mut *result.cast::<[R; CHUNK]>().add(index);
            map(result, a.chunk(index), b.chunk(index), c.chunk(index), instance::<F>());
        }
    }
}

versions! {
    fn small_or_any[const BITS: u32, F: Fn(u64, u64) -> u64 + Copy, G: Fn(u64, u64) -> u64 + Copy][BITS, F, G]
    (result: *mut u8, sources: &[Source; 3], chunks: u32) as Loop, _WIDTH => {
        let splats = (sources[0].splat::<u64>(), sources[1].splat::<u64>());
        let (a, b) = (sources[0].reader(&splats.0), sources[1].reader(&splats.1));
        for index in set_bits(chunks) {
            let (a, b) = (a.chunk(index), b.chunk(index));
            if a.iter().zip(b).fold(0, |any, (a, b)| any | a | b) >> BITS == 0 {
                let result = &mut *result.cast::<[u64; CHUNK]>().add(index);
                map(result, a, b, &[(); CHUNK], |a, b, ()| instance::<G>()(a, b));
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
    let (a, b) = (sources[0].reader(&splats.0), sources[1].reader(&splats.1));
    // A count that the compiler cannot see keeps it from unrolling the loop.
    let count = std::hint::black_box(CHUNK);
    for index in set_bits(chunks) {
        // SAFETY: the sources are good, and the result is a vector apart from them.
        let (result, a, b) =
            unsafe { (&mut *result.cast::<[A; CHUNK]>().add(index), a.chunk(index), b.chunk(index)) };
        for lane in 0..count {
            result[lane] = f(a[lane], b[lane]);
        }
    }
}
