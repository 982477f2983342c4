//! Random programs do the same whether or not they are optimised.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use warpline_ir::{Module, Verified, optimize, prepare, verify};

use crate::generator;
use crate::interpreter::{self, End};

const STEPS: usize = 5_000;
const LAUNCHES: usize = 6;

fn checked(module: Module, seed: u64) -> Verified {
    verify(module.clone()).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{module}"))
}

/// `WARPLINE_TEST_SEEDS=1000..200000` makes a longer search.
#[test]
fn optimising_changes_nothing_observable() {
    let seeds = std::env::var("WARPLINE_TEST_SEEDS").unwrap_or("0..400".into());
    let (first, end) = seeds.split_once("..").expect("the seeds are a range");
    let (mut launched, mut compared) = (0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let original = checked(generator::module(seed), seed);
        let versions =
            [prepare, optimize].map(|transform| checked(transform(original.clone()).into_inner(), seed));
        let mut random = SmallRng::seed_from_u64(seed);
        for _ in 0..LAUNCHES {
            let launch = generator::launch(&mut random);
            let expected = interpreter::run(&original, &launch, STEPS);
            assert!(
                !matches!(expected.end, End::Fault(_) | End::Unreachable),
                "seed {seed}: {:?}",
                expected.end
            );
            launched += 1;
            compared += usize::from(expected.end != End::OutOfSteps);
            for version in &versions {
                // A thread that goes on and on must at least agree as far as it was followed.
                let found = interpreter::run(version, &launch, 4 * STEPS);
                let agrees = found == expected
                    || expected.end == End::OutOfSteps && found.events.starts_with(&expected.events);
                assert!(agrees, "seed {seed}: {launch:?}\n{expected:?}\n{found:?}\n{original}\n{version}");
            }
        }
    }
    assert!(compared > launched * 3 / 4, "only {compared} of {launched} launches ended");
}

#[test]
fn text_survives_a_round_trip() {
    for seed in 0..40 {
        let module = generator::module(seed);
        let parsed: Module = module.to_string().parse().unwrap();
        assert_eq!(parsed.to_string(), module.to_string(), "seed {seed}");
        let launch = generator::launch(&mut SmallRng::seed_from_u64(seed));
        assert_eq!(
            interpreter::run(&parsed, &launch, STEPS),
            interpreter::run(&module, &launch, STEPS),
            "seed {seed}"
        );
    }
}
