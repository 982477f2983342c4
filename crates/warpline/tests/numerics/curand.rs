//! cuRAND's generators against the definitions of their sequences.

use warpline::ErrorKind;
use warpline::curand::{Algorithm, Generator, Ordering, Sobol};
use warpline::prelude::{Array, Device, Keep, s};

use crate::support::{assert_close, device};

#[test]
fn bad_dimensions_are_refused_before_the_library_is_needed() {
    for dimensions in [0, 20_001, 1 << 32 | 1] {
        let error = Generator::sobol(Sobol::Plain32, dimensions, &device()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{error}");
    }
}

/// They need cuRAND, and pass on the CPU too where that is installed.
mod gpu {
    use super::*;

    const SKIPPING: [Algorithm; 3] = [Algorithm::Xorwow, Algorithm::Mrg32k3a, Algorithm::Philox];

    fn pseudo(algorithm: Algorithm, seed: u64) -> Generator {
        Generator::new(algorithm, seed, &device()).unwrap()
    }

    fn expect_moments(label: &str, values: Array<f64>, mean: f64, variance: f64) {
        let (found_mean, found_variance) = (values.mean().item().unwrap(), values.var(0).item().unwrap());
        assert!(
            (found_mean - mean).abs() < 5.0 * (variance / values.len() as f64).sqrt(),
            "{label}: {found_mean}"
        );
        assert!((found_variance / variance - 1.0).abs() < 0.05, "{label}: {found_variance}");
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn each_generator_has_each_distribution_at_odd_lengths() {
        // The host's MT19937 takes many seconds to start.
        let twisters = [Algorithm::Mtgp32].into_iter().chain(device().is_gpu().then_some(Algorithm::Mt19937));
        let sobol = [Sobol::Plain32, Sobol::Scrambled32, Sobol::Plain64, Sobol::Scrambled64];
        let pseudo = SKIPPING.into_iter().chain(twisters).map(|algorithm| pseudo(algorithm, 1));
        for mut random in pseudo.chain(sobol.map(|kind| Generator::sobol(kind, 1, &device()).unwrap())) {
            let (label, shape) = (&format!("{random:?}"), [3, 11_111]);
            expect_moments(label, random.uniform::<f32>(shape).unwrap().cast(), 0.5, 1.0 / 12.0);
            expect_moments(label, random.uniform(shape).unwrap(), 0.5, 1.0 / 12.0);
            expect_moments(label, random.normal(shape, 3.0f32, 2.0).unwrap().cast(), 3.0, 4.0);
            expect_moments(label, random.normal(shape, 3.0, 2.0).unwrap(), 3.0, 4.0);
            expect_moments(label, random.log_normal(shape, 1.0f32, 0.5).unwrap().ln().cast(), 1.0, 0.25);
            expect_moments(label, random.log_normal(shape, 1.0f64, 0.5).unwrap().ln(), 1.0, 0.25);
            expect_moments(label, random.poisson(shape, 7.5).unwrap().cast(), 7.5, 7.5);
            assert_eq!(random.normal([], 0.0f32, 1.0).unwrap().to_vec().unwrap().len(), 1);
            assert_eq!(random.normal([0, 3], 0.0f32, 1.0).unwrap().to_vec().unwrap(), []);
        }
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn seeds_and_offsets_give_the_same_words_on_every_device() {
        let words = |random: &mut Generator, len: usize| random.bits32([len]).unwrap().to_vec().unwrap();
        for algorithm in SKIPPING {
            let mut random = pseudo(algorithm, 7);
            let first = words(&mut random, 1000);
            assert_ne!(words(&mut random, 1000), first);
            assert_ne!(words(&mut pseudo(algorithm, 8), 1000), first);
            assert_eq!(words(&mut Generator::new(algorithm, 7, &Device::cpu()).unwrap(), 1000), first);
            random.set_offset(12).unwrap();
            assert_eq!(words(&mut random, 988), first[12..], "{algorithm:?}");
        }
        // The first block for a key of zero, as Philox's authors publish it.
        let mut philox = pseudo(Algorithm::Philox, 0);
        philox.set_ordering(Ordering::Legacy).unwrap();
        assert_eq!(words(&mut philox, 4)[0], 0x6627_e8d5);
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn sobol_points_are_the_known_ones_with_a_row_for_each_dimension() {
        let eighths = [[0, 4, 6, 2, 3, 7, 5, 1], [0, 4, 2, 6, 3, 7, 1, 5], [0, 4, 2, 6, 5, 1, 7, 3]];
        let expected =
            Array::from_slice(eighths.as_flattened(), [3, 8], &device()).unwrap().cast::<f64>() / 8.0;
        let mut narrow = Generator::sobol(Sobol::Plain32, 3, &device()).unwrap();
        assert_close(
            "the first five",
            &narrow.uniform::<f32>([3, 5]).unwrap(),
            &expected.slice(s![.., ..5]),
            1e-6,
        );
        assert_close(
            "the next three",
            &narrow.uniform::<f32>([3, 3]).unwrap(),
            &expected.slice(s![.., 5..]),
            1e-6,
        );
        let mut wide = Generator::sobol(Sobol::Plain64, 3, &device()).unwrap();
        wide.set_offset(2).unwrap();
        let fractions = wide.bits64([3, 6]).unwrap().cast::<f64>() / 2f64.powi(64);
        assert_close("after an offset", &fractions, &expected.slice(s![.., 2..]), 0.0);

        let mut scrambled = Generator::sobol(Sobol::Scrambled32, 5, &device()).unwrap();
        let means = scrambled.uniform::<f64>([5, 1024]).unwrap().mean_axis(Keep(1));
        assert_close("the means", &means, &means.full_like(0.5), 2e-3);
        let wrong = std::panic::AssertUnwindSafe(|| scrambled.uniform::<f32>([1024, 5]).map(drop));
        assert!(std::panic::catch_unwind(wrong).is_err());
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn what_a_generator_lacks_is_an_error_that_leaves_it_as_it_was() {
        let mut random = pseudo(Algorithm::Mtgp32, 1);
        let errors = [
            random.set_offset(1),
            random.set_ordering(Ordering::Seeded),
            random.bits64([2]).map(drop),
            random.poisson([2], 0.0).map(drop),
            random.poisson([2], f64::NAN).map(drop),
        ];
        assert!(errors.into_iter().all(|result| result.unwrap_err().kind() == ErrorKind::InvalidArgument));
        let captured = device().capture(|| random.bits32([4]).map(drop));
        assert_eq!(captured.map(drop).unwrap_err().kind(), ErrorKind::Capture);
        let [next, first] =
            [random, pseudo(Algorithm::Mtgp32, 1)].map(|mut random| random.bits32([4]).unwrap());
        assert_eq!(next.to_vec().unwrap(), first.to_vec().unwrap());
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn a_late_ordering_and_points_past_the_end_are_refused() {
        let mut random = pseudo(Algorithm::Philox, 1);
        random.bits32([4]).unwrap();
        assert_eq!(random.set_ordering(Ordering::Legacy).unwrap_err().kind(), ErrorKind::InvalidArgument);
        let mut sobol = Generator::sobol(Sobol::Plain32, 2, &device()).unwrap();
        assert_eq!(sobol.set_offset(1 << 32).unwrap_err().kind(), ErrorKind::InvalidArgument);
        sobol.set_offset((1 << 32) - 3).unwrap();
        // The first coordinate is the Gray code of the point's number, with its bits reversed.
        let expected = [u32::MAX - 2, u32::MAX - 1].map(|number| (number ^ number >> 1).reverse_bits());
        assert_eq!(sobol.bits32([2, 2]).unwrap().to_vec().unwrap()[..2], expected);
        assert_eq!(sobol.bits32([2, 1]).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }

    #[test]
    #[ignore = "needs cuRAND"]
    fn draws_on_different_streams_take_turns() {
        let [mut plain, mut moving] = [(); 2].map(|()| pseudo(Algorithm::Xorwow, 1));
        let streams = [(); 3].map(|()| warpline::Stream::new(&device()).unwrap());
        for draw in streams.each_ref().map(|stream| stream.scope(|| moving.bits32([1 << 20]).unwrap())) {
            assert!(draw.equal(plain.bits32([1 << 20]).unwrap()).all().item().unwrap());
        }
    }
}
