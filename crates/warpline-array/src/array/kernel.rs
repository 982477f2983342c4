//! Arrays as the arguments of kernels, and as the captures of closures.

use std::sync::Arc;

use warpline_lang::Element;
use warpline_runtime::backend::{Capture, Captured, Input, Output, Region, Sink, Source};
use warpline_runtime::{Device, Result};

use super::Array;
use crate::graph::Stored;
use crate::schedule;

fn region<T>(Stored { storage, layout }: Stored) -> Region {
    let (buffer, offset) = (Arc::clone(&storage.0), layout.offset * size_of::<T>());
    Region { buffer, offset, shape: layout.shape, strides: layout.strides }
}

#[doc(hidden)]
impl<T: Element> Source for Array<T> {
    fn device(&self) -> &Device {
        &self.node.device
    }

    fn shape(&self) -> &[usize] {
        &self.node.shape
    }

    fn read(&self, contiguous: bool) -> Result<Region> {
        if contiguous { schedule::contiguous(&self.node) } else { schedule::evaluate(&self.node) }
            .map(region::<T>)
    }
}

#[doc(hidden)]
impl<T: Element> Sink for Array<T> {
    fn device(&self) -> &Device {
        &self.node.device
    }

    fn shape(&self) -> &[usize] {
        &self.node.shape
    }

    fn write(&mut self, _contiguous: bool) -> Result<Region> {
        self.make_exclusive().map(region::<T>)
    }
}

#[doc(hidden)]
impl<'a, T: Element> Input<'a, T> for &'a Array<T> {
    fn into_source(self) -> &'a dyn Source {
        self
    }
}

#[doc(hidden)]
impl<'a, T: Element> Input<'a, T> for &'a mut Array<T> {
    fn into_source(self) -> &'a dyn Source {
        self
    }
}

#[doc(hidden)]
impl<'a, T: Element> Output<'a, T> for &'a mut Array<T> {
    fn into_sink(self) -> &'a mut dyn Sink {
        self
    }
}

#[doc(hidden)]
impl<T: Element> Capture for Array<T> {
    type OnDevice = &'static [T];

    fn __capture_for_device(&self) -> Captured<&'static [T]> {
        Captured::array(Arc::new(self.clone()))
    }
}
