//! Drivers and GPUs that are old, small or broken.

use warpline_macros::kernel;
use warpline_mock::{Mock, is_child};
use warpline_runtime::ErrorKind::{
    Compile, DeviceLost, Internal, InvalidArgument, LaunchLimit, OutOfMemory, Unavailable, Unsupported,
};
use warpline_runtime::backend::{Buffer, Options};
use warpline_runtime::{Device, Error, Grid, Limit, Stream, Target};

use super::{last_launch, on, open};
use crate::fails;
use crate::kernels::{add, fibonaccis, rotate};
use crate::tensor::{Tensor, buffer};

#[test]
fn a_full_gpu_gets_the_cache_back() {
    let (driver, device) = open(Mock::new().memory(64 << 20));
    drop(buffer(&device, 40 << 20).unwrap());
    let held = buffer(&device, 30 << 20).unwrap();
    assert_eq!(driver.count("cuMemFree"), 2);
    fails(
        buffer(&device, 40 << 20),
        OutOfMemory,
        &["requested: 41943040", "live: 31457280", "cached: 0", "free:"],
    );
    drop(held);
    // This fits only without rounding.
    let _all = buffer(&device, 63 << 20).unwrap();
    assert_eq!(Tensor::new(&[4_u32], &device).to_vec().unwrap(), [4]);
}

