//! `einsum` and its kin, beside what NumPy and SciPy gave and beside the sums that define them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use warpline::prelude::*;
use warpline::{Activation, ErrorKind, Triangle, einsum, einsum_in_order, einsum_order, try_einsum};

use crate::products::TRIANGLES;
use crate::support::{Recorded, assert_close, device, variants};

#[test]
fn recorded_cases_agree_with_numpy_and_scipy() {
    let recorded = Recorded::new(include_bytes!("recorded/products.npz"));
    let names = recorded.names();
    let cases: Vec<_> = names.iter().filter(|name| name.matches('|').count() == 1).collect();
    assert!(cases.len() > 40);
    for (number, name) in cases.into_iter().enumerate() {
        let operands = (0..).map(|place| format!("{name}|{place}")).take_while(|name| names.contains(name));
        let stored = |(place, name): (usize, String)| {
            let array = recorded.array::<Complex<f64>>(&name);
            if array.ndim() == 0 { array } else { variants(&array).swap_remove((number + place) % 7).1 }
        };
        let operands: Vec<_> = operands.enumerate().map(stored).collect();
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        let (function, argument) = name.split_once('|').unwrap();
        let triangle = || TRIANGLES.into_iter().find(|triangle| format!("{triangle:?}") == argument).unwrap();
        let ours = match function {
            "einsum" => einsum(argument, &operands),
            "matmul" => a.matmul(b),
            "dot" => a.dot(b),
            "vdot" => a.vdot(b),
            "outer" => a.outer(b),
            "kron" => a.kron(b),
            "tensordot" => a.tensordot(b, [2, 0], [0, -1]),
            "solve" => a.solve_triangular(b, triangle()),
            "triangular" => a.triangular_matmul(b, triangle()),
            "symmetric" => a.symmetric_matmul(b, triangle()),
            "gram" => a.gram(),
            _ => panic!("{name} is not tested"),
        };
        assert_close(name, &ours, &recorded.array::<Complex<f64>>(name), 1e-14);
    }
}

#[test]
fn random_equations_in_any_order_give_their_sums() {
    const LETTERS: [char; 5] = ['a', 'b', 'c', 'Z', 'λ'];
    let mut generator = SmallRng::seed_from_u64(5);
    for _ in 0..40 {
        let lengths: [usize; 5] = std::array::from_fn(|_| generator.random_range(1..4));
        let mut term = |_| (0..generator.random_range(0..4)).map(|_| generator.random_range(0..5)).collect();
        let mut terms: Vec<Vec<usize>> = (0..5).map(&mut term).collect();
        terms.truncate(generator.random_range(1..=5));
        let used: Vec<usize> = (0..5).filter(|index| terms.concat().contains(index)).collect();
        let mut output = used.clone();
        output.shuffle(&mut generator);
        output.truncate(generator.random_range(0..4));

        let shape = |term: &[usize]| term.iter().map(|&index| lengths[index]).collect::<Vec<_>>();
        let len = |term: &[usize]| shape(term).iter().product::<usize>();
        let values: Vec<Vec<i32>> = terms
            .iter()
            .map(|term| (0..len(term)).map(|_| generator.random_range(-3..4)).collect())
            .collect();
        let mut expected = vec![0; len(&output)];
        for mut number in 0..len(&used) {
            let mut point = [0; 5];
            used.iter().for_each(|&index| {
                (point[index], number) = (number % lengths[index], number / lengths[index])
            });
            let position =
                |term: &[usize]| term.iter().fold(0, |sum, &index| sum * lengths[index] + point[index]);
            let factors = terms.iter().zip(&values).map(|(term, values)| values[position(term)]);
            expected[position(&output)] += factors.product::<i32>();
        }

        let text = |term: &Vec<usize>| term.iter().map(|&index| LETTERS[index]).collect::<String>();
        let subscripts =
            format!("{}->{}", terms.iter().map(text).collect::<Vec<_>>().join(","), text(&output));
        let array = |(term, values): (&Vec<usize>, &Vec<i32>)| {
            Array::from_slice(values, shape(term), &device()).unwrap()
        };
        let operands: Vec<_> = terms.iter().zip(&values).map(array).collect();
        let pair = |left: usize| {
            let first = generator.random_range(0..left);
            [first, (first + generator.random_range(1..left)) % left]
        };
        let order: Vec<_> = (2..=terms.len()).rev().map(pair).collect();
        for ours in [einsum(&subscripts, &operands), einsum_in_order(&subscripts, &operands, &order)] {
            assert_eq!(
                (ours.shape(), &ours.to_vec().unwrap()),
                (&shape(&output)[..], &expected),
                "{subscripts} {order:?}"
            );
        }
    }
}

