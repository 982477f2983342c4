//! Tests of lifted PTX: each form of each instruction, whole programs, and refusals.

mod approximations;
mod failures;
mod forms;
mod gpu;
mod harness;
mod linking;
mod printf;
mod programs;

mod unrecorded;
