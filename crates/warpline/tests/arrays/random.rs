//! Random arrays and samplers. The seeds are fixed, and each statistical bound is one that a perfect
//! generator would break about once in 10,000 seeds.

use std::f64::consts::SQRT_2;
use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::Target;
use warpline::prelude::*;
use warpline::random::Samplers;

use crate::devices::{counting, device, own_device, vector};

const COUNT: usize = 40_001;

fn generator(seed: u64) -> Generator {
    Generator::new(seed, &device())
}

fn doubles<T: Number>(array: Array<T>) -> Vec<f64> {
    array.to_vec().unwrap().into_iter().map(Number::cast).collect()
}

fn normal_below(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

/// Kolmogorov's test against the chance of a value `below` each, and a test of neighbours' independence.
#[track_caller]
fn assert_continuous(values: &[f64], below: impl Fn(f64) -> f64) {
    let mut ranks: Vec<_> = values.iter().map(|&value| below(value)).collect();
    (1..=4).for_each(|lag| assert_unrelated(&ranks, &ranks[lag..]));
    ranks.sort_by(f64::total_cmp);
    let count = ranks.len() as f64;
    let distances = ranks.iter().enumerate().map(|(i, rank)| (rank - (i as f64 + 0.5) / count).abs());
    let distance = distances.fold(0.0, f64::max) * count.sqrt();
    assert!(distance < 2.3, "{distance}");
}

/// Pairs of uniform numbers fill a square evenly.
#[track_caller]
fn assert_unrelated(first: &[f64], second: &[f64]) {
    let cells = first.iter().zip(second).map(|(a, b)| (a * 8.0).floor() * 8.0 + (b * 8.0).floor());
    assert_discrete(&cells.collect::<Vec<_>>(), &[1.0 / 64.0; 64]);
}

/// Pearson's test against the chances of 0, 1, 2 and so on. Rare values are pooled with the next.
#[track_caller]
fn assert_discrete(values: &[f64], chances: &[f64]) {
    let mut counts = vec![0.0; chances.len()];
    for &value in values {
        assert!(value >= 0.0 && value.fract() == 0.0, "{value}");
        counts[value as usize] += 1.0;
    }
    let mut pools = vec![(0.0, 0.0)];
    let mut left = values.len() as f64;
    for (count, chance) in counts.into_iter().zip(chances) {
        if pools.last().unwrap().1 >= 20.0 && left >= 20.0 {
            pools.push((0.0, 0.0));
        }
        let (pool, expected) = (pools.last_mut().unwrap(), chance * values.len() as f64);
        (*pool, left) = ((pool.0 + count, pool.1 + expected), left - expected);
    }
    let statistic: f64 = pools.iter().map(|(found, expected)| (found - expected).powi(2) / expected).sum();
    // Wilson and Hilferty's cube root makes it normal.
    let freedom = pools.len() as f64 - 1.0;
    let variance = 2.0 / (9.0 * freedom);
    let deviations = ((statistic / freedom).cbrt() - 1.0 + variance) / variance.sqrt();
    assert!(deviations < 4.0, "{statistic} with {freedom} degrees of freedom");
}

#[test]
fn the_device_computes_the_published_block() {
    let bits = doubles(generator(0).uniform::<f32>([4]) * 16_777_216.0);
    assert_eq!(bits, [0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db].map(f64::from));
}

#[test]
fn uniform_floats_fill_the_interval_and_never_reach_one() {
    let mut random = generator(1);
    assert_continuous(&doubles(random.uniform::<f32>([COUNT])), |x| x);
    let fine = doubles(random.uniform::<f64>([COUNT]));
    assert_continuous(&fine, |x| x);
    assert_continuous(&fine, |x| (x * 2f64.powi(40)).fract());
    let steps = |values: Vec<f64>, count: f64| values.iter().map(|x| x * count).collect::<Vec<_>>();
    assert_discrete(&steps(doubles(random.uniform::<f16>([COUNT])), 2048.0), &[1.0 / 2048.0; 2048]);
    assert_discrete(&steps(doubles(random.uniform::<bf16>([COUNT])), 256.0), &[1.0 / 256.0; 256]);
}

#[test]
fn normal_and_log_normal_numbers_have_their_distributions() {
    let mut random = generator(2);
    for values in [doubles(random.normal::<f32>([COUNT])), doubles(random.normal::<f64>([COUNT]))] {
        assert_continuous(&values, normal_below);
        let tails: Vec<_> = values.iter().map(|x| (x.abs() * 2.0).floor()).collect();
        let chance =
            |step: usize| 2.0 * (normal_below((step + 1) as f64 / 2.0) - normal_below(step as f64 / 2.0));
        assert_discrete(&tails, &Vec::from_iter((0..12).map(chance)));
    }
    assert_continuous(&doubles(random.normal::<f16>([COUNT])), normal_below);
    let below = |x: f64| normal_below((x.ln() - 1.0) / 2.0);
    assert_continuous(&doubles(random.log_normal([COUNT], 1.0f32, 2.0)), below);
    assert_continuous(&doubles(random.log_normal([COUNT], bf16::ONE, bf16::from_f32(2.0))), below);
}

#[test]
fn integers_are_even_over_any_range() {
    let mut random = generator(3);
    assert_discrete(&doubles(random.integers([COUNT], -3..=3i32) + 3), &[1.0 / 7.0; 7]);
    assert_discrete(&doubles(random.integers::<i8>([COUNT], ..).cast::<u8>()), &[1.0 / 256.0; 256]);
    assert_discrete(&doubles(random.integers([COUNT], 0..10usize)), &[0.1; 10]);
    assert_eq!(random.integers([3], i32::MAX..).to_vec().unwrap(), [i32::MAX; 3]);
    // With one word for each, a third of these would be twice as likely as the rest.
    assert_discrete(&doubles(random.integers([COUNT], 0..3u32 << 30) % 3), &[1.0 / 3.0; 3]);
    assert_discrete(&doubles(random.integers([COUNT], 0..3usize << 62) % 3), &[1.0 / 3.0; 3]);
    assert_continuous(&doubles(random.integers::<i32>([COUNT], ..)), |x| x / 2f64.powi(32) + 0.5);
    assert_continuous(&doubles(random.integers([COUNT], -1i128 << 100..0)), |x| x / 2f64.powi(100) + 1.0);
}

#[test]
fn bernoulli_has_its_probability_at_the_ends_too() {
    let mut random = generator(4);
    let mut draw = |chance| {
        Vec::from_iter(random.bernoulli([COUNT], chance).to_vec().unwrap().into_iter().map(f64::from))
    };
    for chance in [0.001, 0.3, 0.5] {
        assert_discrete(&draw(chance), &[1.0 - chance, chance]);
    }
    assert!(!draw(0.0).contains(&1.0) && !draw(1.0).contains(&0.0));
}

#[test]
fn poisson_counts_have_their_distribution_at_any_rate() {
    let mut random = generator(5);
    for rate in [0.01, 1.5, 9.99, 10.0, 47.5, 1000.0, 20_000.0] {
        let chance = |count: f64| (count * f64::ln(rate) - rate - libm::lgamma(count + 1.0)).exp();
        let chances: Vec<_> = (0..2 * rate as u32 + 30).map(f64::from).map(chance).collect();
        assert_discrete(&doubles(random.poisson::<u64>([COUNT], rate)), &chances);
    }
    assert_continuous(&doubles(random.poisson::<u64>([COUNT], 1e15)), |x| {
        normal_below((x - 1e15) / 1e15f64.sqrt())
    });
    assert_eq!(random.poisson::<u64>([9], 0.0).to_vec().unwrap(), [0; 9]);
    assert_eq!(random.poisson::<u8>([9], 1e4).to_vec().unwrap(), [255; 9]);
}

#[test]
fn a_permutation_has_each_index_once_and_favours_no_order() {
    let mut random = generator(11);
    for len in [0, 1, 2, 5001] {
        let mut indices = random.permutation(len).to_vec().unwrap();
        if len > 2 {
            let fractions: Vec<_> = indices.iter().map(|&index| index as f64 / len as f64).collect();
            assert_unrelated(&fractions, &fractions[1..]);
        }
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter(0..len));
    }
    let order = |indices: Vec<usize>| (2 * indices[0] + usize::from(indices[1] > indices[2])) as f64;
    let orders: Vec<_> = (0..150).map(|_| order(random.permutation(3).to_vec().unwrap())).collect();
    assert_discrete(&orders, &[1.0 / 6.0; 6]);
}

