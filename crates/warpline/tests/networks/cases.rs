//! Compares layers and functions with what `scripts/network_cases.py` recorded from PyTorch.
//!
//! An array agrees if no element is further from PyTorch's than a tolerance times the greatest finite magnitude among
//! those, or times 1 if that is less. NaN and the infinities must match. See [`tolerance`] for each type's.

#![allow(dead_code, reason = "not every test uses all of it")]

use std::io::Write;

use warpline::derivative::vjp;
use warpline::nn::prelude::*;
use warpline::prelude::*;
use warpline::{NpzReader, Result};

/// The error that is allowed in a type. That of the 16-bit ones includes the rounding of the inputs.
pub fn tolerance<T: Float>() -> f64 {
    match size_of::<T>() {
        8 => 1e-11,
        4 => 1e-5,
        _ => 8.0 * T::EPSILON.to_f64(),
    }
}

struct Recorded {
    case: String,
    kind: String,
    name: String,
    shape: Vec<usize>,
    values: Vec<f64>,
}

/// The cases of one file.
pub struct Cases {
    arrays: Vec<Recorded>,
    pub device: Device,
}

impl Cases {
    /// From `include_bytes!("recorded/NAME.npz")`, for the device that `WARPLINE_DEVICE` names.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let mut file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
        file.write_all(bytes).expect("a temporary file can be written");
        let (mut reader, mut arrays) = (NpzReader::open(file.path())?, Vec::new());
        for key in reader.names() {
            let array = reader.load::<f64>(&key, &Device::cpu())?;
            let mut parts = key.splitn(3, '|').map(str::to_owned);
            let [case, kind, name] = [(); 3].map(|()| parts.next().expect("a key has three parts"));
            arrays.push(Recorded {
                case,
                kind,
                name,
                shape: array.shape().to_vec(),
                values: array.to_vec()?,
            });
        }
        Ok(Self { arrays, device: Device::auto()? })
    }

    /// The cases' names, in the order of the script.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.arrays.iter().map(|array| array.case.as_str()).collect();
        names.dedup();
        names
    }

    #[track_caller]
    pub fn case(&self, name: &str) -> Case<'_> {
        let arrays: Vec<_> = self.arrays.iter().filter(|array| array.case == name).collect();
        assert!(!arrays.is_empty(), "no case is named `{name}`; there are {:?}", self.names());
        Case { arrays, device: &self.device, precision: Precision::Full, tolerance: None }
    }

    /// A generator for making layers, whose values a case then replaces.
    pub fn random(&self) -> Generator {
        Generator::new(0, &self.device)
    }
}

pub struct Case<'a> {
    arrays: Vec<&'a Recorded>,
    device: &'a Device,
    precision: Precision,
    tolerance: Option<f64>,
}

