//! Losses against PyTorch's, far from zero, and with the usual mistakes.

use warpline::derivative::check_gradient;
use warpline::nn::prelude::*;
use warpline::nn::{self, one_cold, one_hot};
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::cases::{Cases, refusal};

type Loss<'a, T, U> = (&'static str, &'a dyn Fn(&Array<T>, &Array<U>) -> Array<T>);

fn agree<T: Float>(cases: &Cases) -> Result<()> {
    let weighted =
        CrossEntropy::new().with_class_weights(&cases.case("weighted").array::<T>("extra", "weights"));
    let pairs: [Loss<T, T>; 12] = [
        ("mse", &mse),
        ("mae", &|x, y| Reduction::Sum.mae(x, y)),
        ("huber", &|x, y| Reduction::None.huber(x, y, 1.5)),
        ("binary", &nn::binary_cross_entropy),
        ("binary logits", &nn::binary_cross_entropy_with_logits),
        ("binary focal", &|x, y| nn::binary_focal(x, y, 2.0)),
        ("kl", &nn::kl_divergence),
        ("hinge", &nn::hinge),
        ("poisson", &nn::poisson),
        ("cosine", &nn::cosine_distance),
        ("dice", &|x, y| Reduction::None.dice(x, y)),
        ("soft", &|x, y| weighted.clone().with_label_smoothing(0.2).soft_loss(x, y)),
    ];
    for (name, loss) in pairs {
        cases.case(name).check_function(&|inputs| loss(&inputs[0], &inputs[1]))?;
    }
    let (plain, both) =
        (CrossEntropy::new().with_ignored_label(-100), weighted.clone().with_ignored_label(-100));
    let labelled: [Loss<T, i32>; 11] = [
        ("plain", &cross_entropy),
        ("single", &cross_entropy),
        ("empty", &cross_entropy),
        ("many", &cross_entropy),
        ("ignored", &|x, y| plain.loss(x, y)),
        ("weighted", &|x, y| weighted.loss(x, y)),
        ("smoothed", &|x, y| both.clone().with_label_smoothing(0.2).loss(x, y)),
        ("each", &|x, y| both.clone().with_reduction(Reduction::None).loss(x, y)),
        ("last axis", &|x, y| plain.clone().with_class_axis(-1).with_reduction(Reduction::Sum).loss(x, y)),
        ("nll", &|x, y| both.nll(x, y)),
        ("focal", &|x, y| nn::focal(x, y, 1.5)),
    ];
    for (name, loss) in labelled {
        let case = cases.case(name);
        case.check_function(&|inputs| loss(&inputs[0], &case.input(1)))?;
    }
    Ok(())
}

#[test]
fn losses_agree_with_pytorch() -> Result<()> {
    let cases = Cases::new(include_bytes!("recorded/losses.npz"))?;
    agree::<f64>(&cases)?;
    agree::<f32>(&cases)?;
    let many = cases.case("many");
    many.check_function::<bf16>(&|inputs| cross_entropy(&inputs[0], &many.input::<u8>(1)))
}

#[test]
fn cross_entropy_has_a_second_derivative_for_few_classes_and_many() -> Result<()> {
    let mut random = Generator::new(1, &Device::auto()?);
    for classes in [4, 200] {
        let (x, labels) = (random.normal::<f64>([2, classes]), Array::full([2], 3, random.device()));
        check_gradient(&x, |x| grad(x, |x| cross_entropy(x, &labels)).square().sum())?;
    }
    Ok(())
}

#[test]
fn cross_entropy_keeps_its_digits_far_from_zero_in_rows_of_any_length() -> Result<()> {
    let device = Device::auto()?;
    for classes in [2, 200, 50_257] {
        let mut x = Array::full([2, classes + 1], 1e7f32, &device);
        x.assign_slice(s![.., -1], f32::NEG_INFINITY);
        let (loss, gradient) = value_and_grad(&x, |x| cross_entropy(x, &Array::full([2], 1, &device)));
        let (share, gradient) = (0.5 / classes as f32, gradient.to_vec()?);
        assert!((loss.item()? - (classes as f32).ln()).abs() < 1e-5);
        assert!((gradient[0] / share - 1.0).abs() < 1e-5 && (gradient[1] + 0.5 - share).abs() < 1e-6);
        assert_eq!(gradient[classes], 0.0);
    }
    Ok(())
}

