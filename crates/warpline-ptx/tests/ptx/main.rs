//! Tests of the PTX back end.

mod assembler;
mod cases;
mod gpu;
mod lifted;
mod lowering;
mod ptxas;
mod snapshots;
mod targets;
mod waiting;