#[test]
fn shuffling_moves_whole_entries_of_an_axis() {
    let (table, order) = (counting(18, &device()), generator(12).permutation(9).to_vec().unwrap());
    let shuffled =
        |shape: [usize; 2], axis| generator(12).shuffled(&table.reshape(shape), axis).cast::<usize>();
    let rows: Vec<_> = order.iter().flat_map(|row| [2 * row, 2 * row + 1]).collect();
    let columns: Vec<_> = [0, 9].iter().flat_map(|start| order.iter().map(move |i| start + i)).collect();
    assert_eq!([shuffled([9, 2], 0), shuffled([2, 9], -1)].map(|x| x.to_vec().unwrap()), [rows, columns]);
    assert_eq!(generator(0).shuffled(&vector::<u32>(&[]), 0).to_vec().unwrap(), []);
}

#[test]
fn draws_differ_and_a_seed_or_a_state_repeats_them() {
    let draw = |random: &mut Generator| doubles(random.uniform::<f32>([COUNT]));
    let mut random = generator(6);
    let (first, state, second) = (draw(&mut random), random.state().unwrap(), draw(&mut random));
    assert_eq!(first, draw(&mut generator(6)));
    assert_eq!(second, draw(&mut Generator::from_state(state, &Device::cpu())));
    let (mut child, mut sibling) = (random.split(), random.split());
    let mut grandchild = child.split();
    let others = [&mut generator(7), &mut child, &mut sibling, &mut grandchild, &mut random].map(draw);
    let all = [&[first, second][..], &others].concat();
    for (position, one) in all.iter().enumerate() {
        all[..position].iter().for_each(|other| assert_unrelated(one, other));
    }
}

