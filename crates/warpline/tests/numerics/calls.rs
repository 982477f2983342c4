//! What the libraries are built on: lazy operations that see views, and calls that can fail or be captured.

use warpline::ErrorKind;
use warpline::prelude::*;
use warpline_array::extension::{Call, Memory, error, lazy, lazy_strided};

use crate::support::{assert_close, batched, random, variants};

/// Square roots by the host's code, which refuses negative numbers.
fn roots(array: &Array<f32>) -> Array<f32> {
    lazy("roots", array.shape(), &[array], |inputs| {
        let input = inputs.memory(0);
        // SAFETY: the call writes all of the output, and uses only the memory that it names.
        unsafe {
            let output = Memory::uninitialized(&input.shape, 4, inputs.device())?;
            let (from, to) = (input.place(), output.place());
            Call::new("roots", inputs.device()).reads(&input).writes(&output).host(move || {
                if from.slice::<f32>().iter().any(|&value| value < 0.0) {
                    return Err(error(ErrorKind::InvalidArgument, "a negative number", &[]));
                }
                to.slice_mut::<f32>()
                    .iter_mut()
                    .zip(from.slice::<f32>())
                    .for_each(|(to, from)| *to = from.sqrt());
                Ok(())
            })?;
            Ok(output.into_array())
        }
    })
}

#[test]
fn a_strided_operation_gets_views_uncopied() {
    let matrix = random::<f32>([4, 6], 1);
    let start = Memory::of(&matrix).unwrap().place().pointer::<f32>().addr();
    let views = [(matrix.t(), 0, [1, 6]), (matrix.slice(s![1..3, ..;-2]), 11, [6, -2])];
    for (view, offset, strides) in views.into_iter().chain([(batched(&matrix.slice(s![1]), 2), 6, [0, 1])]) {
        let same = lazy_strided("same", view.shape(), &[&view], move |inputs| {
            let memory = inputs.memory(0);
            assert_eq!(memory.place().pointer::<f32>().addr(), start + 4 * offset);
            assert_eq!(memory.strides[..], strides);
            Ok(inputs.array::<f32>(0))
        });
        assert_close("a view", &same, &view, 0.0);
    }
    for (name, variant) in variants(&matrix) {
        let same = lazy("same", [4, 6], &[&variant], |inputs| {
            assert!(inputs.memory(0).is_contiguous());
            Ok(inputs.array::<f32>(0))
        });
        assert_close(name, &same, &matrix, 0.0);
    }
}

#[test]
fn the_hosts_code_can_fail_and_be_captured() {
    for device in [Device::cpu(), Device::sanitizer()] {
        let mut squares = Array::from_slice(&[4.0f32, 9.0], [2], &device).unwrap();
        assert_eq!((roots(&squares) + 1.0).to_vec().unwrap(), [3.0, 4.0]);
        assert_eq!((roots(&-&squares) + 1.0).to_vec().unwrap_err().to_string(), "a negative number");

        let mut result = None;
        let graph =
            device.capture(|| (roots(&squares) + 1.0).eval().map(|array| result = Some(array))).unwrap();
        squares.slice_mut(s![0]).assign(16.0);
        graph.launch().unwrap();
        assert_eq!(result.unwrap().to_vec().unwrap(), [5.0, 4.0]);

        // SAFETY: it touches no memory.
        let refused =
            device.capture(|| unsafe { Call::new("wait", &device).host_now(|| Ok(())) }).unwrap_err();
        assert!(
            refused.kind() == ErrorKind::Capture && refused.to_string().starts_with("`wait`"),
            "{refused}"
        );
    }
}

mod mock {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use warpline::Stream;
    use warpline_cuda::foreign::Handle;
    use warpline_cuda::{self as cuda, DeviceMemory};
    use warpline_mock::{Mock, MockDriver};
    use warpline_runtime::backend::Options;

    use super::*;

    fn open(driver: &MockDriver) -> Device {
        Options { driver: Some(driver.path().into()), ..Options::default() }.cuda(0).unwrap()
    }

    #[test]
    fn each_stream_and_each_graph_has_one_handle() {
        static LIVE: AtomicUsize = AtomicUsize::new(0);
        struct Counted(usize);
        impl Handle for Counted {
            fn create(stream: &cuda::Stream) -> cuda::Result<Self> {
                LIVE.fetch_add(1, Ordering::Relaxed);
                Ok(Self(stream.raw().addr()))
            }
        }
        impl Drop for Counted {
            fn drop(&mut self) {
                LIVE.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let driver = Mock::new().build();
        let device = open(&driver);
        let memory = Memory::workspace(64, &device).unwrap();
        // SAFETY: it touches no memory.
        let call = || unsafe {
            Call::new("count", &device).writes(&memory).queue(|handle: &mut Counted, stream| {
                assert_eq!(handle.0, stream.raw().addr());
                Ok(())
            })
        };
        call().and_then(|()| call()).unwrap();
        assert_eq!((LIVE.load(Ordering::Relaxed), driver.count("cuStreamWaitEvent")), (1, 0));
        Stream::new(&device).unwrap().scope(call).unwrap();
        assert_eq!((LIVE.load(Ordering::Relaxed), driver.count("cuStreamWaitEvent")), (2, 1));
        let graph = device.capture(|| call().and_then(|()| call())).unwrap();
        assert_eq!(LIVE.load(Ordering::Relaxed), 3);
        drop(graph);
        assert_eq!(LIVE.load(Ordering::Relaxed), 2);
    }

    #[test]
    fn a_library_gets_the_memory_that_the_pool_has_cached() {
        let driver = Mock::new().memory(64 << 20).build();
        let device = open(&driver);
        let allocate = |bytes| {
            Call::ask(&device, |(): &mut (), stream| DeviceMemory::new(stream.context(), bytes).map(drop))
        };
        drop(Memory::workspace(48 << 20, &device).unwrap());
        allocate(32 << 20).unwrap();
        assert_eq!(allocate(128 << 20).unwrap_err().kind(), ErrorKind::OutOfMemory);
        allocate(32 << 20).unwrap();
    }

    #[test]
    fn a_fault_behind_a_librarys_failure_is_the_error() {
        let driver = Mock::new().fail("cuStreamQuery", 700).build();
        let failure =
            Call::ask(&open(&driver), |(): &mut (), _| cuda::foreign::narrow::<i8>(200, "it", "rows"));
        assert_eq!(failure.unwrap_err().kind(), ErrorKind::DeviceLost);
    }
}
