//! Recurrent layers against PyTorch's and finite differences, and their paths against each other.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::Result;
use warpline::derivative::{check_gradient, grad, jvp, vjp};
use warpline::nn::__private::{RecurrentPath, with_recurrent_path};
use warpline::nn::prelude::*;
use warpline::nn::{GruCell, LstmCell, RnnCell};
use warpline::prelude::*;

use crate::cases::{Cases, tolerance};

fn cases() -> Result<Cases> {
    Cases::new(include_bytes!("recorded/recurrent.npz"))
}

/// One of each layer, so that the tests are compiled for one type of module. Only one is there.
#[derive(Clone, Module)]
struct Any<T: Float> {
    #[module(flatten)]
    rnn: Option<Rnn<T>>,
    #[module(flatten)]
    gru: Option<Gru<T>>,
    #[module(flatten)]
    lstm: Option<Lstm<T>>,
}

const KINDS: [&str; 4] = ["tanh", "relu", "gru", "lstm"];

impl<T: Float> Any<T> {
    /// The sizes are the inputs, the hidden units, the layers and the directions.
    fn new(
        kind: &str,
        [inputs, hidden, layers, directions]: [usize; 4],
        has_bias: bool,
        random: &mut Generator,
    ) -> Self {
        macro_rules! built {
            ($name:ident) => {{
                let layer = $name::new(inputs, hidden, random);
                let layer = if has_bias { layer } else { layer.without_bias() }.with_layers(layers, random);
                Some(if directions == 2 { layer.bidirectional(random) } else { layer })
            }};
        }
        let none = Self { rnn: None, gru: None, lstm: None };
        match kind {
            "tanh" => Self { rnn: built!(Rnn), ..none },
            "relu" => Self { rnn: built!(Rnn).map(Rnn::with_relu), ..none },
            "gru" => Self { gru: built!(Gru), ..none },
            _ => Self { lstm: built!(Lstm), ..none },
        }
    }

    /// The output and the last state, from the input and any state.
    fn run(&self, arrays: &[Array<T>], lengths: Option<&Array<u32>>, pass: &Pass) -> Vec<Array<T>> {
        macro_rules! run {
            ($layer:ident, $state:expr) => {
                match lengths {
                    Some(lengths) => $layer.forward_padded(&arrays[0], lengths, $state, pass),
                    None => $layer.forward_from(&arrays[0], $state, pass),
                }
            };
        }
        match (&self.rnn, &self.gru, &self.lstm) {
            (Some(rnn), ..) => <[_; 2]>::from(run!(rnn, arrays.get(1))).into(),
            (_, Some(gru), _) => <[_; 2]>::from(run!(gru, arrays.get(1))).into(),
            (.., lstm) => {
                let (lstm, state) =
                    (lstm.as_ref().unwrap(), arrays.get(1).map(|h| (h.clone(), arrays[2].clone())));
                let (output, (h, c)) = run!(lstm, state.as_ref());
                vec![output, h, c]
            }
        }
    }
}

/// An input and a state.
fn arguments<T: Float>(
    kind: &str,
    input: [usize; 3],
    state: [usize; 3],
    random: &mut Generator,
) -> Vec<Array<T>> {
    [input, state, state][..if kind == "lstm" { 3 } else { 2 }]
        .iter()
        .map(|shape| random.normal(shape))
        .collect()
}

fn agrees<T: Float>(cases: &Cases, kind: &str) -> Result<()> {
    let (case, random) = (|name: &str| cases.case(&format!("{kind} {name}")), &mut cases.random());
    let lengths = Array::from_slice(&[2, 4, 1], [3], &cases.device)?;
    let layers = [("plain", [2, 3, 1, 1]), ("deep", [2, 3, 2, 2]), ("padded", [2, 3, 1, 2])];
    for (name, sizes) in layers {
        case(name).check(&Any::<T>::new(kind, sizes, name != "padded", random), |layer, inputs, pass| {
            let mut results = layer.run(inputs, (name == "padded").then_some(&lengths), pass);
            results.truncate(if name == "plain" { 1 } else { 3 });
            results
        })?;
    }
    Ok(())
}

