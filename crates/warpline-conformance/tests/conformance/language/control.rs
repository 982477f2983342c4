//! Branches, loops, scopes and the order of evaluation.

use warpline::prelude::*;

use super::{mix, scrambled};

#[device]
fn collatz_steps(n: u32) -> u32 {
    let (mut value, mut steps) = (u64::from(n) + 1, 0);
    while value != 1 {
        value = if value & 1 == 0 { value / 2 } else { 3 * value + 1 };
        steps += 1;
    }
    steps
}

#[device]
fn break_with_a_value(n: u32) -> u32 {
    let mut divisor = 2;
    loop {
        if divisor * divisor > n {
            break n;
        } else if n.is_multiple_of(divisor) {
            break divisor;
        }
        divisor += 1;
    }
}

#[device]
fn labelled_loops(n: u32) -> [u32; 2] {
    let mut visited = 0;
    let found = 'search: {
        'rows: for a in 0..10 {
            for b in 0..10 {
                if b > a {
                    continue 'rows;
                } else if a == 8 {
                    break 'rows;
                } else if a * a + b * b == n {
                    break 'search a * 10 + b;
                } else if b == 2 {
                    continue;
                }
                visited += 1;
            }
        }
        999
    };
    [found, visited]
}

#[device]
fn while_let_with_a_stack(n: u32) -> u64 {
    let (mut stack, mut height, mut digest) = ([0u32; 16], 1usize, 0);
    stack[0] = n;
    while let Some(top) = height.checked_sub(1) {
        let value = stack[top];
        (height, digest) = (top, mix(digest, value.into()));
        if value > 3 {
            stack[height] = value / 2;
            stack[height + 1] = value / 3;
            height += 2;
        }
    }
    digest
}

#[device]
fn early_returns(n: u32) -> i64 {
    let Some(half) = (n & 1 == 0).then_some(n / 2) else { return -1 };
    for value in scrambled::<4>(half) {
        if value < 3 {
            return value.into();
        }
    }
    if let Some(less) = half.checked_sub(20) { i64::from(less) * 100 } else { -2 }
}

#[device]
fn shadowing_and_late_initialisation(n: u32) -> f32 {
    let x = n;
    let x = x as f32 * 0.5;
    let (sign, scale);
    if x > 10.0 {
        let x = -x;
        (sign, scale) = (-1.0, x);
    } else {
        sign = 1.0;
        scale = {
            let x = x + 1.0;
            x * x
        };
    }
    x + sign * scale
}

#[device]
fn next(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}

#[device]
fn order_of_evaluation(n: u32) -> [u32; 8] {
    let (mut counter, mut out) = (n % 2, [0; 8]);
    out[next(&mut counter) as usize] = next(&mut counter);
    out[next(&mut counter) as usize] += next(&mut counter);
    out[0] = counter * 100 + next(&mut counter) * 10 + counter;
    let short = n > 30 && next(&mut counter) > 6 || n < 5 && next(&mut counter) > 0;
    out[7] = counter * 2 + u32::from(short);
    out
}

#[device]
fn ranges(n: u32) -> u64 {
    let (mut digest, step) = (0, n as usize % 7 + 1);
    for i in (3..n).step_by(step) {
        digest = mix(digest, i.into());
    }
    for i in (3..=n).rev().step_by(step) {
        digest = mix(digest, i.into());
    }
    for i in (-5..n as i32 - 20).step_by(step).rev() {
        digest = mix(digest, i as u64);
    }
    for i in (0..=n as u16).step_by(step).rev() {
        digest = mix(digest, i.into());
    }
    for i in (n..).step_by(step).take(3) {
        digest = mix(digest, i.into());
    }
    mix(digest, u64::from((10..20).contains(&n)) + 2 * u64::from((n..=40).is_empty()))
}

#[device]
fn ranges_at_the_limits_of_their_types(n: u32) -> u64 {
    let (mut digest, step) = (0, n as usize * 5 + 1);
    for i in 255 - n as u8..=u8::MAX {
        digest = mix(digest, i.into());
    }
    for i in (i8::MIN..=i8::MIN + n as i8).rev() {
        digest = mix(digest, i as u64);
    }
    for i in (i8::MIN..i8::MAX).step_by(step) {
        digest = mix(digest, i as u64);
    }
    for i in (0..=u8::MAX).step_by(step) {
        digest = mix(digest, i.into());
    }
    for i in (u64::MAX - 100..u64::MAX).step_by(step) {
        digest = mix(digest, i);
    }
    for i in (0..=u64::MAX).step_by(usize::MAX / 3 - step) {
        digest = mix(digest, i);
    }
    for i in (i128::MAX - 400..=i128::MAX).step_by(step + 50) {
        digest = mix(digest, i as u64);
    }
    digest
}

#[device]
fn unrolled<const N: usize>(n: u32) -> u64 {
    let (values, mut digest) = (scrambled::<N>(n), 0);
    #[unroll]
    for value in values {
        if value == 3 {
            continue;
        } else if value == 7 {
            break;
        }
        digest = mix(digest, value.into());
    }
    let mut left = n;
    #[unroll(N / 2)]
    while left > 0 {
        (digest, left) = (mix(digest, left.into()), left - 1);
    }
    digest
}

#[device]
fn unrolling(n: u32) -> u64 {
    unrolled::<8>(n) ^ unrolled::<3>(n)
}

#[device]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[device]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1)
}

#[device]
fn quicksort<T: PartialOrd + Copy>(values: &mut [T]) {
    let Some(&pivot) = values.last() else { return };
    let mut middle = 0;
    for i in 0..values.len() {
        if values[i] <= pivot {
            values.swap(i, middle);
            middle += 1;
        }
    }
    let (low, high) = values.split_at_mut(middle);
    quicksort(&mut low[..middle - 1]);
    quicksort(high);
}

#[device]
fn recursion_over_a_callers_array(n: u32) -> [u32; 9] {
    let mut values = scrambled(n);
    quicksort(&mut values);
    values
}

#[device]
fn depth_first(depth: u32, visit: &mut impl FnMut(u32)) {
    if depth > 0 {
        depth_first(depth - 1, visit);
        visit(depth);
        depth_first(depth / 2, visit);
    }
}

#[device]
fn recursion_with_a_closure(n: u32) -> u64 {
    let mut digest = 0;
    depth_first(n % 9, &mut |depth| digest = mix(digest, depth.into()));
    digest
}

agree!(
    collatz_steps,
    break_with_a_value,
    labelled_loops,
    while_let_with_a_stack,
    early_returns,
    shadowing_and_late_initialisation,
    order_of_evaluation,
    ranges,
    ranges_at_the_limits_of_their_types,
    unrolling,
    is_even,
    recursion_over_a_callers_array,
    recursion_with_a_closure,
);
