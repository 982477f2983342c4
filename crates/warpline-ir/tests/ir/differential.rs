//! Random programs do the same whether or not they are optimised.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpline_ir::{Module, Verified, optimize, prepare, verify};

use crate::generator;
use crate::interpreter::{self, End, Launch};

const STEPS: usize = 2_000;
const LAUNCHES: usize = 16;
/// In 4110, the header of a loop leads straight into another that gets two versions.
const RARE_SEEDS: [u64; 1] = [4110];

pub fn checked(module: Module) -> Verified {
    verify(module.clone()).unwrap_or_else(|error| panic!("{error}\n{module}"))
}

/// The module after `optimize`, verified again.
pub fn optimised(module: Module) -> Verified {
    checked(optimize(checked(module)).into_inner())
}

/// Asserts that each version does what the original does, and returns how that ends.
pub fn compare(original: &Module, versions: &[&Module], launch: &Launch) -> End {
    let expected = interpreter::run(original, launch, STEPS);
    assert!(!matches!(expected.end, End::Fault(_) | End::Unreachable), "{:?}\n{original}", expected.end);
    for version in versions {
        let found = interpreter::run(version, launch, 4 * STEPS);
        // A thread that goes on and on must at least agree as far as it was followed.
        let agrees = found == expected
            || expected.end == End::OutOfSteps && found.events.starts_with(&expected.events);
        assert!(agrees, "{launch:?}\n{expected:?}\n{found:?}\n{original}\n{version}");
    }
    expected.end
}

/// `WARPLINE_TEST_SEEDS=1000..100000` makes a longer search, best in a release build.
#[test]
fn optimising_changes_nothing_observable() {
    let seeds = std::env::var("WARPLINE_TEST_SEEDS").unwrap_or("0..600".into());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    let mut ends = Vec::new();
    for seed in (first.parse().unwrap()..end.parse().unwrap()).chain(RARE_SEEDS) {
        let launches = std::panic::catch_unwind(|| {
            let original = generator::module(seed);
            let (plain, fast) =
                (checked(prepare(checked(original.clone())).into_inner()), optimised(original.clone()));
            let mut random = SmallRng::seed_from_u64(seed);
            let versions: [&Module; 2] = [&fast, &plain];
            let launch = |index| {
                compare(
                    &original,
                    &versions[..if index == 0 { 2 } else { 1 }],
                    &generator::launch(&mut random),
                )
            };
            (0..LAUNCHES).map(launch).collect::<Vec<_>>()
        });
        ends.extend(launches.unwrap_or_else(|_| panic!("seed {seed} failed")));
    }
    let finished = ends.iter().filter(|&end| *end == End::Exit).count();
    assert!(finished > ends.len() / 4, "only {finished} of {} launches ran to their end", ends.len());
}

#[test]
fn text_survives_a_round_trip() {
    for seed in 0..15 {
        let module = generator::module(seed);
        let parsed: Module = module.to_string().parse().unwrap();
        assert_eq!(parsed.to_string(), module.to_string(), "seed {seed}");
        compare(&module, &[&parsed], &generator::launch(&mut SmallRng::seed_from_u64(seed)));
    }
}