#[test]
fn layers_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    for kind in KINDS {
        agrees::<f64>(&cases, kind)?;
        for path in [RecurrentPath::Stepwise, RecurrentPath::Persistent] {
            with_recurrent_path(path, || agrees::<f32>(&cases, kind))?;
        }
    }
    let random = &mut cases.random();
    let lstm = Any::<f32>::new("lstm", [2, 3, 1, 1], true, random);
    cases.case("single").check(&lstm, |layer, inputs, pass| layer.run(inputs, None, pass))?;
    cases.case("lstm plain").check_layer(&Lstm::<bf16>::new(2, 3, random))?;
    let mixed = cases.case("gru plain").with_precision(Precision::Bf16).within(tolerance::<bf16>());
    mixed.check_layer(&Gru::<f32>::new(2, 3, random))
}

#[test]
fn cells_agree_with_pytorch() -> Result<()> {
    let cases = cases()?;
    let random = &mut cases.random();
    let rnn = RnnCell::<f32>::new(2, 3, random);
    for (name, cell) in [("tanh cell", rnn.clone()), ("relu cell", rnn.with_relu())] {
        cases
            .case(name)
            .check(&cell, |cell, inputs, pass| vec![cell.forward(&inputs[0], inputs.get(1), pass)])?;
    }
    let gru = GruCell::<f32>::new(2, 3, random);
    cases
        .case("gru cell")
        .check(&gru, |cell, inputs, pass| vec![cell.forward(&inputs[0], inputs.get(1), pass)])?;
    cases.case("lstm cell").check(&LstmCell::<f32>::new(2, 3, random), |cell, inputs, pass| {
        let (h, c) = cell.forward(&inputs[0], Some(&(inputs[1].clone(), inputs[2].clone())), pass);
        vec![h, c]
    })
}

#[test]
fn first_and_second_derivatives_match_finite_differences() -> Result<()> {
    let device = Device::auto()?;
    let (random, lengths) = (&mut Generator::new(1, &device), Array::from_slice(&[3, 0, 2], [3], &device)?);
    for kind in KINDS {
        let point = (
            Any::<f64>::new(kind, [2, 2, 1, 2], true, random),
            arguments(kind, [3, 3, 2], [2, 3, 2], random),
        );
        let function = |(layer, arrays): &(Any<f64>, Vec<Array<f64>>)| {
            let results = layer.run(arrays, Some(&lengths), &Pass::test());
            results.iter().map(|result| result.sin().sum()).reduce(|a, b| a + b).unwrap()
        };
        check_gradient(&point, function)?;
        // The value that is differenced comes from the hand-written rule, and its gradient from the unrolled one.
        check_gradient(&point.1[1], |h| {
            let mut point = point.clone();
            point.1[1] = h.clone();
            grad(&point, function).0.parameter::<f64>("weight_hh_l0_reverse").unwrap().square().sum()
        })?;
        let of_input =
            |x: &Array<f64>| function(&(point.0.clone(), [std::slice::from_ref(x), &point.1[1..]].concat()));
        let (x, tangent) = (&point.1[0], random.normal([3, 3, 2]));
        let change = (grad(x, of_input) * &tangent).sum().item()?;
        assert!((jvp(x, &tangent, of_input).1.item()? - change).abs() < 1e-10);
    }
    Ok(())
}

/// All the results and gradients of a layer.
fn everything<T: Float>(
    point: &(Any<f32>, Vec<Array<f32>>),
    lengths: Option<&Array<u32>>,
    precision: Precision,
) -> Result<Vec<Vec<f64>>> {
    let point = (point.0.cast::<T>(), point.1.iter().map(Array::cast::<T>).collect::<Vec<_>>());
    let (results, pullback) =
        vjp(&point, |(layer, arrays)| layer.run(arrays, lengths, &Pass::test().with_precision(precision)));
    let (of_layer, of_arrays) = pullback.apply(&results);
    let of_layer = of_layer.parameters::<T>().into_iter().map(|(_, array)| array);
    let all = results.into_iter().chain(of_arrays).chain(of_layer);
    all.map(|array| Ok(array.to_vec()?.into_iter().map(Float::to_f64).collect())).collect()
}