#[test]
fn a_sticky_error_names_the_kernel_and_later_calls_point_to_it() {
    let waits = open(Mock::new()).0.count("cuStreamSynchronize") as u64;
    let (_driver, device) = open(Mock::new().fail_at("cuStreamSynchronize", waits + 1, 700));
    let (mut values, stream) = (Tensor::<u32>::zeros(8, &device), Stream::new(&device).unwrap());
    let graph = device.capture(|| values.buffer().fill(1)).unwrap();
    add(&mut values, 1).launch(8).unwrap();
    fails(values.to_vec(), DeviceLost, &["`add`", "ILLEGAL_ADDRESS", "restart"]);
    for later in [
        add(&mut values, 1).launch(8),
        buffer(&device, 8).map(drop),
        device.synchronize(),
        stream.synchronize(),
        graph.launch(),
    ] {
        fails(later, DeviceLost, &["an earlier error", "`add`"]);
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_gets_a_prompt_error() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(process: i32, status: *mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    if !is_child() {
        Mock::new().build().run_test();
        return;
    }
    let device = Device::cuda(0).unwrap();
    let mut values = Tensor::<u32>::zeros(8, &device);
    // SAFETY: this process runs one test, and the child leaves without unwinding.
    let child = unsafe { fork() };
    if child == 0 {
        let results = [
            add(&mut values, 1).launch(8),
            values.to_vec().map(drop),
            Device::cuda(0).map(drop),
            device.synchronize(),
        ];
        drop(values);
        let names_fork = |error: Error| error.kind() == DeviceLost && error.to_string().contains("forked");
        // SAFETY: it only ends the process.
        unsafe { _exit(i32::from(!results.into_iter().all(|result| result.is_err_and(names_fork)))) }
    }
    let mut status = -1;
    // SAFETY: the output is valid.
    assert_eq!((unsafe { waitpid(child, &mut status, 0) }, status), (child, 0));
    values.to_vec().unwrap();
}

#[test]
fn blocks_fit_the_kernels_registers() {
    for (registers, block) in [(32, 256), (128, 256), (168, 128), (255, 256)] {
        let (driver, device) = open(Mock::new().registers(registers));
        let mut values = Tensor::<u32>::zeros(8, &device);
        add(&mut values, 1).launch(100_000).unwrap();
        assert!(last_launch(&driver).contains(&format!("[{block}, 1, 1] 0")), "{}", last_launch(&driver));
        let info = add(&mut values, 1).info().unwrap();
        assert_eq!((info.registers(), info.block_size().unwrap()), (Some(registers as usize), block));
        if registers > 64 {
            let limit =
                format!("{} threads in all, at {registers} registers each", 65_536 / registers / 32 * 32);
            fails(add(&mut values, 1).launch(Grid::new(1, 1024)), LaunchLimit, &[&limit]);
        }
    }
}

#[test]
fn recursion_raises_the_stack_limit_for_good() {
    let (driver, device) = open(Mock::new());
    fibonaccis(&mut Tensor::zeros(1, &device)).launch(1).unwrap();
    let raised = device.limit(Limit::StackSize).unwrap();
    assert!((17 * 192..32 << 10).contains(&raised.unwrap()), "{raised:?}");
    assert_eq!(device.set_limit(Limit::StackSize, 16).unwrap(), raised);
    assert_eq!(device.limit(Limit::DeviceSynchronizeDepth).unwrap(), None);

    // Other CUDA code in the process lowers it.
    let gpu = warpline_cuda::Driver::open(driver.path()).unwrap().device(0).unwrap();
    let context = warpline_cuda::Context::new(gpu).unwrap();
    context.set_limit(warpline_cuda::Limit::StackSize, 16).unwrap();
    assert_ne!(device.limit(Limit::StackSize).unwrap(), raised);
    fibonaccis(&mut Tensor::zeros(1, &device)).launch(1).unwrap();
    assert_eq!(device.limit(Limit::StackSize).unwrap(), raised);
}

#[test]
fn targets_suit_the_gpu_and_the_driver() {
    let (driver, device) = open(Mock::new().version(11, 4));
    assert_eq!(
        (device.target(), device.to_string(), device.name()),
        (Some(Target::sm(87)), "cuda:0".to_owned(), "Mock GPU 0")
    );
    let forced = |number| Options { target: Some(Target::sm(number)), ..on(&driver) }.cuda(0);
    assert_eq!(forced(30).unwrap().target(), Some(Target::sm(30)));
    fails(forced(90), InvalidArgument, &["PTX 7.8", "CUDA 11.4", "up to 7.4"]);
    fails(forced(100), InvalidArgument, &["sm_100", "compute capability 9.0"]);
    fails(on(&Mock::new().capability(2, 1).build()).cuda(0), Unavailable, &["2.1 is too old"]);
    fails(on(&driver).cuda(1), Unavailable, &["no GPU number 1"]);
}

#[test]
fn an_old_gpu_refuses_only_what_it_lacks() {
    let (_driver, device) =
        open(Mock::new().version(9, 0).capability(3, 5).attribute(95, 0).attribute(89, 0).attribute(97, 0));
    let mut values = Tensor::<u32>::zeros(64, &device);
    add(&mut values, 1).shared_bytes(48 << 10).launch(64).unwrap();
    fails(add(&mut values, 1).shared_bytes(49 << 10).launch(64), LaunchLimit, &["49152 bytes"]);
    fails(rotate(&mut values, 1).launch(64), Unsupported, &["`rotate`", "cooperative"]);
    // SAFETY: it is never read.
    fails(unsafe { Buffer::unified(&device, 8) }, Unsupported, &["unified"]);
}

#[test]
fn a_driver_that_lies_or_fails_is_an_error_at_opening() {
    let lies =
        ["cuDeviceGetAttribute", "cuMemAlloc", "cuMemHostAlloc", "cuLinkComplete", "cuFuncGetAttribute"];
    let fails_in = ["cuLaunchKernel", "cuStreamSynchronize", "cuEventCreate", "cuModuleLoadDataEx"];
    let mocks = lies
        .map(|call| Mock::new().garbage(call))
        .into_iter()
        .chain(fails_in.map(|call| Mock::new().fail(call, 999)));
    for mock in mocks.chain([Mock::new().attribute(16, 0)]) {
        fails(on(&mock.build()).cuda(0), Unavailable, &["cuda:0"]);
    }
}

/// The contents of the file that an error names, which is then removed.
fn take_saved(error: &Error) -> String {
    let text = error.to_string();
    let path = text.lines().find_map(|line| line.strip_prefix("  saved: ")).unwrap();
    let saved = std::fs::read_to_string(path).unwrap();
    std::fs::remove_file(path).unwrap();
    saved
}

#[test]
fn a_refusal_by_the_drivers_compiler_leaves_evidence() {
    // What rustc sees of inline PTX, which the public crate defines.
    macro_rules! inline_ptx {
        ($text:literal => $output:ty) => {
            crate::__private::inline_ptx::<_, $output>(())
        };
    }
    #[kernel]
    fn handwritten(out: &mut [u32]) {
        // SAFETY: it only computes a number.
        out[0] = unsafe { inline_ptx!("mov.u32 {0}, %nonsense;" => u32) };
    }
    let driver = Mock::new().fail_to_compile("ptxas line 3: no such thing").build();
    let error = fails(on(&driver).cuda(0), Unavailable, &["no such thing"]);
    let saved = take_saved(&error);
    assert!(saved.contains(".entry") && saved.contains("// ptxas line 3: no such thing"), "{saved}");

    let (_driver, device) =
        open(Mock::new().fail_at("cuLinkAddData", 2, 218).fail_at("cuLinkAddData", 3, 218));
    let mut values = Tensor::<u32>::zeros(1, &device);
    let ours = fails(
        add(&mut values, 1).launch(1),
        Internal,
        &["`add`", "a bug in Warpline", env!("CARGO_PKG_VERSION")],
    );
    assert!(take_saved(&ours).contains(".entry add"));
    let theirs = fails(handwritten(&mut values).launch(1), Compile, &["inline PTX"]);
    assert!(take_saved(&theirs).contains("%nonsense"));
    add(&mut values, 1).launch(1).unwrap();
    fails(
        handwritten(&mut Tensor::zeros(1, &Options::default().cpu())).launch(1),
        Unsupported,
        &["CPU", "drivers.rs:"],
    );
}
