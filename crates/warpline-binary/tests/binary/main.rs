//! The readers, against what NVIDIA's tools write and against damaged copies of that.

mod demangling;
mod mutation;
mod ptxas;
mod reading;

const PTX: &str = include_str!("samples/sample.ptx");

/// `samples/build` made these.
const CUBINS: [&[u8]; 3] = [
    include_bytes!("samples/sm_70.cubin"),
    include_bytes!("samples/sm_75.cubin"),
    include_bytes!("samples/sm_90.cubin"),
];
const FATBINS: [&[u8]; 2] = [include_bytes!("samples/lz4.fatbin"), include_bytes!("samples/zstd.fatbin")];