/// Compares a path with the stepwise one in `f64`.
fn compare(
    path: RecurrentPath,
    kind: &str,
    [batch, steps, hidden]: [usize; 3],
    precision: Precision,
) -> Result<()> {
    let device = Device::auto()?;
    let random = &mut Generator::new(2, &device);
    let point = (
        Any::new(kind, [5, hidden, 1, 2], true, random),
        arguments(kind, [batch, steps, 5], [2, batch, hidden], random),
    );
    let lengths: Vec<_> = (0..batch).map(|row| (steps - row % (steps + 1)) as u32).collect();
    let lengths = Some(Array::from_slice(&lengths, [batch], &device)?).filter(|_| hidden % 2 == 1);
    let wanted = everything::<f64>(&point, lengths.as_ref(), Precision::Full)?;
    let found = with_recurrent_path(path, || everything::<f32>(&point, lengths.as_ref(), precision))?;
    let tolerance = match precision {
        Precision::Full => 2e-5,
        Precision::Tf32 => 5e-3,
        _ => tolerance::<bf16>(),
    };
    for (number, (wanted, found)) in wanted.iter().zip(&found).enumerate() {
        let allowed = tolerance * wanted.iter().fold(1.0, |most: f64, x| most.max(x.abs()));
        let wrong =
            wanted.iter().zip(found).enumerate().find(|(_, (a, b))| (*a - *b).abs() > allowed || b.is_nan());
        assert_eq!(
            wrong, None,
            "{path:?} {kind} of {batch} × {steps} × {hidden} in {precision:?}, array {number}"
        );
    }
    Ok(())
}

#[test]
fn persistent_kernels_agree_with_steps() -> Result<()> {
    // Weights in shared memory, parts of which the last is short, and several rows in a block.
    compare(RecurrentPath::Persistent, "lstm", [1, 8, 128], Precision::Tf32)?;
    compare(RecurrentPath::Persistent, "gru", [2, 3, 203], Precision::Full)?;
    compare(RecurrentPath::Persistent, "tanh", [135, 2, 7], Precision::Full)
}

fn continues_from_a_state(steps: usize) -> Result<()> {
    let (random, pass) = (&mut Generator::new(3, &Device::auto()?), Pass::test());
    let (gru, x) = (Gru::new(1, 2, random), random.normal::<f32>([1, steps, 1]));
    let (whole, pullback) = vjp(&x, |x| gru.forward_from(x, None, &pass).1);
    let (_, early) = gru.forward_from(&x.slice_axis(..steps - 10, 1), None, &pass);
    let (late, of_late) = vjp(&x.slice_axis(steps - 10.., 1), |x| gru.forward_from(x, Some(&early), &pass).1);
    assert!((&whole - &late).abs().max().item()? < 1e-5);
    assert!(
        (pullback.apply(&whole).slice_axis(steps - 10.., 1) - of_late.apply(&whole)).abs().max().item()?
            < 1e-5
    );
    Ok(())
}

#[test]
fn long_sequences_continue_from_a_state() -> Result<()> {
    continues_from_a_state(200)
}

