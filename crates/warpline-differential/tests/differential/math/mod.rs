//! Tests the math functions against higher-precision oracles and their stated bounds.

mod accuracy;
mod approximations;
mod exact;
mod halves;
