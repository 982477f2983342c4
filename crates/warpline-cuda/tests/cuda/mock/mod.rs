//! Tests that build the mock driver.

mod failures;
mod launches;
#[cfg(target_os = "linux")]
mod libraries;
mod lifetimes;
mod opening;

use warpline_cuda::{Context, Driver, Result};
use warpline_mock::{Mock, MockDriver};

use crate::any_driver::scenarios;

fn open(mock: Mock) -> (MockDriver, Context) {
    let mock = mock.build();
    let context = Context::new(Driver::open(mock.path()).unwrap().device(0).unwrap()).unwrap();
    (mock, context)
}

fn open_default() -> (MockDriver, Context) {
    open(Mock::new())
}

scenarios!(open_default);