#[test]
fn padding_is_ignored_and_empty_inputs_keep_the_state() -> Result<()> {
    let (device, pass) = (Device::auto()?, Pass::test());
    let random = &mut Generator::new(4, &device);
    let (gru, state) = (Gru::new(1, 2, random), random.normal::<f32>([1, 1, 2]));
    let (x, lengths) =
        (Array::from_slice(&[0.5, f32::NAN], [1, 2, 1], &device)?, Array::full([1], 1, &device));
    let padded = grad(&gru, |gru| gru.forward_padded(&x, &lengths, Some(&state), &pass).0.sum());
    let short = grad(&gru, |gru| gru.forward_from(&x.slice_axis(..1, 1), Some(&state), &pass).0.sum());
    for ((name, padded), (_, short)) in padded.parameters::<f32>().into_iter().zip(short.parameters::<f32>())
    {
        assert!((padded - short).abs().max().item()? < 1e-6, "{name}");
    }
    let (output, last) = gru.forward_from(&x.slice_axis(..0, 1), Some(&state), &pass);
    assert_eq!((output.shape(), last.to_vec()?), (&[1, 0, 2][..], state.to_vec()?));
    assert_eq!(gru.forward(&x.slice_axis(..0, 0), &pass).shape(), [0, 2, 2]);
    let error = gru.forward_padded(&x, &(lengths + 2), None, &pass).0.to_vec().unwrap_err().to_string();
    assert!(
        error.contains("the length 3") && error.contains("2 steps") && error.contains(file!()),
        "{error}"
    );
    for length in [-1, (1i64 << 32) + 1] {
        let output = gru.forward_padded(&x, &Array::full([1], length, &device), None, &pass).0;
        let error = output.to_vec().unwrap_err().to_string();
        assert!(error.contains(&format!("the length {length},")), "{error}");
    }
    let wide = Array::full([1], (1_i128 << 64) + 1, &device);
    assert!(gru.forward_padded(&x, &wide, None, &pass).0.to_vec().is_err());
    Ok(())
}

#[test]
fn strided_and_misaligned_arrays_equal_their_copies() -> Result<()> {
    let (random, pass) = (&mut Generator::new(8, &Device::auto()?), Pass::test());
    let (mut rnn, x) =
        (Rnn::new(2, 4, random), random.normal::<f32>([2, 6, 3]).eval()?.t().slice(s![.., ..;-2]));
    rnn.weights_mut()[0].weight_hh = random.normal([17]).eval()?.slice(s![1..]).reshape([4, 4]).into();
    let copies = (rnn.map_parameters::<f32>(|_, array| array.copy()), x.copy().eval()?);
    let [found, wanted] =
        [(rnn, x), copies].map(|point| grad(&point, |(rnn, x)| rnn.forward(x, &pass).sum()).1);
    assert!((found - wanted).abs().max().item()? < 1e-5);
    Ok(())
}

#[test]
fn dropout_is_only_between_layers_in_training() -> Result<()> {
    let random = &mut Generator::new(5, &Device::auto()?);
    let (x, plain) = (random.normal::<f32>([2, 3, 2]), Rnn::new(2, 2, random).with_layers(2, random));
    let (all, mut upper) = (plain.clone().with_dropout(1.0), Rnn::new(2, 2, random));
    upper.weights_mut()[0] = plain.weights()[1].clone();
    assert_eq!(all.forward(&x, &Pass::test()).to_vec()?, plain.forward(&x, &Pass::test()).to_vec()?);
    assert_eq!(
        all.forward(&x, &Pass::train(random)).to_vec()?,
        upper.forward(&(x * 0.0), &Pass::test()).to_vec()?
    );
    Ok(())
}

fn is_recorded_faithfully([batch, steps, hidden]: [usize; 3], precision: Precision) -> Result<()> {
    let random = &mut Generator::new(6, &Device::auto()?);
    let lstm = Lstm::new(2, hidden, random).with_layers(2, random).bidirectional(random).with_dropout(0.3);
    let loss =
        |lstm: &Lstm, x: &Array<f32>, pass: &Pass| lstm.forward(x, pass).slice_axis(-1, 1).square().sum();
    for path in [RecurrentPath::Stepwise, RecurrentPath::Persistent, RecurrentPath::Library] {
        let new = || Trainer::new(lstm.clone(), Adam::new(0.01), loss).with_precision(precision);
        let mut trainers = [new(), new().without_recording()];
        for _ in 0..3 {
            let x = random.normal([batch, steps, 2]).eval()?;
            let [recorded, not] =
                trainers.each_mut().map(|trainer| with_recurrent_path(path, || trainer.step(&x)?.item()));
            assert!((recorded? / not? - 1.0).abs() < 1e-5, "{path:?}");
        }
    }
    Ok(())
}

