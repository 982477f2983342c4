//! Calls each operator, cast and method of the number types on a device, beside `std`, `half` and
//! `num-complex` on the host.

mod casts;
mod complex;
mod float;
mod integer;
mod nearest;
mod our_math;
