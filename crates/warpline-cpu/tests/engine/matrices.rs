//! The tensor-core instructions, against the element-by-element layouts in the PTX ISA manual.

use half::{bf16, f16};
use rand::prelude::*;

use crate::harness::*;

/// The row and column of element `i` of a lane's fragment of `A`, of `B` and of `C`.
fn places(tf32: bool, lane: usize, i: usize) -> [(usize, usize); 3] {
    let (group, thread) = (lane >> 2, lane % 4);
    let step = |further: bool, by: usize| if further { by } else { 0 };
    let c = (group + step(i >= 2, 8), thread * 2 + (i & 1));
    if tf32 {
        [(group + step(i == 1 || i == 3, 8), thread + step(i >= 2, 4)), (thread + step(i == 1, 4), group), c]
    } else {
        let a = (group + step(!matches!(i, 0 | 1 | 4 | 5), 8), thread * 2 + (i & 1) + step(i >= 4, 8));
        [a, (thread * 2 + (i & 1) + step(i >= 2, 8), group), c]
    }
}

#[test]
fn a_warp_multiplies_its_fragments() {
    let mut rng = SmallRng::seed_from_u64(5);
    for input in ["f16", "bf16", "tf32"] {
        let module = kernel(
            "",
            &format!(
                "start: i64 = mul wide_id, 48_i64
                at_a: i64 = offset data, start
                at_b: i64 = offset at_a, 16_i64
                at_c: i64 = offset at_a, 32_i64
                a0: i32, a1: i32, a2: i32, a3: i32 = load.global at_a
                b0: i32, b1: i32 = load.global at_b
                c0: f32, c1: f32, c2: f32, c3: f32 = load.global at_c
                d0: f32, d1: f32, d2: f32, d3: f32 = matrix_multiply.{input} \
                    a0, a1, a2, a3, b0, b1, c0, c1, c2, c3
                store.global at_c, d0, d1, d2, d3
                return"
            ),
            "",
        );
        let tf32 = input == "tf32";
        let (mut data, mut expected) = (Vec::new(), Vec::new());
        for _warp in 0..4 {
            // Small integers keep every sum exact, in any order.
            let matrices =
                [(); 3].map(|()| [(); 16].map(|()| [(); 16].map(|()| rng.random_range(-8..8) as f32)));
            for lane in 0..32 {
                let at = |matrix: usize, i| {
                    let (row, column) = places(tf32, lane, i)[matrix];
                    matrices[matrix][row][column]
                };
                let half = |value| {
                    u32::from(if input == "f16" {
                        f16::from_f32(value).to_bits()
                    } else {
                        bf16::from_f32(value).to_bits()
                    })
                };
                // TF32 ignores the low bits.
                let word = |matrix, i| {
                    if tf32 {
                        at(matrix, i).to_bits() | 0x1abc
                    } else {
                        half(at(matrix, 2 * i)) | half(at(matrix, 2 * i + 1)) << 16
                    }
                };
                let inputs = [word(0, 0), word(0, 1), word(0, 2), word(0, 3), word(1, 0), word(1, 1), 0, 0];
                data.extend(inputs.into_iter().chain((0..4).map(|i| at(2, i).to_bits())));
                expected.extend(inputs.into_iter().chain((0..4).map(|i| {
                    let ([a, b, _], (row, column)) = (&matrices, places(tf32, lane, i)[2]);
                    (0..if tf32 { 8 } else { 16 })
                        .fold(at(2, i), |sum, k| sum + a[row][k] * b[k][column])
                        .to_bits()
                })));
            }
        }
        assert_eq!(outcome(&module, &line(2, 64), &data).unwrap().1, expected, "{input}");
    }
}

#[test]
fn a_warp_loads_matrices_from_the_rows_that_its_first_lanes_name() {
    for (count, transpose) in [1, 2, 4].into_iter().flat_map(|count| [(count, false), (count, true)]) {
        let names =
            |suffix: &str| (0..count).map(|index| format!("m{index}{suffix}")).collect::<Vec<_>>().join(", ");
        let module = kernel(
            "global0 = shared \"rows\" size 1024 align 16",
            &format!(
                "rows: i64 = global_address global0
                start: i64 = mul wide_id, 16_i64
                mine: i64 = offset data, start
                to_offset: i64 = and start, 1023_i64
                to: i64 = offset rows, to_offset
                copy_async.16 to, mine
                commit_copies
                wait_copies.0
                barrier
                row_offset: i64 = xor to_offset, 48_i64
                lane: i32 = lane
                gives: bool = less_unsigned lane, {}_i32
                chosen: i64 = select gives, row_offset, 99999_i64
                row: i64 = offset rows, chosen
                {} = load_matrix{} row
                store.global mine, {}
                return",
                8 * count,
                names(": i32"),
                if transpose { ".transpose" } else { "" },
                names("")
            ),
            "",
        );
        let data: Vec<u32> = (0..128 * 4).map(|word| (2 * word) | (2 * word + 1) << 16).collect();
        let (_, loaded) = outcome(&module, &line(2, 64), &data).unwrap();
        for (id, matrix) in (0..128).flat_map(|id| (0..count).map(move |matrix| (id, matrix))) {
            let element = |row: u32, column: u32| 8 * ((id / 32 * 32 + 8 * matrix + row) ^ 3) + column;
            let (line, first) = (id % 32 / 4, id % 4 * 2);
            let [low, high] = [first, first + 1]
                .map(|place| if transpose { element(place, line) } else { element(line, place) });
            assert_eq!(
                loaded[(4 * id + matrix) as usize],
                low | high << 16,
                "matrix {matrix} of {count}, thread {id}"
            );
        }
    }
}
