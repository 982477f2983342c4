//! The Rust types of lanes, and the sources that loops read them from.

use crate::lanes::{CHUNK, Register, Vector};

/// What a lane of a vector holds.
///
/// # Safety
///
/// Every bit pattern is a value, and the size is at most 8 bytes.
pub unsafe trait Element: Copy + 'static {
    /// The value with the low bits of these.
    fn from_bits(bits: u64) -> Self;
    /// The zero-extended bits.
    fn bits(self) -> u64;
}

macro_rules! elements {
    ($($ty:ty: $bits:ident => $from:expr, $value:ident => $to:expr;)*) => {$(
        // SAFETY: these are the primitive numbers up to 64 bits, and the unit type.
        unsafe impl Element for $ty {
            #[inline(always)]
            fn from_bits($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

elements! {
    (): _bits => (), _value => 0;
    u8: bits => bits as u8, value => value.into();
    u16: bits => bits as u16, value => value.into();
    u32: bits => bits as u32, value => value.into();
    u64: bits => bits, value => value;
    i8: bits => bits as i8, value => (value as u8).into();
    i16: bits => bits as i16, value => (value as u16).into();
    i32: bits => bits as i32, value => (value as u32).into();
    i64: bits => bits as i64, value => value as u64;
    f32: bits => f32::from_bits(bits as u32), value => value.to_bits().into();
    f64: bits => f64::from_bits(bits), value => value.to_bits();
}

/// A loop's argument: a vector's bytes, or if that pointer is null, the same bits for every lane.
#[derive(Clone, Copy)]
pub struct Source {
    lanes: *const u8,
    bits: u64,
}

impl Source {
    /// `None` for a value that must be expanded. The source is good for as long as the register's vector lives.
    #[inline(always)]
    pub fn of(register: &Register) -> Option<Self> {
        match register {
            Register::Uniform(bits) => Some(Self { lanes: std::ptr::null(), bits: *bits }),
            Register::Vector(vector) => Some(Self::lanes(vector)),
            Register::Borrowed(start) => Some(Self { lanes: *start, bits: 0 }),
            Register::Affine(_) | Register::Scaled(_) => None,
        }
    }

    /// A source that is good for as long as the vector lives.
    #[inline(always)]
    pub fn lanes(vector: &Vector) -> Self {
        Self { lanes: vector.bytes(), bits: 0 }
    }

    /// A chunk of the uniform value, for [`Source::reader`].
    #[inline(always)]
    pub fn splat<T: Element>(self) -> Aligned<T> {
        Aligned([T::from_bits(self.bits); CHUNK])
    }

    /// Reads chunks with no branch: a uniform source gives `splat` at every index. So one loop
    /// serves every mix of uniform and vector arguments.
    #[inline(always)]
    pub fn reader<T: Element>(self, splat: &Aligned<T>) -> Reader<T> {
        if self.lanes.is_null() {
            Reader { chunks: &splat.0, index_mask: 0 }
        } else {
            Reader { chunks: self.lanes.cast(), index_mask: usize::MAX }
        }
    }
}

/// A chunk that starts a cache line.
#[repr(align(64))]
pub struct Aligned<T>([T; CHUNK]);

/// See [`Source::reader`].
pub struct Reader<T> {
    chunks: *const [T; CHUNK],
    index_mask: usize,
}

impl<T: Element> Reader<T> {
    /// # Safety
    ///
    /// The register and the splat are still there, and the chunk has a lane of the register's group.
    #[inline(always)]
    pub unsafe fn chunk(&self, index: usize) -> &[T; CHUNK] {
        // SAFETY: such a chunk is initialised and aligned, and nothing writes it during the borrow.
        unsafe { &*self.chunks.wrapping_add(index & self.index_mask) }
    }
}