#[test]
fn binary_losses_are_finite_where_they_saturate() -> Result<()> {
    let device = Device::auto()?;
    let array = |values: [f32; 4]| Array::from_slice(&values, [4], &device);
    let (logits, targets) = (array([-1e30, -1e30, 1e30, 1e30])?, array([0.0, 1.0, 0.0, 1.0])?);
    let terms = |x: &Array<f32>| Reduction::None.binary_cross_entropy_with_logits(x, &targets);
    assert_eq!(terms(&logits).to_vec()?, [0.0, 1e30, 1e30, 0.0]);
    assert_eq!(grad(&logits, |x| terms(x).sum()).to_vec()?, [0.0, -1.0, 1.0, 0.0]);
    assert_eq!(
        grad(&logits, |x| Reduction::Sum.binary_focal(x, &targets, 0.5)).round().to_vec()?,
        [0.0, -1.0, 1.0, 0.0]
    );
    assert_eq!(
        Reduction::None.binary_cross_entropy(&logits.sigmoid(), &targets).to_vec()?,
        [0.0, 100.0, 100.0, 0.0]
    );
    let error = nn::binary_cross_entropy(&(&targets * 2.0), &targets).item().unwrap_err();
    assert!(error.to_string().contains("got 2 for a probability"), "{error}");
    let error = nn::binary_cross_entropy(&targets, &-&targets).item().unwrap_err();
    assert!(error.to_string().contains("got -1 for a target"), "{error}");
    let bytes = &targets * 255.0;
    for (loss, line, part) in [
        (nn::binary_cross_entropy_with_logits(&logits, &bytes), line!(), "got 255 for a target"),
        (nn::binary_focal(&logits, &bytes, 2.0), line!(), "got 255 for a target"),
        (grad(&logits, |x| nn::binary_cross_entropy_with_logits(x, &bytes)), line!(), "got 255 for a target"),
        (grad(&logits, |x| nn::hinge(x, &targets)), line!(), "got 0 for a sign"),
    ] {
        let error = loss.to_vec().unwrap_err().to_string();
        assert!(error.contains(part) && error.contains(&format!("{}:{line}:", file!())), "{error}");
    }
    let halves = &targets * 0.5;
    assert_eq!(nn::kl_divergence(&halves.ln(), &halves).item()?, 0.0);
    Ok(())
}

#[test]
fn a_label_out_of_range_is_an_error_that_gives_it() -> Result<()> {
    let device = Device::auto()?;
    for (classes, label) in [(10, 10), (10, -1), (200, 1i64 << 32)] {
        let (x, labels) =
            (Array::<f32>::zeros([2, classes], &device), Array::from_slice(&[0, label], [2], &device)?);
        let loss = |x: &Array<f32>| cross_entropy(x, &labels);
        for result in [loss(&x), grad(&x, loss), one_hot(&labels, classes), accuracy(&x, &labels)] {
            let error = result.to_vec().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Panic);
            assert!(
                error.to_string().contains(&format!("label {label} is out of range for {classes} classes")),
                "{error}"
            );
        }
    }
    Ok(())
}

#[test]
fn one_hot_codes_come_back_and_score_fully() -> Result<()> {
    let labels = Array::from_slice(&[2i64, 0], [2], &Device::auto()?)?;
    let mut codes = one_hot::<f32>(&labels, 3);
    assert_eq!(
        (codes.to_vec()?, one_cold(&codes).to_vec()?),
        (vec![0.0, 0.0, 1.0, 1.0, 0.0, 0.0], vec![2, 0])
    );
    assert_eq!(
        [accuracy(&codes, &labels).item()?, accuracy(&codes, &labels.zeros_like()).item()?],
        [1.0, 0.5]
    );
    codes.assign_slice(s![1], f32::NAN);
    assert_eq!(accuracy(&codes, &labels).item()?, 0.5);
    Ok(())
}

