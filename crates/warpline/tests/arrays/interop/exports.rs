//! Arrays whose memory other code is given.

use warpline::{ErrorKind, Pinned};

use super::*;
use crate::devices::{add_in_place, counting, device, own_device};

/// What a consumer makes of a tensor, by way of the C struct.
fn consume(tensor: Tensor, device: &Device) -> Array<u32> {
    // SAFETY: the struct is one that was just made.
    unsafe { Tensor::from_raw(tensor.into_raw()) }.unwrap().into_array_on(&stream(device)).unwrap()
}

fn address(array: &Array<u32>) -> *const u32 {
    raw::lend(array, &stream(array.device())).unwrap().as_ptr()
}

#[test]
fn the_struct_describes_the_array() {
    let (device, x) = (device(), counting(12, &device()).reshape([3, 4]).eval().unwrap());
    let view = x.slice(s![..;-1, 1..]).t();
    let managed = Tensor::export(&view, &stream(&device)).unwrap().into_raw();
    // SAFETY: it is a tensor of two axes, which is deleted once.
    unsafe {
        let (DLManagedTensorVersioned { version, flags, dl_tensor: tensor, deleter, .. }, start) =
            (&*managed, address(&x));
        assert_eq!((version.major, *flags, tensor.ndim, tensor.dtype), (1, 1, 2, DataType::U32));
        assert_eq!(
            [tensor.shape, tensor.strides].map(|numbers| *numbers.cast::<[i64; 2]>()),
            [[3, 3], [1, -4]]
        );
        assert_eq!((tensor.data.cast_const(), tensor.byte_offset), (start.wrapping_add(9).cast(), 0));
        assert_eq!(tensor.device.device_type, if device.is_gpu() { 2 } else { 1 });
        deleter.unwrap()(managed);
    }
    assert!(Tensor::export(x.slice(s![..0]), &stream(&device)).unwrap().data().is_null());
    let duals = Array::<Dual<f32, 1>>::zeros([1], &device);
    assert_eq!(Tensor::export(duals, &stream(&device)).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_says(Tensor::export(&x, &stream(&own_device(|_| {}))).unwrap_err(), "on a stream of");
}

#[test]
fn both_sides_write_the_memory_until_the_consumer_lets_go() {
    let device = own_device(|_| {});
    let mut x = counting(4, &device);
    let (start, pending) = (address(&x), &x + 1);
    let legacy = Tensor::export(&mut x, &stream(&device)).unwrap().into_raw_legacy().unwrap();
    // SAFETY: the struct is one that was just made.
    let mut theirs =
        unsafe { Tensor::from_raw_legacy(legacy) }.unwrap().into_array_on::<u32>(&stream(&device)).unwrap();
    let clone = x.clone();
    add_in_place(&mut x, 10);
    theirs *= 2;
    x += 1;
    assert_eq!([address(&x), address(&theirs)], [start; 2]);
    let values = [&x, &theirs, &clone, &pending].map(|array| array.to_vec().unwrap());
    assert_eq!(values, [[21, 23, 25, 27], [21, 23, 25, 27], [0, 1, 2, 3], [1, 2, 3, 4]]);

    drop((theirs, clone, pending));
    raw::finish_releases(&device).unwrap();
    assert!(device.is_gpu() || x.as_slice().is_ok());
    assert_eq!(address(&(x + 1)), start, "it is an ordinary array again");
    assert_eq!(device.memory_statistics().unwrap().live_bytes, 0);
}

#[test]
fn exported_memory_serves_no_other_value() {
    let device = own_device(|_| {});
    let mut x = counting(4, &device);
    let tensor = Tensor::export(&mut x, &stream(&device)).unwrap();
    assert_eq!((x * 2).to_vec().unwrap(), [0, 2, 4, 6]);
    let _others = [(); 8].map(|()| Array::<u32>::ones([4], &device).eval().unwrap());
    assert_eq!(consume(tensor, &device).to_vec().unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_read_only_export_is_like_a_clone() {
    let (device, mut x) = (device(), counting(3, &device()));
    let refused = Tensor::export(&x, &stream(&device)).unwrap().into_raw_legacy().unwrap_err();
    assert_says(&refused, "read-only");
    x += 1;
    let mut theirs = refused.tensor.into_array_on::<u32>(&Stream::new(&device).unwrap()).unwrap();
    assert_eq!([&x, &theirs].map(|array| array.to_vec().unwrap()), [[1, 2, 3], [0, 1, 2]]);
    assert_says(Tensor::export(&mut theirs, &stream(&device)).unwrap_err(), "read-only");
    assert!(Tensor::export(theirs, &stream(&device)).unwrap().is_read_only());
}

#[test]
fn a_writable_export_leaves_other_values_alone() {
    let (device, x) = (device(), counting(4, &device()));
    for shared in [x.clone(), x.reshape([1, 4]), counting(1, &device).broadcast_to([4])] {
        consume(Tensor::export(shared, &stream(&device)).unwrap(), &device).assign(9);
    }
    let (mut matrix, start) = (counting(4, &device), address(&x));
    consume(Tensor::export(&mut matrix.slice_mut(s![..;-2]), &stream(&device)).unwrap(), &device).assign(9);
    assert_eq!([&x, &matrix].map(|array| array.to_vec().unwrap()), [[0, 1, 2, 3], [0, 9, 2, 9]]);
    let turned = x.reshape([2, 2]).t();
    drop(x);
    let tensor = Tensor::export(turned, &stream(&device)).unwrap();
    assert_eq!(
        (tensor.data().cast_const(), tensor.strides()),
        (start.cast(), &[1, 2][..]),
        "it was the only owner"
    );
}

#[test]
fn an_import_that_is_exported_is_released_after_both() {
    let (device, releases) = (own_device(|_| {}), Releases::default());
    let outside = Outside::new(&[1u32, 2, 3], &device);
    let mut x = outside.import(outside.foreign(1, &[2]).on_release(releases.callback())).unwrap();
    for _ in 0..20 {
        x = consume(Tensor::export(x, &stream(&device)).unwrap(), &device);
    }
    x += 1;
    assert_eq!((outside.contents(), releases.in_the_end(&device)), (vec![1, 3, 4], 0));
    drop(x);
    assert_eq!(releases.in_the_end(&device), 1);
}

#[test]
fn pinned_and_unified_memory_say_what_they_are() {
    let device = device();
    let kinds =
        if device.is_gpu() { [DLDevice::CUDA_HOST, DLDevice::CUDA_MANAGED] } else { [DLDevice::CPU; 2] };
    let pinned = || Tensor::export_pinned(Pinned::from_slice(&[0u32, 1, 2], &device).unwrap()).unwrap();
    let unified = Tensor::export(counting(3, &device).to_unified().unwrap(), &stream(&device)).unwrap();
    for (tensor, kind) in [pinned(), unified].into_iter().zip(kinds) {
        let start = tensor.data().cast::<[u32; 3]>();
        assert_eq!(tensor.dl_device(), DLDevice { device_type: kind, device_id: 0 });
        let mut x = consume(tensor, &device);
        add_in_place(&mut x, 1);
        x.assign(x.reverse(0));
        assert_eq!([x.to_vec().unwrap(), x.to_unified().unwrap().to_vec().unwrap()], [[3, 2, 1]; 2]);
        // SAFETY: the host can address both kinds, and the work has finished.
        assert_eq!(unsafe { *start }, [3, 2, 1]);
        assert_eq!(Tensor::export(x, &stream(&device)).unwrap().dl_device().device_type, kind);
    }
    let on_host = pinned().into_array::<u32>().unwrap();
    assert_eq!((on_host.device(), on_host.sum().item().unwrap()), (&Device::cpu(), 3));
}

#[test]
fn a_panic_in_the_producer_reaches_its_thread() {
    let (device, mut x) = (device(), counting(2, &device()));
    let outcome = set_slice(&mut x, 1).launch(Grid::new(1, 3)).and_then(|()| {
        // Nothing but exports asks the device.
        for _ in 0..10_000 {
            Tensor::export(&x, &stream(&device))?;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Panic);
}

#[test]
fn the_host_writes_through_a_loan() {
    for device in [Device::cpu(), Device::sanitizer()] {
        let mut x = Array::<u32>::zeros([2, 2], &device);
        let (before, mut column) = (&x + 1, x.slice_mut(s![.., 1]));
        let loan = raw::lend(&mut column, &stream(&device)).unwrap();
        assert_eq!((loan.shape(), loan.strides(), loan.is_contiguous()), (&[2][..], &[2][..], false));
        // SAFETY: that is the second element.
        unsafe { loan.as_mut_ptr().add(2).write(7) };
        drop(loan);
        assert_eq!([x + 0, before].map(|array| array.to_vec().unwrap()), [[0, 0, 0, 7], [1; 4]]);
    }
}

#[test]
fn the_cpu_has_no_cuda_stream() {
    let cpu = Device::cpu();
    assert_eq!((cpu.ordinal(), stream(&cpu).to_dlpack().unwrap()), (None, None));
    assert!(stream(&cpu).as_raw().is_err() && cpu.with_context(drop).is_err());
    // SAFETY: none of them is a handle.
    let found =
        [None, Some(-1), Some(1), Some(0)].map(|number| unsafe { Stream::from_dlpack(&cpu, number) }.ok());
    assert_eq!(found, [Some(stream(&cpu)), Some(stream(&cpu)), None, None]);
}

#[test]
fn a_bound_arrays_view_keeps_its_elements_for_a_reader() {
    let (device, outside) = (device(), Outside::new(&[1u32, 2, 3], &device()));
    let mut x = outside.array(0, &[3], &[1]);
    let (view, clone) = (x.slice(s![1..]), x.clone());
    let loan = raw::lend(&view, &stream(&device)).unwrap();
    let [kept, following] = [&clone, &x].map(|array| Tensor::export(array, &stream(&device)).unwrap());
    x += 1;
    // SAFETY: the loan outlives the array.
    let lent = unsafe { Foreign::new(loan.as_ptr().cast_mut(), [2]).into_array(&stream(&device)) };
    assert_eq!(lent.unwrap().to_vec().unwrap(), [2, 3]);
    assert_eq!([kept, following].map(|it| consume(it, &device).to_vec().unwrap()), [[1, 2, 3], [2, 3, 4]]);

    let last = x.slice(s![2..]);
    drop(x);
    assert_eq!(address(&last), outside.start.wrapping_add(2), "nothing is left to write it");
}

#[test]
fn an_export_that_has_ended_leaves_an_array_in_its_graph() {
    let device = own_device(|_| {});
    let mut x = counting(2, &device);
    let graph = device.capture(|| {
        add_in_place(&mut x, 10);
        Ok(())
    });
    let graph = graph.unwrap();
    for write in [|x: &mut Array<u32>| *x += 1, |x: &mut Array<u32>| add_in_place(x, 1)] {
        drop(Tensor::export(&x, &stream(&device)).unwrap());
        write(&mut x);
        graph.launch().unwrap();
    }
    assert_eq!(x.to_vec().unwrap(), [22, 23]);
}

#[test]
fn a_slice_is_of_the_memory_that_its_array_keeps() {
    let device = warpline_runtime::backend::Options::default().cpu();
    for _ in 0..200 {
        let mut x = counting(4, &device);
        let tensor = Tensor::export(&mut x, &stream(&device)).unwrap();
        let (clone, start) = (x.clone(), std::sync::Barrier::new(2));
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                start.wait();
                (0..).find_map(|_| clone.as_slice().ok()).unwrap()
            });
            start.wait();
            x += 1;
            drop(tensor);
            assert_eq!(reader.join().unwrap(), [0, 1, 2, 3]);
        });
    }
}

/// A loan stays on its thread: were it `Send`, both implementations would apply, and this would not compile.
const _: fn() = {
    trait Probe<Which> {
        fn choose() {}
    }
    impl<T> Probe<()> for T {}
    impl<T: Send> Probe<u8> for T {}
    <raw::Loan<'static, u32> as Probe<_>>::choose
};
