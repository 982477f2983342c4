//! Arrays from cuRAND's generators.

use std::fmt;

use warpline_array::Array;
use warpline_array::extension::{Memory, unwritten};
use warpline_lang::{Element, Real};
use warpline_runtime::backend::error;
use warpline_runtime::{Device, Error, ErrorKind, Result};

use crate::api::*;
use crate::handle::{Distribution, Handle};
use crate::{Algorithm, Ordering, Sobol};

/// cuRAND has direction numbers for so many dimensions.
const MOST_DIMENSIONS: usize = 20_000;

/// The greatest mean of cuRAND's Poisson distribution.
const GREATEST_RATE: f64 = 400_000.0;

#[derive(Clone, Copy, Debug)]
enum Sequence {
    Pseudo(Algorithm),
    Quasi { kind: Sobol, dimensions: usize },
}

/// One of cuRAND's generators. It gives the numbers that the same calls give in C.
///
/// It needs the cuRAND library, on the CPU too, where it is cuRAND's host generator. A draw starts at once, and cannot be
/// captured in a graph. Where the sequence does not matter, Warpline's own generator needs no library, and fuses.
///
/// ```no_run
/// use warpline::curand::{Generator, Sobol};
///
/// let mut sobol = Generator::sobol(Sobol::Scrambled32, 2, &warpline::Device::auto()?)?;
/// let points = sobol.uniform::<f32>([2, 4096])?; // a row for each dimension
/// let pi = 4.0 * points.square().sum_axis(0).less(1.0).count().item()? as f64 / 4096.0;
/// assert!((pi - 3.1416).abs() < 0.01);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Generator {
    sequence: Sequence,
    handle: Handle,
    /// The number of a Sobol sequence's next point.
    position: u64,
    has_drawn: bool,
}

fn refusal(headline: String, help: &str) -> Error {
    error(ErrorKind::InvalidArgument, headline, &[("help", help)])
}

impl Generator {
    /// A pseudorandom generator with this seed.
    ///
    /// # Errors
    ///
    /// If cuRAND is not installed.
    pub fn new(algorithm: Algorithm, seed: u64, device: &Device) -> Result<Self> {
        let mut handle = Handle::new(algorithm.raw(), device)?;
        // SAFETY: the generator is alive.
        handle.set(&|raw| unsafe { curandSetPseudoRandomGeneratorSeed(raw, seed) })?;
        Ok(Self { sequence: Sequence::Pseudo(algorithm), handle, position: 0, has_drawn: false })
    }

    /// A generator of quasirandom points. The first axis of each draw is that of the dimensions, unless there is just one.
    ///
    /// # Errors
    ///
    /// If cuRAND is not installed, or there are not from 1 to 20,000 dimensions.
    pub fn sobol(kind: Sobol, dimensions: usize, device: &Device) -> Result<Self> {
        if !(1..=MOST_DIMENSIONS).contains(&dimensions) {
            let headline = format!("cuRAND has no Sobol sequence in {dimensions} dimensions");
            return Err(refusal(headline, &format!("give from 1 to {MOST_DIMENSIONS}")));
        }
        let mut handle = Handle::new(kind.raw(), device)?;
        // SAFETY: the generator is alive.
        handle.set(&|raw| unsafe { curandSetQuasiRandomGeneratorDimensions(raw, dimensions as u32) })?;
        Ok(Self { sequence: Sequence::Quasi { kind, dimensions }, handle, position: 0, has_drawn: false })
    }

    /// The device of its arrays.
    pub fn device(&self) -> &Device {
        self.handle.device()
    }

    /// Starts again, after so many of the sequence's numbers, or of a Sobol sequence's points.
    ///
    /// # Errors
    ///
    /// For the Mersenne Twisters, which cannot skip ahead, or past the end of a Sobol sequence.
    pub fn set_offset(&mut self, offset: u64) -> Result<()> {
        if let Sequence::Pseudo(algorithm @ (Algorithm::Mtgp32 | Algorithm::Mt19937)) = self.sequence {
            let headline = format!("cuRAND's `{algorithm:?}` cannot start at an offset");
            return Err(refusal(headline, "use `Xorwow`, `Mrg32k3a` or `Philox`, or another seed"));
        }
        let position = self.position_after(0, offset)?;
        // SAFETY: the generator is alive.
        self.handle.set(&|raw| unsafe { curandSetGeneratorOffset(raw, offset) })?;
        self.position = position;
        Ok(())
    }

    /// Where a Sobol sequence stands so many points after a start. cuRAND does not check that it has so many.
    fn position_after(&self, start: u64, points: u64) -> Result<u64> {
        let Sequence::Quasi { kind, .. } = self.sequence else { return Ok(0) };
        let most = u64::MAX >> (64 - kind.bits());
        start.checked_add(points).filter(|&end| end <= most).ok_or_else(|| {
            let headline =
                format!("{self:?} has {most} points, too few for {points} after the first {start}");
            refusal(headline, "use a sequence of 64 bits, or start again with `set_offset`")
        })
    }

    /// Chooses the order of a pseudorandom generator's numbers.
    ///
    /// # Errors
    ///
    /// If this generator lacks the ordering, or has drawn already.
    pub fn set_ordering(&mut self, ordering: Ordering) -> Result<()> {
        let help = match (self.sequence, ordering) {
            (Sequence::Quasi { .. }, _) => "a Sobol sequence has only one order, so leave it as it is",
            (Sequence::Pseudo(algorithm), Ordering::Seeded) if algorithm != Algorithm::Xorwow => {
                "only `Xorwow` has it"
            }
            (Sequence::Pseudo(Algorithm::Mt19937), Ordering::Dynamic) => {
                "choose another algorithm or ordering"
            }
            (_, Ordering::Dynamic) if !self.device().is_gpu() => "only generators on a GPU have it",
            _ if self.has_drawn => {
                "choose the ordering before the first draw, which lays out the state for it"
            }
            // SAFETY: the generator is alive.
            _ => return self.handle.set(&|raw| unsafe { curandSetGeneratorOrdering(raw, ordering.raw()) }),
        };
        Err(refusal(format!("{self:?} cannot take the ordering `{ordering:?}`"), help))
    }