#[test]
fn a_confusion_matrix_counts_each_pixel_by_its_label_and_its_pick() -> Result<()> {
    let upload = |classes: [u8; 6], device| Array::from_slice(&classes, [1, 2, 3], device);
    let device = Device::auto()?;
    let (labels, picks) = (upload([0, 0, 0, 1, 1, 3], &device)?, upload([0, 0, 1, 1, 3, 0], &device)?);
    let scores = one_hot::<f32>(&picks, 4).move_axis(-1, 1);
    let counts = nn::confusion_matrix(&scores, &labels);
    assert_eq!(counts.to_vec()?, [[2, 1, 0, 0], [0, 1, 0, 1], [0; 4], [1, 0, 0, 0]].concat());
    let shares = nn::intersection_over_union(&counts).to_vec()?;
    assert_eq!((shares[0], shares[1], shares[2].is_nan(), shares[3]), (0.5, 1.0 / 3.0, true, 0.0));
    let (ignoring, masked) =
        (CrossEntropy::new().with_ignored_label(255), upload([0, 255, 0, 1, 255, 3], &device)?);
    let counts = ignoring.confusion_matrix(&scores, &masked);
    assert_eq!(counts.to_vec()?, [[1, 1, 0, 0], [0, 1, 0, 0], [0; 4], [1, 0, 0, 0]].concat());
    assert_eq!(ignoring.accuracy(&scores, &masked).item()?, 0.5);
    assert_eq!(nn::confusion_matrix(&(&scores * f32::NAN), &labels).to_vec()?, [0; 16]);
    let error = nn::confusion_matrix(&scores, &(labels + 1)).to_vec().unwrap_err();
    assert!(error.to_string().contains("label 4 is out of range"), "{error}");
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused_with_help() {
    let device = Device::cpu();
    let zeros = |shape: &[usize]| Array::<f32>::zeros(shape, &device);
    let refused = |logits: &[usize], labels: &[usize]| {
        refusal(&|| _ = cross_entropy(&zeros(logits), &Array::<i32>::zeros(labels, &device)))
    };
    assert!(refused(&[4, 10], &[5]).contains("takes labels of shape [4], and got [5]"));
    assert!(refused(&[4, 7, 10], &[4, 7]).contains("with_class_axis"));
    assert!(refused(&[4, 10], &[4, 10]).contains("argmax_axis(1)"));
    assert!(refused(&[4, 3, 8, 8], &[4, 1, 8, 8]).contains("squeeze_axis(1)"));
    assert!(refused(&[4, 3, 8, 8], &[4, 9, 9]).contains("makes an image smaller"));
    let of_dice = |targets: &[usize]| refusal(&|| _ = nn::dice(&zeros(&[4, 3, 8, 8]), &zeros(targets)));
    assert!(of_dice(&[4, 8, 8, 3]).contains("classes are last"));
    assert!(of_dice(&[4, 8, 8]).contains("targets that are labels"));
    assert!(refusal(&|| _ = mse(&zeros(&[4, 1]), &zeros(&[4]))).contains("[4, 1] and targets of shape [4]"));
}

#[test]
fn a_replayed_step_with_options_equals_one_that_is_not_recorded() -> Result<()> {
    let random = &mut Generator::new(2, &Device::auto()?);
    let model = (Dense::<f32>::new(3, 4, random), Gelu, Dense::new(4, 200, random));
    let batch = (random.normal([3, 3]), Array::from_slice(&[199, -1, 0], [3], random.device())?);
    let options =
        CrossEntropy::new().with_class_weights(&random.uniform::<f32>([200])).with_ignored_label(-1);
    let loss = |model: &(Dense, Gelu, Dense), (x, labels): &(Array<f32>, Array<i32>), pass: &Pass| {
        options.loss(&model.forward(x, pass), labels)
    };
    let mut recorded = Trainer::new(model.clone(), Sgd::new(0.5), loss);
    let found = (0..4).map(|_| recorded.step(&batch)?.item()).collect::<Result<Vec<_>>>()?;
    let mut plain = Trainer::new(model, Sgd::new(0.5), loss).without_recording();
    for loss in &found {
        assert!((plain.step(&batch)?.item()? - loss).abs() < 1e-5);
    }
    assert!(found[3] < found[0]);
    Ok(())
}