#[test]
fn a_draw_of_any_shape_is_the_start_of_a_longer_one() {
    let long = doubles(generator(8).normal::<f32>([1000]));
    for shape in [&[][..], &[0], &[3, 0], &[1], &[2], &[5], &[3, 3], &[7, 1, 11], &[999]] {
        let short = generator(8).normal::<f32>(shape);
        assert_eq!(short.shape(), shape);
        assert_eq!(long[..short.len()], doubles(short));
    }
}

#[test]
fn a_draw_fuses_and_a_loop_compiles_once() {
    let folder = tempfile::tempdir().unwrap();
    let device = own_device(|options| options.dump = Some(folder.path().to_owned()));
    let round = |seed: u64| {
        let mut random = Generator::new(seed, &device);
        let total = (random.normal::<f32>([1000]) * random.uniform::<f32>([1000])).sum();
        assert_eq!(total.code().unwrap().kernels().count(), 1);
        assert!(total.item().unwrap().abs() < 100.0);
        folder.path().read_dir().unwrap().count()
    };
    assert_eq!([round(0); 2], [round(1), round(u64::MAX)]);
}

#[test]
fn a_block_is_computed_once_for_its_four_elements() {
    for shape in [&[1 << 20][..], &[1001], &[333, 3003]] {
        let ptx = generator(0).normal::<f32>(shape).code().unwrap().ptx(Target::sm(90)).unwrap();
        let (vectors, singles) = (ptx.matches("st.global.v4.").count(), ptx.matches("st.global.f32").count());
        assert!(vectors > 0 && !ptx.contains(".local"), "{ptx}");
        // A block has two square roots, which may be in a function of its own.
        let calls = ptx.lines().filter(|line| line.trim_start().starts_with("call")).count();
        let blocks = calls.max(ptx.matches("sqrt.rn.").count() / 2);
        assert!((1..=vectors + singles).contains(&blocks), "{ptx}");
    }
}

#[test]
fn a_gpu_or_the_sanitizer_gives_the_bits_of_the_cpu() {
    let [here, there] = [device(), Device::cpu()].map(|device| {
        let (mut random, shape) = (Generator::new(10, &device), [3, 333]);
        [
            doubles(random.uniform::<f16>(shape)),
            doubles(random.normal::<f32>(shape)),
            doubles(random.normal::<f64>(shape)),
            doubles(random.integers(shape, -5..1000i32)),
            doubles(random.poisson::<u64>(shape, 12.5)),
        ]
    });
    assert_eq!(here, there);
}

/// One of each distribution.
#[device]
fn sample(samplers: Samplers, index: usize) -> [f64; 9] {
    let mut sampler = samplers.get(index);
    [
        sampler.uniform::<f32>() as f64,
        sampler.uniform::<f64>(),
        sampler.normal::<f32>() as f64,
        sampler.normal::<f64>(),
        sampler.log_normal(1.0f32, 2.0) as f64,
        sampler.bernoulli(0.25) as u8 as f64,
        sampler.integer(0..6i16) as f64,
        sampler.integer(0..1u64 << 40) as f64,
        sampler.poisson::<f64>((index % 40) as f64),
    ]
}

#[kernel]
fn sample_each(samplers: Samplers, samples: &mut [[f64; 9]]) {
    if let Some(slot) = samples.get_mut(grid::index()) {
        *slot = sample(samplers, grid::index());
    }
}

