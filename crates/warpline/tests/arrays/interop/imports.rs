//! Reading other libraries' tensors, refusing them, and giving them back.

use std::mem::offset_of;

use warpline::ErrorKind;
use warpline::dlpack::ffi::DLManagedTensor;

use super::*;
use crate::devices::{device, own_device};

#[test]
#[cfg(target_pointer_width = "64")]
fn the_structs_are_laid_out_as_in_c() {
    let tensor =
        [offset_of!(DLTensor, device), offset_of!(DLTensor, ndim), offset_of!(DLTensor, dtype.lanes)];
    let rest =
        [offset_of!(DLTensor, shape), offset_of!(DLTensor, strides), offset_of!(DLTensor, byte_offset)];
    assert_eq!((tensor, rest, size_of::<DLTensor>()), ([8, 16, 22], [24, 32, 40], 48));
    assert_eq!((offset_of!(DLManagedTensor, deleter), size_of::<DLManagedTensor>()), (56, 64));
    type Versioned = DLManagedTensorVersioned;
    let versioned =
        [offset_of!(Versioned, deleter), offset_of!(Versioned, flags), offset_of!(Versioned, dl_tensor)];
    assert_eq!((versioned, size_of::<Versioned>()), ([16, 24, 32], 80));
}

#[test]
fn each_type_has_its_code() {
    macro_rules! check {
        ($($type:ty: $constant:ident $code:literal $bits:literal,)*) => {$(
            assert_eq!(DataType::of::<$type>(), Some(DataType { code: $code, bits: $bits, lanes: 1 }));
            assert_eq!(DataType::of::<$type>(), Some(DataType::$constant));
            assert_eq!(DataType::$constant.to_string(), stringify!($type));
        )*};
    }
    check! {
        bool: BOOL 6 8, i8: I8 0 8, i16: I16 0 16, i32: I32 0 32, i64: I64 0 64, u8: U8 1 8, u16: U16 1 16,
        u32: U32 1 32, u64: U64 1 64, f16: F16 2 16, bf16: BF16 4 16, f32: F32 2 32, f64: F64 2 64,
        Complex<f16>: COMPLEX_F16 5 32, Complex<f32>: COMPLEX_F32 5 64, Complex<f64>: COMPLEX_F64 5 128,
    }
    assert_eq!(DataType::of::<usize>(), Some(DataType::U64));
    assert_eq!([DataType::of::<Complex<bf16>>(), DataType::of::<Dual<f32, 1>>()], [None; 2]);
}

#[test]
fn a_tensor_says_what_it_is_and_is_read_from_its_offset() {
    let (outside, releases) = (Outside::new(&[0u32, 1, 2, 3, 4, 5, 6], &device()), Releases::default());
    let tensor = produce(&outside, &[2, 3], &releases, |it| it.dl_tensor.byte_offset = 4).unwrap();
    assert_eq!(
        (tensor.data_type(), tensor.shape(), tensor.strides()),
        (DataType::U32, &[2, 3][..], &[3, 1][..])
    );
    assert_eq!((tensor.data(), tensor.is_read_only()), (outside.start.wrapping_add(1).cast(), false));
    assert_eq!(tensor.device().unwrap().is_gpu(), device().is_gpu());
    let x = tensor.into_array_on::<u32>(&stream(&device())).unwrap();
    let doubled = &x * 2;
    drop(x);
    assert_eq!(releases.in_the_end(&device()), 0, "a pending reader needs it");
    assert_eq!(doubled.to_vec().unwrap(), [2, 4, 6, 8, 10, 12]);
    assert_eq!(releases.in_the_end(&device()), 1);

    let scalar = produce(&outside, &[], &releases, |it| {
        (it.dl_tensor.byte_offset, it.dl_tensor.shape) = (24, null_mut())
    });
    assert_eq!(scalar.unwrap().into_array::<u32>().unwrap().item().unwrap(), 6);
    let empty = produce(&outside, &[3, 0], &releases, |it| it.dl_tensor.data = null_mut());
    assert_eq!(empty.unwrap().into_array::<u32>().unwrap().sum_axis(1).to_vec().unwrap(), [0; 3]);
    assert_eq!(releases.in_the_end(&device()), 3);
}