#[test]
fn recorded_steps_equal_unrecorded_ones() -> Result<()> {
    is_recorded_faithfully([4, 3, 3], Precision::Full)
}

#[test]
fn mistakes_are_explained() -> Result<()> {
    let (device, pass) = (Device::auto()?, Pass::test());
    let (random, zeros) =
        (&mut Generator::new(7, &device), |shape: &[usize]| Array::<f32>::zeros(shape, &device));
    let (gru, cell, x) = (Gru::new(2, 3, random), GruCell::new(2, 3, random), zeros(&[5, 4, 2]));
    let mut altered = gru.clone();
    altered.weights_mut()[0].weight_hh = zeros(&[3, 9]).into();
    let mistakes: [(&dyn Fn() -> Array<f32>, &str); 5] = [
        (&|| gru.forward(&zeros(&[5, 2, 4]), &pass), "[batch, steps, 2] or [steps, 2], and got [5, 2, 4]"),
        (&|| gru.forward_from(&x, Some(&zeros(&[5, 3])), &pass).0, "a state of shape [1, 5, 3]"),
        (
            &|| gru.forward_padded(&x, &Array::<u32>::zeros([4], &device), None, &pass).0,
            "lengths of shape [5], and got [4]",
        ),
        (&|| altered.forward(&x, &pass), "the shape [9, 3] for `weight_hh`"),
        (&|| cell.forward(&x, None, &pass), "for whole sequences, there is `Gru`"),
    ];
    for (mistake, wanted) in mistakes {
        let message = *catch_unwind(AssertUnwindSafe(mistake)).unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains(wanted), "{message}");
    }
    Ok(())
}

mod gpu {
    use super::*;

    /// Each direction's persistent kernel needs the whole GPU at once.
    #[test]
    #[ignore = "needs a GPU"]
    fn large_recorded_steps_equal_unrecorded_ones() -> Result<()> {
        is_recorded_faithfully([64, 20, 256], Precision::Tf32)?;
        is_recorded_faithfully([64, 20, 256], Precision::Bf16)
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn thousands_of_steps_continue_from_a_state() -> Result<()> {
        continues_from_a_state(100_000)?;
        with_recurrent_path(RecurrentPath::Stepwise, || continues_from_a_state(3000))
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn cudnn_agrees_with_pytorch_and_with_steps() -> Result<()> {
        let cases = cases()?;
        for kind in KINDS {
            with_recurrent_path(RecurrentPath::Library, || agrees::<f32>(&cases, kind))?;
        }
        for precision in [Precision::Full, Precision::Tf32, Precision::Bf16] {
            compare(RecurrentPath::Library, "lstm", [33, 9, 256], precision)?;
            compare(RecurrentPath::Library, "gru", [5, 9, 70], precision)?;
        }
        Ok(())
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn large_layers_agree_with_steps_in_f64() -> Result<()> {
        let layers = [
            ("lstm", [128, 28, 128]),
            ("lstm", [100, 9, 257]),
            ("lstm", [64, 9, 512]),
            ("lstm", [3, 9, 1024]),
            ("gru", [300, 9, 97]),
            ("gru", [30, 50, 384]),
            ("tanh", [40, 9, 640]),
        ];
        for (kind, sizes) in layers {
            for path in [RecurrentPath::Stepwise, RecurrentPath::Persistent] {
                compare(path, kind, sizes, Precision::Full)?;
            }
            compare(RecurrentPath::Persistent, kind, sizes, Precision::Tf32)?;
        }
        Ok(())
    }
}