#[test]
fn threads_draw_what_the_host_draws() {
    let (samplers, count) = (generator(9).samplers().unwrap(), 5000);
    let mut samples = Array::full([count], [0.0; 9], &device());
    sample_each(samplers, &mut samples).launch(count).unwrap();
    let samples = samples.to_vec().unwrap();
    assert!(samples.iter().enumerate().all(|(index, found)| *found == sample(samplers, index)));

    let column = |k: usize| samples.iter().map(|sample| sample[k]).collect::<Vec<_>>();
    assert_continuous(&samples.iter().flat_map(|sample| [sample[0], sample[1]]).collect::<Vec<_>>(), |x| x);
    assert_continuous(
        &samples.iter().flat_map(|sample| [sample[2], sample[3]]).collect::<Vec<_>>(),
        normal_below,
    );
    assert_continuous(&column(4), |x| normal_below((x.ln() - 1.0) / 2.0));
    assert_discrete(&column(5), &[0.75, 0.25]);
    assert_discrete(&column(6), &[1.0 / 6.0; 6]);
    assert_continuous(&column(7), |x| x / 2f64.powi(40));
}

/// These are the draws of version 0.1.0, which every release must repeat.
#[test]
fn a_seed_gives_the_same_numbers_in_every_release() -> warpline::Result<()> {
    let mut random = generator(2024);
    let draws = [
        format!("{:?}", random.uniform::<f32>([2]).to_vec()?),
        format!("{:?}", random.uniform::<f64>([2]).to_vec()?),
        format!("{:?}", random.normal::<f32>([3]).to_vec()?),
        format!("{:?}", random.normal::<f64>([3]).to_vec()?),
        format!("{:?}", random.log_normal([2], 1.0f32, 0.5).to_vec()?),
        format!("{:?}", random.integers([5], -50..50i32).to_vec()?),
        format!("{:?}", random.integers::<u64>([2], ..).to_vec()?),
        format!("{:?}", random.bernoulli([12], 0.3).cast::<u8>().to_vec()?),
        format!("{:?}", random.poisson::<u32>([5], 3.0).to_vec()?),
        format!("{:?}", random.poisson::<u32>([5], 400.0).to_vec()?),
        format!("{:?}", random.permutation(8).to_vec()?),
        format!("{:?}", random.shuffled(&vector(&[1, 2, 3, 4, 5]), 0).to_vec()?),
        format!("{:?}", random.split().uniform::<f32>([2]).to_vec()?),
        format!("{:?}", sample(random.samplers()?, 35)),
    ];
    let first_release = [
        "[0.60368985, 0.26856327]",
        "[0.6314867267612269, 0.1811285792963726]",
        "[0.34278882, 0.7951544, 0.42660335]",
        "[0.603070805934365, -0.4230148655136622, 0.26737400361237207]",
        "[4.8999515, 1.1050107]",
        "[-6, 11, -10, -31, -26]",
        "[10686861293485505377, 8927912014322820753]",
        "[1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 1, 0]",
        "[4, 3, 3, 6, 3]",
        "[406, 375, 433, 450, 416]",
        "[2, 1, 0, 4, 5, 3, 7, 6]",
        "[1, 2, 3, 5, 4]",
        "[0.076841116, 0.2650469]",
        "[0.6670457124710083, 0.3431991165859761, -0.024723323062062263, 0.4909032895158199, \
         0.24467907845973969, 0.0, 1.0, 534938969642.0, 31.0]",
    ];
    assert_eq!(draws, first_release);
    Ok(())
}

#[test]
fn a_bad_parameter_is_named() {
    let message = |draw: fn(&mut Generator)| {
        *catch_unwind(AssertUnwindSafe(|| draw(&mut generator(0)))).unwrap_err().downcast::<String>().unwrap()
    };
    assert!(message(|random| drop(random.integers([1], 0..0u32))).contains("empty range"));
    assert!(message(|random| drop(random.log_normal([1], 0.0, -1.0))).contains("0 or more, and got -1.0"));
    assert!(message(|random| drop(random.bernoulli([1], 1.5))).contains("from 0 to 1, and got 1.5"));
    assert!(message(|random| drop(random.poisson::<u8>([1], f64::NAN))).contains("and got NaN"));
    let samplers = generator(0).samplers().unwrap();
    let counts = vector(&[-1.0]).map(device_fn!(|rate: f64| samplers.get(0).poisson::<u8>(rate)));
    assert!(counts.to_vec().unwrap_err().panic().unwrap().message().contains("and got -1.0"));
}