#[test]
fn a_malformed_tensor_is_deleted_and_a_refused_one_is_kept() {
    type Change = fn(&mut DLManagedTensorVersioned);
    let (outside, releases) = (Outside::new(&[1u32, 2, 3, 4], &device()), Releases::default());
    let malformed: [(&[i64], Change, &str); 6] = [
        (&[4], |it| it.version.major = 2, "version 2.99"),
        (&[4], |it| it.dl_tensor.ndim = -1, "-1 axes"),
        (&[4], |it| it.dl_tensor.shape = null_mut(), "its shape is null"),
        (&[4], |it| it.dl_tensor.byte_offset = u64::MAX, "address space"),
        (&[2, -2], |_| {}, "[2, -2]"),
        (&[i64::MAX, 4], |_| {}, "the shape"),
    ];
    for (shape, change, words) in malformed {
        assert_says(produce(&outside, shape, &releases, change).unwrap_err(), words);
    }
    assert_eq!(releases.so_far(), 6);

    static FAR: i64 = i64::MIN;
    let unusable: [(Change, &str); 7] = [
        (|it| it.dl_tensor.dtype = DataType::F32, "take it as `f32`"),
        (|it| it.dl_tensor.dtype.lanes = 2, "no such type"),
        (|it| it.dl_tensor.device.device_type = 10, "DLPack's type 10"),
        (
            |it| it.dl_tensor.device = DLDevice { device_type: DLDevice::CUDA, device_id: 77 },
            "another device",
        ),
        (|it| it.dl_tensor.byte_offset = 2, "not aligned"),
        (|it| it.dl_tensor.data = null_mut(), "null"),
        (|it| it.dl_tensor.strides = (&raw const FAR).cast_mut(), "address space"),
    ];
    for (number, (change, words)) in unusable.into_iter().enumerate() {
        let tensor = produce(&outside, &[3], &releases, change).unwrap();
        let refused = tensor.into_array_on::<u32>(&stream(&device())).unwrap_err();
        assert_says(&refused, words);
        assert_eq!(releases.in_the_end(&device()), 6 + number);
    }
    let refused = produce(&outside, &[4], &releases, |_| {}).unwrap().into_array::<bool>().unwrap_err();
    assert_eq!(refused.tensor.into_array::<u32>().unwrap().to_vec().unwrap(), [1, 2, 3, 4]);
    assert_eq!(
        outside.import(outside.foreign(0, &[4]).strides([1, 1])).unwrap_err().kind(),
        ErrorKind::Shape
    );
}

#[test]
fn a_negative_stride_may_have_been_divided_as_unsigned() {
    let outside = Outside::new(&[1u32, 2, 3], &device());
    for mut stride in [-2, (-8_i64 as u64 / 4) as i64] {
        let tensor = produce(&outside, &[2], &Releases::default(), |it| {
            (it.dl_tensor.byte_offset, it.dl_tensor.strides) = (8, &raw mut stride);
        });
        assert_eq!(tensor.unwrap().into_array::<u32>().unwrap().to_vec().unwrap(), [3, 1]);
    }
}

#[test]
fn any_byte_is_a_bool() {
    let bytes: Vec<u8> = (0..=255).chain([0; 64]).collect();
    let outside = Outside::new(&bytes, &device());
    let tensor = produce(&outside, &[320], &Releases::default(), |it| it.dl_tensor.dtype = DataType::BOOL);
    let flags = tensor.unwrap().into_array_on::<bool>(&stream(&device())).unwrap();
    let expected: Vec<_> = bytes.iter().map(|&byte| byte != 0).collect();
    assert_eq!(flags.to_vec().unwrap(), expected);
    assert_eq!((flags.count().item().unwrap(), (!&flags).count().item().unwrap()), (255, 65));
    assert_eq!(flags.cast::<u32>().sum().item().unwrap(), 255);
    assert_eq!(flags.flat_nonzero().unwrap().to_vec().unwrap(), Vec::from_iter(1..256));
    assert!(flags.equal(Array::from_slice(&expected, [320], &device()).unwrap()).all().item().unwrap());
}

