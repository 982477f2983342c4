//! NVIDIA's assembler judges the GPU's code for array expressions.

use warpline::Target;
use warpline::prelude::*;

use crate::devices::vector;
use crate::random_lifetimes::arrays_of;

#[test]
#[ignore = "needs ptxas and nvdisasm: set WARPLINE_CUDA_PATH"]
fn fused_kernels_assemble_and_keep_to_registers() {
    let (x, huge) = (vector(&[1.0f32; 8]), vector(&[1u8; 3]).broadcast_to([1 << 33, 3]));
    let chosen = [
        (x.tanh() * x.sum()).code(),
        x.cast::<f16>().eval().unwrap().exp().sum().code(),
        x.map(device_fn!(|value: f32| Complex::new(value, 1.0))).sum().code(),
        (&huge / &huge).code(),
        huge.cast::<u128>().sum().code(),
    ];
    let random = arrays_of(1).into_iter().take(6).map(|(array, _)| array.code());
    for (code, target) in chosen.into_iter().chain(random).zip([75, 90, 120].into_iter().cycle()) {
        let sass = code.unwrap().sass(Target::sm(target)).unwrap();
        assert!(!sass.contains(" STL"), "{sass}");
    }
    assert!((&x * 2.0).code().unwrap().sass(Target::sm(90)).unwrap().contains("LDG.E.128"));
}
