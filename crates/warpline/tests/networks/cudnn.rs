//! What cuDNN computes, at sizes that reach its tuned engines, against other implementations of the same.

mod gpu {
    use warpline::derivative::vjp;
    use warpline::nn::prelude::*;
    use warpline::nn::{ConvOptions, DotProductAttention, conv2d};
    use warpline::prelude::*;
    use warpline::{Recorded, Result};

    /// An input, a weight, and a cotangent of the output.
    type Operands<T> = (Array<T>, Array<T>, Array<T>);

    /// What each pair of the operands makes of the third.
    fn convolved<T: Float>((x, w, y): &Operands<T>, options: ConvOptions<2>, pass: &Pass) -> Operands<T> {
        let (output, pullback) = vjp(&(x.clone(), w.clone()), |(x, w)| conv2d(x, w, None, options, pass));
        let (of_x, of_w) = pullback.apply(y);
        (of_x, of_w, output)
    }

    fn listed<T: Float>((x, w, y): &Operands<T>) -> Result<Vec<Vec<f64>>> {
        [x, w, y].iter().map(|array| array.cast::<f64>().to_vec()).collect()
    }

    fn drawn(
        shapes: [[usize; 4]; 2],
        options: ConvOptions<2>,
        device: &Device,
        draw: impl Fn(&mut Generator, &[usize]) -> Array<f32>,
    ) -> Operands<f32> {
        let random = &mut Generator::new(7, device);
        let (x, w) = (draw(random, &shapes[0]), draw(random, &shapes[1]));
        let y = draw(random, conv2d(&x, &w, None, options, &Pass::test()).shape());
        (x, w, y)
    }

    fn small_integers(random: &mut Generator, shape: &[usize]) -> Array<f32> {
        (random.uniform::<f32>(shape) * 5.0).floor() - 2.0
    }

    /// A copy on a GPU that is channels-last, and starts so many elements into its memory.
    fn placed<T: Float>(array: &Array<f32>, skipped: usize, gpu: &Device) -> Result<Array<T>> {
        let last = array.move_axis(1, -1);
        let values = [vec![0.0; skipped], last.to_vec()?].concat();
        let stored = Array::from_slice(&values, [values.len()], gpu)?.cast::<T>().eval()?;
        Ok(stored.slice_axis(skipped.., 0).reshape(last.shape()).move_axis(-1, 1))
    }