#[test]
fn elements_of_any_size_start_anywhere() {
    let values: Vec<_> = (0..40).map(|index| [index, 1, 2u32]).collect();
    let outside = Outside::new(&values, &device());
    for offset in 1..4 {
        assert_eq!(outside.array(offset, &[32], &[1]).copy().to_vec().unwrap(), values[offset..][..32]);
    }
}

#[test]
fn each_kind_of_operation_takes_elements_that_start_anywhere() {
    let values = Vec::from_iter((0..1100).map(|at| (at * 37 % 101) as f32));
    let outside = Outside::new(&values, &device());
    let results = |x: Array<f32>| {
        let all =
            [x.matmul(&x), x.sort(-1), x.cumsum(-1), x.sum_axis(0), x.select(&x.greater(50.0)).unwrap()];
        all.map(|result| result.to_vec().unwrap())
    };
    for offset in [1, 4] {
        let own = Array::from_slice(&values[offset..][..1024], [32, 32], &device()).unwrap();
        assert_eq!(results(outside.array(offset, &[32, 32], &[32, 1])), results(own));
    }
}

#[test]
fn a_release_can_use_warpline_and_can_panic() {
    let (device, releases) = (own_device(|_| {}), Releases::default());
    let outside = Outside::new(&[1u32; 8], &device);
    for keeps_a_reader in [false, true] {
        let (other, count) = (outside.array(0, &[8], &[1]), releases.callback());
        let release = move || {
            assert_eq!(other.sum().item().unwrap(), 8);
            count();
        };
        let x = outside.import(outside.foreign(0, &[8]).on_release(release)).unwrap();
        let reader = keeps_a_reader.then(|| &x + 1);
        std::thread::spawn(move || drop(x)).join().unwrap();
        assert!(
            device.is_gpu() || keeps_a_reader || releases.so_far() == 1,
            "the CPU has nothing to wait for"
        );
        reader.inspect(|reader| assert_eq!(reader.to_vec().unwrap(), [2; 8]));
    }
    assert_eq!(releases.in_the_end(&device), 2);
    let x = outside.import(outside.foreign(0, &[8]).on_release(|| panic!("as expected"))).unwrap();
    drop(x + 1);
    drop(outside.import(outside.foreign(0, &[8]).on_release(releases.callback())).unwrap() + 1);
    assert_eq!(releases.in_the_end(&device), 3);
}

#[test]
#[cfg(target_os = "linux")]
fn the_cpu_touches_nothing_beside_the_elements() {
    unsafe extern "C" {
        fn mprotect(start: *mut u8, bytes: usize, access: i32) -> i32;
    }
    const PAGE: usize = 1 << 16;
    let memory = vec![1u8; 4 * PAGE].leak().as_mut_ptr();
    let page = memory.wrapping_add(memory.align_offset(PAGE) + PAGE);
    for guard in [page.wrapping_sub(PAGE), page.wrapping_add(PAGE)] {
        // SAFETY: both are within memory that is never freed, and that nothing else uses.
        assert_eq!(unsafe { mprotect(guard, PAGE, 0) }, 0);
    }
    for (start, len) in [1, 13, 1027].into_iter().flat_map(|len| [(0, len), (PAGE - len, len)]) {
        // SAFETY: it is within the page, and no other array is.
        let mut x =
            unsafe { Foreign::new(page.wrapping_add(start), [len]).into_array(&stream(&Device::cpu())) }
                .unwrap();
        x += 1;
        x.assign(x.reverse(0) - 1);
        assert_eq!(x.cast::<usize>().sum().item().unwrap(), len);
    }
}
