//! The innermost loop, for each instruction set: a tile of sums that stays in twelve vector registers.

use std::ops::AddAssign;

/// The rows of a tile. Each has two vectors.
pub(super) const ROWS: usize = 6;

/// `sums[row][lane] += Σ source[rows[row] + steps[step]] · panel[step][lane]`. A depthwise one adds `lane` to the
/// source's index too.
#[derive(Clone, Copy)]
pub(super) struct Kernel<T> {
    /// The lanes of a panel, and of a row of sums.
    pub width: usize,
    is_depthwise: bool,
    tile: Tile<T>,
}

type Tile<T> = unsafe fn(source: [*const T; ROWS], steps: &[usize], panel: *const T, sums: *mut T);

pub(super) trait Real: Copy + Default + AddAssign + Send + Sync {
    /// Those that this processor can run, from the fastest.
    fn kernels(is_depthwise: bool) -> impl Iterator<Item = Kernel<Self>>;
}

impl<T: Real> Kernel<T> {
    pub fn best(is_depthwise: bool) -> Self {
        T::kernels(is_depthwise).next().expect("the portable one always runs")
    }

    /// The rows must be whole tiles: see [`whole_tiles`].
    pub fn add_products(&self, source: &[T], rows: &[usize], steps: &[usize], panel: &[T], sums: &mut [T]) {
        let (Some(row), Some(step)) = (rows.iter().max(), steps.iter().max()) else { return };
        assert!(row + step + if self.is_depthwise { self.width } else { 1 } <= source.len());
        assert!(steps.len() * self.width <= panel.len());
        for (rows, sums) in rows.as_chunks::<ROWS>().0.iter().zip(sums.chunks_exact_mut(ROWS * self.width)) {
            // SAFETY: the processor has the instructions, and the assertions cover all that is read.
            unsafe {
                (self.tile)(
                    rows.map(|row| source.as_ptr().add(row)),
                    steps,
                    panel.as_ptr(),
                    sums.as_mut_ptr(),
                );
            }
        }
    }
}

/// Offsets with enough more for whole tiles. The sums of those are to be ignored.
pub(super) fn whole_tiles(mut rows: Vec<usize>) -> Vec<usize> {
    rows.resize(rows.len().next_multiple_of(ROWS), 0);
    rows
}

/// A [`Kernel`] from a vector's functions.
macro_rules! kernel {
    ($(#[$features:meta])? $is_depthwise:ident, $real:ty, $lanes:literal, $splat:path, $load:path, $store:path, $add:path, $multiply_add:path) => {{
        $(#[$features])?
        unsafe fn tile<const IS_DEPTHWISE: bool>(
            source: [*const $real; ROWS],
            steps: &[usize],
            mut panel: *const $real,
            sums: *mut $real,
        ) {
            // SAFETY: `add_products` has checked the bounds.
            unsafe {
                let mut tile = [[$splat(0.0); 2]; ROWS];
                for &step in steps {
                    let factors = [$load(panel), $load(panel.add($lanes))];
                    for row in 0..ROWS {
                        let at = source[row].add(step);
                        let values = if IS_DEPTHWISE { [$load(at), $load(at.add($lanes))] } else { [$splat(*at); 2] };
                        tile[row][0] = $multiply_add(values[0], factors[0], tile[row][0]);
                        tile[row][1] = $multiply_add(values[1], factors[1], tile[row][1]);
                    }
                    panel = panel.add(2 * $lanes);
                }
                for (index, &vector) in tile.as_flattened().iter().enumerate() {
                    let at = sums.add(index * $lanes);
                    $store(at, $add($load(at), vector));
                }
            }
        }
        let tile: Tile<$real> = if $is_depthwise { tile::<true> } else { tile::<false> };
        Kernel { width: 2 * $lanes, is_depthwise: $is_depthwise, tile }
    }};
}

macro_rules! reals {
    ($($real:ident: $lanes:tt, [$($avx2:tt)*], [$($avx512:tt)*];)*) => {$(
        impl Real for $real {
            fn kernels(is_depthwise: bool) -> impl Iterator<Item = Kernel<Self>> {
                // Arrays of 16 bytes, which the compiler makes the vectors that any processor has.
                type Vector = [$real; $lanes];
                fn splat(value: $real) -> Vector {
                    [value; $lanes]
                }
                unsafe fn load(at: *const $real) -> Vector {
                    // SAFETY: the caller has so many elements there.
                    unsafe { at.cast::<Vector>().read() }
                }
                unsafe fn store(at: *mut $real, vector: Vector) {
                    // SAFETY: as above.
                    unsafe { at.cast::<Vector>().write(vector) }
                }
                fn add(a: Vector, b: Vector) -> Vector {
                    std::array::from_fn(|i| a[i] + b[i])
                }
                fn multiply_add(a: Vector, b: Vector, c: Vector) -> Vector {
                    let is_fused = cfg!(target_arch = "aarch64");
                    std::array::from_fn(|i| if is_fused { a[i].mul_add(b[i], c[i]) } else { a[i] * b[i] + c[i] })
                }
                let portable = kernel!(is_depthwise, $real, $lanes, splat, load, store, add, multiply_add);

                #[cfg(target_arch = "x86_64")]
                let native = {
                    use std::arch::x86_64::*;
                    let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
                    [
                        is_x86_feature_detected!("avx512f")
                            .then(|| kernel!(#[target_feature(enable = "avx512f")] is_depthwise, $real, $($avx512)*)),
                        has_avx2.then(|| kernel!(#[target_feature(enable = "avx2,fma")] is_depthwise, $real, $($avx2)*)),
                    ]
                };
                #[cfg(not(target_arch = "x86_64"))]
                let native = [None];
                native.into_iter().flatten().chain([portable])
            }
        }
    )*};
}

reals! {
    f32: 4,
        [8, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_fmadd_ps],
        [16, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_fmadd_ps];
    f64: 2,
        [4, _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_fmadd_pd],
        [8, _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_fmadd_pd];
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_agree<T: Real + From<u16> + Into<f64>>() {
        let numbers = |len: u16, factor: u16| (0..len).map(|i| T::from(i * factor % 23)).collect::<Vec<_>>();
        let (source, panel) = (numbers(99, 7), numbers(96, 5));
        let (rows, steps) = (whole_tiles(vec![3, 0, 9, 27, 4, 11, 40]), [5, 0, 17]);
        for kernel in T::kernels(false).chain(T::kernels(true)) {
            let mut sums = vec![T::from(1); rows.len() * kernel.width];
            kernel.add_products(&source, &rows, &steps, &panel, &mut sums);
            for (at, &sum) in sums.iter().enumerate() {
                let (row, lane) = (rows[at / kernel.width], at % kernel.width);
                let start = row + if kernel.is_depthwise { lane } else { 0 };
                let term = |k: usize| source[start + steps[k]].into() * panel[k * kernel.width + lane].into();
                assert_eq!(sum.into(), 1.0 + (0..3).map(term).sum::<f64>(), "of width {}", kernel.width);
            }
        }
    }

    #[test]
    fn every_instruction_set_gives_the_formula() {
        all_agree::<f32>();
        all_agree::<f64>();
    }
}