    /// Sums of small integers are exact in `f32`, so the only rounding is the result's own.
    fn agrees_with_the_cpu<T: Float>(precision: Precision) -> Result<()> {
        let (gpu, pass, plain) =
            (Device::auto()?, Pass::test().with_precision(precision), ConvOptions::new());
        let problems = [
            ([[16, 32, 14, 14], [64, 32, 3, 3]], plain.padding(1), 0),
            ([[4, 64, 15, 12], [32, 16, 3, 3]], plain.stride(2).groups(4).padding([[0, 1], [2, 1]]), 0),
            ([[3, 13, 9, 11], [7, 13, 3, 2]], plain.dilation([2, 3]).padding(2), 0),
            ([[2, 64, 8, 8], [48, 64, 1, 1]], plain.stride(3), 0),
            ([[4, 3, 33, 32], [16, 3, 7, 7]], plain.stride(2).padding(3), 0),
            ([[2, 16, 8, 8], [16, 16, 3, 3]], plain, 1),
        ];
        for (shapes, options, skipped) in problems {
            let host = drawn(shapes, options, &Device::cpu(), small_integers);
            let wanted = convolved(&host, options, &Pass::test());
            let wanted: Operands<T> = (wanted.0.cast(), wanted.1.cast(), wanted.2.cast());
            let place = |array| placed::<T>(array, skipped, &gpu);
            let found = convolved(&(place(&host.0)?, place(&host.1)?, place(&host.2)?), options, &pass);
            for (operand, (found, wanted)) in listed(&found)?.iter().zip(listed(&wanted)?).enumerate() {
                let wrong = found.iter().zip(&wanted).find(|(found, wanted)| found != wanted);
                assert_eq!(wrong, None, "operand {operand} of {shapes:?} in {}", std::any::type_name::<T>());
            }
        }
        Ok(())
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn convolutions_of_each_type_and_alignment_agree_with_the_cpu() -> Result<()> {
        agrees_with_the_cpu::<f32>(Precision::default())?;
        agrees_with_the_cpu::<f32>(Precision::Tf32)?;
        agrees_with_the_cpu::<f64>(Precision::default())?;
        agrees_with_the_cpu::<f16>(Precision::default())?;
        agrees_with_the_cpu::<bf16>(Precision::default())
    }

    fn relative_error<T: Float>(found: &Array<T>, wanted: &Array<f64>) -> Result<f64> {
        ((found.cast::<f64>() - wanted).norm() / wanted.norm()).item()
    }

    /// With few channels and a stride, which cuDNN takes at any precision.
    fn normal_operands(device: &Device) -> (Operands<f32>, ConvOptions<2>) {
        let (shapes, options) = ([[32, 4, 28, 28], [64, 4, 5, 5]], ConvOptions::new().stride(2).padding(1));
        (drawn(shapes, options, device, |random, shape| random.normal(shape)), options)
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn factors_keep_all_their_bits_unless_tf32_is_allowed() -> Result<()> {
        let (given, options) = normal_operands(&Device::auto()?);
        let wanted = convolved(&(given.0.cast(), given.1.cast(), given.2.cast()), options, &Pass::test());
        let found = convolved(&given, options, &Pass::test());
        for (found, wanted) in [(found.0, wanted.0), (found.1, wanted.1), (found.2, wanted.2)] {
            // TF32 would be off by 3e-4.
            assert!(relative_error(&found, &wanted)? < 1e-5);
        }
        Ok(())
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn each_thread_and_replay_gets_the_same_bits() -> Result<()> {
        let (given, options) = normal_operands(&Device::auto()?);
        let work = |given: &Operands<f32>| {
            Ok(convolved(given, options, &Pass::test().with_precision(Precision::Tf32)))
        };
        let wanted = listed(&work(&given)?)?;
        let replay = || -> Result<()> {
            let mut recorded = Recorded::new(work);
            for _ in 0..5 {
                assert!(listed(&recorded.call(&given)?)? == wanted);
            }
            Ok(())
        };
        // The second round gets the first one's handles.
        (0..2).try_for_each(|_| {
            std::thread::scope(|scope| {
                [(); 3]
                    .map(|()| scope.spawn(replay))
                    .into_iter()
                    .try_for_each(|thread| thread.join().unwrap())
            })
        })
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_recording_outlives_more_shapes_than_plans_are_kept_for() -> Result<()> {
        let (device, options) = (Device::auto()?, ConvOptions::new());
        let (image, weight) =
            (Array::<f32>::ones([1100, 8, 3, 3], &device), Array::ones([8, 8, 3, 3], &device));
        let (image, weight) = (image.move_axis(1, -1).copy().eval()?.move_axis(-1, 1), weight.eval()?);
        let work = |image: &Array<f32>| {
            Ok(conv2d(image, &weight, None, options, &Pass::test().with_precision(Precision::Tf32)))
        };
        let mut recorded = Recorded::new(work);
        for batch in 1..1100 {
            assert_eq!(work(&image.slice_axis(..batch, 0))?.to_vec()?, vec![72.0; 8 * batch]);
            if batch < 4 || batch % 100 == 99 {
                assert_eq!(recorded.call(&image)?.to_vec()?, [72.0; 8 * 1100]);
            }
        }
        Ok(())
    }

    enum Term {
        None,
        Added(Array<f32>),
        Allowed(Array<bool>),
    }

    /// Attention and its three cotangents, against array operations in `f64`. The sizes are the batch, the heads, the
    /// key heads, the queries, the keys, the depth and the values' depth.
    fn attention_agrees<T: Float>(sizes: [usize; 7], is_causal: bool, term: Term) -> Result<()> {
        let ([batch, heads, key_heads, queries, keys, depth, value_depth], device) = (sizes, Device::auto()?);
        let random = &mut Generator::new(9, &device);
        let mut draw = |shape: [usize; 4]| random.normal::<f32>(shape).cast::<T>().cast::<f64>();
        let given = vec![
            draw([batch, heads, queries, depth]),
            draw([batch, key_heads, keys, depth]),
            draw([batch, key_heads, keys, value_depth]),
            draw([batch, heads, queries, value_depth]),
        ];
        let term = if let Term::Added(bias) = term { Term::Added(bias.cast::<T>().cast()) } else { term };
        let work = |given: &Vec<Array<f64>>| Ok(attended::<T>(given, is_causal, &term));
        let (found, replayed) = (work(&given)?, Recorded::new(work).call(&given)?);
        for (which, wanted) in attended::<f64>(&given, is_causal, &term).iter().enumerate() {
            let error = relative_error(&found[which], wanted)?;
            assert!(error < T::EPSILON.to_f64(), "result {which} of {sizes:?} is off by {error}");
            assert!(
                found[which].to_vec()? == replayed[which].to_vec()?,
                "result {which} of {sizes:?} has changed"
            );
        }
        Ok(())
    }

    /// The cotangents of the first three arrays, given the fourth as the output's, and then the output.
    fn attended<T: Float>(given: &[Array<f64>], is_causal: bool, term: &Term) -> Vec<Array<f64>> {
        let mask = if is_causal { Mask::<T>::causal() } else { Mask::none() };
        let mask = match term {
            Term::None => mask,
            Term::Added(bias) => mask.adding(&bias.cast()),
            Term::Allowed(is_allowed) => mask.allowing(is_allowed),
        };
        let given: Vec<Array<T>> = given.iter().map(Array::cast).collect();
        let attend = |all: &Vec<Array<T>>| {
            DotProductAttention::new().attend(&all[0], &all[1], &all[2], &mask, &Pass::test())
        };
        let (output, pullback) = vjp(&given[..3].to_vec(), attend);
        pullback.apply(&given[3]).iter().chain([&output]).map(Array::cast).collect()
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn attention_with_shared_keys_and_unequal_sizes_agrees_with_f64() -> Result<()> {
        attention_agrees::<bf16>([4, 6, 2, 200, 384, 40, 24], false, Term::None)?;
        attention_agrees::<bf16>([4, 6, 6, 200, 333, 64, 64], false, Term::None)?;
        attention_agrees::<f16>([4, 4, 4, 301, 256, 128, 128], true, Term::None)
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn attention_with_a_bias_agrees_with_f64() -> Result<()> {
        let random = &mut Generator::new(1, &Device::auto()?);
        attention_agrees::<bf16>(
            [4, 4, 4, 256, 256, 64, 64],
            false,
            Term::Added(random.normal([1, 4, 256, 256])),
        )?;
        attention_agrees::<f16>(
            [4, 4, 2, 259, 261, 64, 64],
            true,
            Term::Added(random.normal([4, 1, 259, 261])),
        )
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_bias_may_have_any_axes_and_be_very_low() -> Result<()> {
        let random = &mut Generator::new(1, &Device::auto()?);
        for shape in [[1, 1, 256, 256], [4, 4, 256, 256], [1, 4, 1, 256], [4, 1, 256, 1]] {
            attention_agrees::<bf16>([4, 4, 4, 256, 256, 64, 64], false, Term::Added(random.normal(shape)))?;
        }
        let low = random.normal::<f32>([4, 1, 301, 301]) - 200.0;
        attention_agrees::<bf16>([4, 4, 4, 301, 301, 64, 64], false, Term::Added(low))
    }

    /// Each sequence has more of its first keys hidden, and the last has all.
    fn left_padding(keys: usize) -> Result<Array<bool>> {
        let is_allowed = |at: usize| at % keys >= at / keys * keys / 3;
        Array::from_slice(
            &(0..4 * keys).map(is_allowed).collect::<Vec<_>>(),
            [4, 1, 1, keys],
            &Device::auto()?,
        )
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_query_that_sees_no_key_gets_zeros() -> Result<()> {
        attention_agrees::<bf16>([4, 4, 4, 256, 256, 64, 64], true, Term::Allowed(left_padding(256)?))?;
        attention_agrees::<f16>([4, 4, 4, 301, 301, 32, 32], false, Term::Allowed(left_padding(301)?))
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn packed_heads_in_mixed_precision_agree_with_full_precision() -> Result<()> {
        let random = &mut Generator::new(2, &Device::auto()?);
        let layer = MultiHeadAttention::<f32>::new(192, 3, random).causal();
        let (x, of_output) = (random.normal::<f32>([8, 250, 192]), random.normal::<f32>([8, 250, 192]));
        let [found, wanted] = [Precision::Bf16, Precision::default()].map(|precision| {
            let (output, pullback) = vjp(&x, |x| layer.forward(x, &Pass::test().with_precision(precision)));
            [output, pullback.apply(&of_output)]
        });
        for (found, wanted) in found.iter().zip(wanted) {
            assert!(relative_error(found, &wanted.cast())? < 0.015);
        }
        Ok(())
    }
}