#[test]
fn the_order_avoids_large_partial_results() {
    let order = |subscripts, shapes: &[&[usize]]| einsum_order(subscripts, shapes).unwrap();
    assert_eq!(order("ij,jk,kl", &[&[1000, 2], &[2, 1000], &[1000, 2]]), [[1, 2], [0, 1]]);
    assert_eq!(order("ij,jk,kl", &[&[2, 1000], &[1000, 2], &[2, 1000]]), [[0, 1], [0, 1]]);
    // A chain of 30 matrices that ends in a vector is taken from that end.
    let letters: Vec<char> = ('a'..='z').chain('A'..='Z').take(31).collect();
    let chain: Vec<String> = letters.windows(2).map(String::from_iter).chain([letters[30].into()]).collect();
    let shapes: Vec<&[usize]> = chain.iter().map(|term| &[500, 500][..term.len()]).collect();
    let steps: Vec<_> = (0..30).rev().map(|place| [place, place + 1]).collect();
    assert_eq!(order(&chain.join(","), &shapes), steps);
}

#[test]
fn mistakes_are_explained() {
    let ones = |shape: &[usize]| Array::<f32>::ones(shape, &device());
    let (a, b, square) = (&ones(&[2, 3]), &ones(&[4, 5]), &ones(&[2, 2]));
    let refusals = [
        ("ij,jk", ErrorKind::Shape, "`j` has length 3 in operand 0, and 4 in operand 1"),
        ("ii,jk", ErrorKind::Shape, "`i` has length 2 in operand 0, and 3 in operand 0"),
        ("...,...", ErrorKind::Shape, "an axis of `...` has length 2 in operand 0, and 4 in operand 1"),
        ("ijk,lm", ErrorKind::Shape, "operand 0 has 2 axes, and \"ijk\" names 3"),
        ("ij,", ErrorKind::Shape, "operand 1 has 2 axes, and \"\" names 0"),
        ("ij", ErrorKind::InvalidArgument, "the subscripts are for 1 operands, and there are 2"),
        ("ij,kl->ii", ErrorKind::InvalidArgument, "the output has `i` twice"),
        ("ij,kl->x", ErrorKind::InvalidArgument, "the output has `x`, and no operand does"),
        ("i...,kl->i", ErrorKind::InvalidArgument, "the output has no `...`"),
        ("i..,kl", ErrorKind::InvalidArgument, "a `.` that is not part of one `...`"),
        ("ij,kl->i->j", ErrorKind::InvalidArgument, "`-`, which is no letter"),
    ];
    for (subscripts, kind, why) in refusals {
        let error = try_einsum(subscripts, [a, b]).unwrap_err();
        let text = error.to_string();
        assert!(error.kind() == kind && text.contains(why) && text.contains("[[2, 3], [4, 5]]"), "{text}");
    }
    assert!(try_einsum::<f32>("", Vec::<Array<f32>>::new()).is_err());
    assert_eq!(a.try_matmul(b).unwrap_err().kind(), ErrorKind::Shape);

    let panics: [(&dyn Fn() -> Array<f32>, &str); 10] = [
        (&|| a.matmul(b), "cannot multiply the shapes [2, 3] and [4, 5]"),
        (&|| a.matmul(&ones(&[])), "use `*`"),
        (&|| ones(&[2, 1, 1]).matmul(&ones(&[3, 1, 1])), "are broadcast"),
        (
            &|| square.matmul_fused(a, Some(square), Activation::Relu),
            "bias of shape [2, 2] to a product of shape [2, 3]",
        ),
        (&|| a.dot(b), "`dot` cannot pair the axes [1] of the shape [2, 3] with the axes [0] of [4, 5]"),
        (&|| a.vdot(b), "[2, 3] as in [4, 5]"),
        (&|| a.solve_triangular(square, Triangle::Lower), "needs a square matrix"),
        (&|| ones(&[3]).gram(), "two axes or more"),
        (&|| einsum_in_order("ij,kl", [a, b], [[1, 2]]), "[1, 2] is not two of the 2 operands"),
        (&|| einsum_in_order("ij,kl", [a, b], [[0, 1], [0, 1]]), "they take 1 steps"),
    ];
    for (mistake, words) in panics {
        let message = *catch_unwind(AssertUnwindSafe(mistake)).unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(words), "{message}");
    }
}