    /// Floats that are over 0, and at most 1.
    ///
    /// # Errors
    ///
    /// Each draw fails if memory is lacking, in a graph's capture, or past the end of a Sobol sequence.
    ///
    /// # Panics
    ///
    /// Each draw panics unless the first axis has a Sobol sequence's dimensions.
    #[track_caller]
    pub fn uniform<T: Real>(&mut self, shape: impl AsRef<[usize]>) -> Result<Array<T>> {
        self.draw("uniform", shape.as_ref(), Distribution::Uniform)
    }

    /// Normal numbers. Pseudorandom ones come in pairs, so an odd count uses up one more.
    #[track_caller]
    pub fn normal<T: Real>(&mut self, shape: impl AsRef<[usize]>, mean: T, deviation: T) -> Result<Array<T>> {
        self.draw(
            "normal",
            shape.as_ref(),
            Distribution::Normal { mean: mean.cast(), deviation: deviation.cast() },
        )
    }

    /// The exponentials of [`normal`](Self::normal) numbers with this mean and standard deviation.
    #[track_caller]
    pub fn log_normal<T: Real>(
        &mut self,
        shape: impl AsRef<[usize]>,
        mean: T,
        deviation: T,
    ) -> Result<Array<T>> {
        let distribution = Distribution::LogNormal { mean: mean.cast(), deviation: deviation.cast() };
        self.draw("log_normal", shape.as_ref(), distribution)
    }

    /// Counts from Poisson's distribution with this mean.
    ///
    /// # Errors
    ///
    /// Also unless the rate is over 0, and at most 400,000.
    #[track_caller]
    pub fn poisson(&mut self, shape: impl AsRef<[usize]>, rate: f64) -> Result<Array<u32>> {
        if !(rate > 0.0 && rate <= GREATEST_RATE) {
            let help =
                format!("give one over 0 and up to {GREATEST_RATE}, or use `warpline::random::Generator`");
            return Err(refusal(format!("cuRAND has no Poisson distribution with the rate {rate:?}"), &help));
        }
        self.draw("poisson", shape.as_ref(), Distribution::Poisson { rate })
    }

    /// The generator's own words.
    ///
    /// # Errors
    ///
    /// Also for a Sobol sequence of 64 bits.
    #[doc(alias = "curandGenerate")]
    #[track_caller]
    pub fn bits32(&mut self, shape: impl AsRef<[usize]>) -> Result<Array<u32>> {
        self.expect_bits(32)?;
        self.draw("bits32", shape.as_ref(), Distribution::Bits)
    }

    /// The words of a Sobol sequence of 64 bits.
    ///
    /// # Errors
    ///
    /// Also for any other generator.
    #[doc(alias = "curandGenerateLongLong")]
    #[track_caller]
    pub fn bits64(&mut self, shape: impl AsRef<[usize]>) -> Result<Array<u64>> {
        self.expect_bits(64)?;
        self.draw("bits64", shape.as_ref(), Distribution::Bits)
    }

    fn expect_bits(&self, wanted: u32) -> Result<()> {
        match if let Sequence::Quasi { kind, .. } = self.sequence { kind.bits() } else { 32 } {
            bits if bits == wanted => Ok(()),
            bits => {
                Err(refusal(format!("{self:?} has no words of {wanted} bits"), &format!("call `bits{bits}`")))
            }
        }
    }

    /// `T` is the type that cuRAND gives for the distribution.
    #[track_caller]
    fn draw<T: Element>(
        &mut self,
        name: &'static str,
        shape: &[usize],
        distribution: Distribution,
    ) -> Result<Array<T>> {
        // SAFETY: it is returned only once it is filled, or if it is empty.
        let mut array = unsafe { unwritten::<T>(shape, self.device()) };
        let (len, comes_in_pairs) = match self.sequence {
            Sequence::Pseudo(_) => (
                array.len(),
                matches!(distribution, Distribution::Normal { .. } | Distribution::LogNormal { .. }),
            ),
            Sequence::Quasi { dimensions, .. } => {
                assert!(
                    dimensions == 1 || shape.first() == Some(&dimensions),
                    "`{name}` cannot draw the shape {shape:?} from a Sobol sequence in {dimensions} dimensions\n  \
                     help: ask for [{dimensions}, points], and take its `t()` for a row for each point"
                );
                (array.len(), false)
            }
        };
        if comes_in_pairs && len % 2 == 1 {
            return Ok(self.draw(name, &[len + 1], distribution)?.slice_axis(..len, 0).reshape(shape));
        }
        if len > 0 {
            let dimensions =
                if let Sequence::Quasi { dimensions, .. } = self.sequence { dimensions } else { 1 };
            let position = self.position_after(self.position, (len / dimensions) as u64)?;
            // SAFETY: the memory is new.
            unsafe { self.handle.fill(name, distribution, &Memory::writing(&mut array)?) }?;
            (self.position, self.has_drawn) = (position, true);
        }
        Ok(array)
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sequence {
            Sequence::Pseudo(algorithm) => write!(formatter, "cuRAND's `{algorithm:?}`"),
            Sequence::Quasi { kind, dimensions } => {
                write!(formatter, "cuRAND's Sobol sequence `{kind:?}` in {dimensions} dimensions")
            }
        }?;
        write!(formatter, " on {}", self.device())
    }
}
