//! The ways into the engine. In a notebook they lead to the first cell's copy, since any other that ran would start
//! threads of its own, and keep its own memory on each.

use warpline_ir::{FunctionId, Verified};
use warpline_process::Shared;

use crate::compile::{Code, compile};
use crate::engine::Checker;
use crate::{Fault, InstructionSet, Launch, Unsupported, launch};

type Run = unsafe fn(&Code, &Launch<'_>, &[u64], Option<&(dyn Checker + Sync)>) -> Result<(), Fault>;
type RunAlone = unsafe fn(&Code, &Launch<'_>, &[u64], &dyn Checker) -> Result<(), Fault>;
type Task<'a> = &'a (dyn Fn(usize) + Sync);

pub(crate) struct Engine {
    pub compile: fn(&Verified, FunctionId, InstructionSet, bool) -> Result<Code, Unsupported>,
    pub run: Run,
    pub run_alone: RunAlone,
    pub for_each_index: fn(usize, Task<'_>),
    pub threads: fn() -> usize,
}

pub(crate) static ENGINE: Shared<Engine> = Shared::new(|| Engine {
    compile,
    run: launch::run,
    run_alone: launch::run_alone,
    for_each_index: launch::for_each_index,
    threads: rayon_core::current_num_threads,
});
