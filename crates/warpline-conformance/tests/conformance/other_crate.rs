//! Device code that another crate defines.

use warpline::prelude::*;
use warpline_conformance::{Area, Point, Shape, fibonacci, iterate, translate};

use crate::oracle::{download, ok, upload};

#[device]
fn a_struct(n: u32) -> Point {
    let mut point = Point::new(n as i32, 3) + Point::ORIGIN;
    point.turn();
    point += -(point.norm() * Point::from((1, 2)));
    point
}

#[device]
fn an_enum(n: u32) -> Shape {
    match n % 3 {
        0 => Shape::Empty,
        1 => Shape::Square(n as i16),
        _ => Shape::Rectangle { corner: Point::new(n as i32, -2), filled: n > 20 },
    }
}

#[device]
fn a_generic_trait_method(n: u32) -> i32 {
    an_enum(n).scaled_area(3u8) + Area::area(&an_enum(n + 1))
}

#[device]
fn a_closure_argument(n: u32) -> [u32; 2] {
    let mut calls = 0;
    let result = iterate(1, n % 9, |value| {
        calls += 1;
        value * 3 + n
    });
    [result, calls]
}

#[device]
fn recursion(n: u32) -> u32 {
    fibonacci(n % 12)
}

agree!(a_struct, an_enum, a_generic_trait_method, a_closure_argument, recursion);

#[test]
fn a_kernel() {
    let mut points = upload(&[Point::new(1, 2), Point::new(3, 4)]);
    ok(translate(&mut points, Point::new(10, -10)).launch(2));
    assert_eq!(download(&points), [Point::new(11, -8), Point::new(13, -6)]);
}