impl Case<'_> {
    /// The same with a tolerance in place of the type's.
    pub fn within(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The same with a precision for the pass. It needs a tolerance to match.
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    fn of_kind<'b>(&'b self, kind: &'b str) -> impl Iterator<Item = &'b Recorded> {
        self.arrays.iter().copied().filter(move |array| array.kind == kind)
    }

    #[track_caller]
    fn find(&self, kind: &str, name: &str) -> &Recorded {
        let Some(found) = self.arrays.iter().find(|array| array.kind == kind && array.name == name) else {
            let names: Vec<_> = self.of_kind(kind).map(|array| &array.name).collect();
            panic!("the case `{}` has no {kind} `{name}`, but {names:?}", self.arrays[0].case)
        };
        found
    }

    /// A recorded array in any type. It is converted on the host, so it costs no kernel.
    #[track_caller]
    pub fn array<T: Number>(&self, kind: &str, name: &str) -> Array<T> {
        let Recorded { shape, values, .. } = self.find(kind, name);
        let values: Vec<T> = values.iter().map(|&value| value.cast()).collect();
        Array::from_slice(&values, shape, self.device).expect("a small array fits")
    }

    /// An input in any type, as for labels or masks.
    #[track_caller]
    pub fn input<T: Number>(&self, position: usize) -> Array<T> {
        self.array("input", &position.to_string())
    }

    /// A parameter or a buffer, from before the pass.
    #[track_caller]
    pub fn state<T: Number>(&self, name: &str) -> Array<T> {
        self.array("state", name)
    }

    fn all<T: Number>(&self, kind: &str) -> Vec<Array<T>> {
        (0..self.of_kind(kind).count()).map(|position| self.array(kind, &position.to_string())).collect()
    }

    /// The module with the recorded parameters. Its states are for the test to set, from [`state`](Self::state).
    #[track_caller]
    pub fn load<M: Module>(&self, module: &M) -> M {
        module.map_parameters::<f64>(|name, _| self.state(name))
    }

    /// Panics unless an array agrees with a recorded one.
    #[track_caller]
    pub fn expect<T: Float>(&self, kind: &str, name: &str, found: &Array<T>) -> Result<()> {
        let values: Vec<f64> = found.to_vec()?.into_iter().map(Float::to_f64).collect();
        self.compare(
            self.find(kind, name),
            found.shape(),
            &values,
            std::any::type_name::<T>(),
            tolerance::<T>(),
        );
        Ok(())
    }

    #[track_caller]
    fn compare(&self, wanted: &Recorded, shape: &[usize], found: &[f64], ty: &str, tolerance: f64) {
        let what = format!("in the case `{}`, in {ty}, {} `{}`", wanted.case, wanted.kind, wanted.name);
        assert_eq!(shape, wanted.shape, "{what} has another shape");
        let scale =
            wanted.values.iter().filter(|x| x.is_finite()).fold(1.0, |most: f64, x| most.max(x.abs()));
        let allowed = self.tolerance.unwrap_or(tolerance) * scale;
        let agree = |a: f64, b: f64| a == b || (a - b).abs() <= allowed || (a.is_nan() && b.is_nan());
        let wrong: Vec<_> = (0..found.len()).filter(|&at| !agree(found[at], wanted.values[at])).collect();
        let first: Vec<_> = wrong.iter().take(6).map(|&at| (at, found[at], wanted.values[at])).collect();
        assert!(
            wrong.is_empty(),
            "{what} of shape {shape:?} is off by over {allowed:e} at {} places; (place, ours, PyTorch's): {first:?}",
            wrong.len()
        );
    }

    /// A pass of the recorded mode.
    pub fn pass(&self) -> Pass {
        let is_training = self.of_kind("extra").any(|array| array.name == "training");
        let pass = if is_training { Pass::train(&mut Generator::new(0, self.device)) } else { Pass::test() };
        pass.with_precision(self.precision)
    }

    /// Loads a module, and checks its outputs, all gradients, and its states after a training pass. The function gets
    /// all the inputs as floats; for one of integers, use [`input`](Self::input) or a cast.
    #[track_caller]
    pub fn check<M: Module, T: Float>(
        &self,
        module: &M,
        function: impl FnOnce(&M, &[Array<T>], &Pass) -> Vec<Array<T>>,
    ) -> Result<()> {
        let (mut variables, pass) = ((self.load(module), self.all::<T>("input")), self.pass());
        let (outputs, pullback) = vjp(&variables, |(module, inputs)| function(module, inputs, &pass));
        self.expect_outputs(&outputs)?;
        let (gradient, of_inputs) = pullback.apply(&self.all("cotangent"));
        pass.apply(&mut variables.0);
        self.expect_rest(&of_inputs, &|name| gradient.parameter(name), &|name| variables.0.parameter(name))
    }

    /// [`check`](Self::check) for a layer.
    #[track_caller]
    pub fn check_layer<T: Float, L: Layer<Array<T>, Output = Array<T>>>(&self, layer: &L) -> Result<()> {
        self.check(layer, |layer, inputs, pass| vec![layer.forward(&inputs[0], pass)])
    }

    /// [`check`](Self::check) for a function with no parameters and one output.
    #[track_caller]
    pub fn check_function<T: Float>(&self, function: &dyn Fn(&[Array<T>]) -> Array<T>) -> Result<()> {
        self.check(&None::<Dense>, |_, inputs, _| vec![function(inputs)])
    }

    #[track_caller]
    fn expect_outputs<T: Float>(&self, outputs: &[Array<T>]) -> Result<()> {
        assert_eq!(outputs.len(), self.of_kind("output").count(), "the number of outputs");
        for (position, output) in outputs.iter().enumerate() {
            self.expect("output", &position.to_string(), output)?;
        }
        Ok(())
    }

    #[track_caller]
    fn expect_rest<T: Float>(
        &self,
        of_inputs: &[Array<T>],
        gradient: &dyn Fn(&str) -> Result<Array<T>>,
        after: &dyn Fn(&str) -> Result<Array<T>>,
    ) -> Result<()> {
        for Recorded { kind, name, .. } in &self.arrays {
            let found = match kind.as_str() {
                "input gradient" => of_inputs[name.parse::<usize>().expect("it is a position")].clone(),
                "gradient" => gradient(name)?,
                "after" => after(name)?,
                _ => continue,
            };
            self.expect(kind, name, &found)?;
        }
        Ok(())
    }
}

/// The message of the panic that some work must end in.
#[track_caller]
pub fn refusal(work: &dyn Fn()) -> String {
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).expect_err("it should panic");
    let literal = payload.downcast_ref::<&str>().map(|&message| message.to_owned());
    literal.or_else(|| payload.downcast_ref().cloned()).expect("a panic has a message")
}
