//! Trading time for the memory of a layer's inner values.

use std::sync::{Arc, OnceLock};

use warpline_array::derivative::{Arrays, recompute};
use warpline_array::extension::shared;
use warpline_runtime::profile::at_caller;

use crate::layer::Layer;
use crate::module::Module;
use crate::pass::Pass;

/// A layer that keeps only its input and output for the backward pass, which runs it again, with the same random numbers.
///
/// Its states are updated once, and its parameters keep their names.
#[doc(alias = "checkpoint")]
#[derive(Clone, Debug, Module)]
pub struct Recomputed<L>(#[module(flatten)] pub L);

impl<X, L> Layer<X> for Recomputed<L>
where
    X: Arrays + Send + Sync + 'static,
    L: Layer<X, Output: Arrays + Send + Sync> + Send + Sync + 'static,
{
    type Output = L::Output;

    #[track_caller]
    fn forward(&self, input: &X, pass: &Pass) -> L::Output {
        let _line = at_caller();
        let (new_pass, first) = (pass.template(), Arc::new(OnceLock::new()));
        let kept = Arc::downgrade(&first);
        let output = recompute(&(shared(&self.0), shared(input)), move |(layer, input)| {
            let pass = new_pass();
            let output = layer.forward(input, &pass);
            kept.upgrade().inspect(|first| drop(first.set(pass)));
            output
        });
        first.get().inspect(|first| pass.absorb(first));
        output
    }
}
