//! Chooses the part of an image that a device can run, or says why none will do.

use warpline_cuda as cuda;
use warpline_ptx::Version;
use warpline_ptx_syntax::{self as syntax, Source, Span};

use super::image::{Code, Format, Image, Part};
use crate::device::Gpu;
use crate::{Device, Error, ErrorKind, Result};

/// The CPU has the instructions of this GPU, less those that only its `a` target has.
const CPU_IS_LIKE: u32 = 90;

pub(super) fn for_cpu<'a>(image: &'a Image, device: &Device) -> Result<&'a Part> {
    let rank = |part: &&Part| {
        let (number, is_plain) = (part.architecture.number, part.architecture.suffix.is_none());
        (is_plain && number <= CPU_IS_LIKE, u32::MAX - number.abs_diff(CPU_IS_LIKE), is_plain)
    };
    image.parts().iter().filter(|part| part.format() == Format::Ptx).max_by_key(rank).ok_or_else(|| {
        Error::new(ErrorKind::Unsupported, format!("{} cannot run on `{device}`", image.name()))
            .note("it has", contents(image))
            .note("why", "a cubin is a GPU's machine code, and without a GPU only PTX can be run")
            .note(
                "help",
                "give it the PTX, from `nvcc -ptx`, or a fatbin that includes PTX; or run it on such a GPU",
            )
    })
}

/// The parts that could run on a GPU, the best first: machine code before PTX, and newer before older.
pub(super) fn for_gpu<'a>(
    image: &'a Image,
    device: &Device,
    gpu: &Gpu,
    must_link: bool,
) -> Result<Vec<&'a Part>> {
    let number = gpu.capability.0 * 10 + gpu.capability.1;
    let mut parts: Vec<_> = image.parts().iter().collect();
    parts.retain(|part| match part.code {
        Code::Ptx { .. } => part.architecture.compiles_for(number),
        Code::Cubin { .. } => part.architecture.runs_machine_code_on(number),
    });
    parts.sort_by_key(|part| std::cmp::Reverse((part.format() == Format::Cubin, part.architecture)));
    let Some(&best) = parts.first() else { return Err(other_gpu(image, device, number)) };

    // A driver that is newer than the table may know versions that the table does not.
    let newest = gpu.ptx.newest_version.filter(|&newest| Some(newest) < Version::newest_for_driver(i32::MAX));
    parts.retain(|part| match part.code {
        Code::Ptx { version, .. } => newest.is_none() || version <= newest,
        Code::Cubin { is_relocatable, .. } => is_relocatable || !must_link,
    });
    match (parts.is_empty(), &best.code) {
        (false, _) => Ok(parts),
        (true, Code::Ptx { source, .. }) => Err(newer_than_driver(source, gpu)),
        (true, Code::Cubin { .. }) => {
            Err(Error::new(ErrorKind::Unsupported, format!("{} cannot be linked", image.name()))
                .note(
                    "why",
                    "its cubin is complete, and only PTX and relocatable cubins can be linked with others",
                )
                .note("help", "load it alone, or build it with `nvcc -rdc=true`"))
        }
    }
}

fn contents(image: &Image) -> String {
    image.parts().iter().map(Part::to_string).collect::<Vec<_>>().join(", ")
}

fn other_gpu(image: &Image, device: &Device, number: u32) -> Error {
    let (name, first) = (image.name(), &image.parts()[0]);
    let error = match image.format() {
        Format::Fatbin => Error::new(ErrorKind::Unsupported, format!("{name} has no code for sm_{number}"))
            .note("it has", contents(image)),
        _ => Error::new(
            ErrorKind::Unsupported,
            format!("{name} is for {}, and the GPU is sm_{number}", first.architecture),
        ),
    };
    let why = match (image.format(), first.architecture.suffix) {
        (Format::Fatbin, _) => {
            "a cubin runs only within its major version, and PTX only on its target and newer GPUs"
        }
        (_, Some('a')) => "code for a target that ends in `a` runs on that architecture only",
        (Format::Cubin, _) => {
            "a cubin is machine code, which runs only on GPUs of its own major version, and no older ones"
        }
        (_, Some(_)) => {
            "code for a target that ends in `f` runs only on GPUs of its own family, and no older ones"
        }
        _ => "PTX runs on its `.target` and on newer GPUs, never on older ones",
    };
    let error = error.note("GPU", format!("{device:?}")).note("why", why);
    let Some(source) = first.source().filter(|_| image.format() == Format::Ptx) else {
        return error.note(
            "help",
            format!("build it with `nvcc -arch=sm_{number}`, or ship PTX, which every newer GPU can compile"),
        );
    };
    let target = syntax::parse(source).tree.target.map(|target| target.name);
    let help = match is_valid_with(source, target, &format!("sm_{number}")) {
        true => format!(
            "compile it for sm_{number}, or write `.target sm_{number}`: the checker finds nothing that needs more"
        ),
        false => format!("compile it for sm_{number}, or run it on the CPU"),
    };
    at(error, source, target).note("help", help)
}

pub(super) fn newer_than_driver(source: &Source, gpu: &Gpu) -> Error {
    let (driver, newest) =
        (gpu.context.device().driver().version(), gpu.ptx.newest_version.unwrap_or(Version::OLDEST));
    let (version, span) = syntax::parse(source).tree.version.unzip();
    let version = version.unwrap_or(newest);
    let headline = format!("{} is PTX {version}, and the driver compiles only up to {newest}", source.name());
    let needed = version.first_driver().and_then(cuda::Version::decode).filter(|&needed| needed > driver);
    let needed = needed
        .map_or("a driver as new as the toolkit that wrote it".to_owned(), cuda::Version::driver_needed);
    let error = at(Error::new(ErrorKind::Unsupported, headline), source, span)
        .note("why", format!("the driver is for CUDA {driver}, and a newer toolkit wrote this PTX"))
        .note("help", format!("install {needed}, or compile it with CUDA {driver} or older"));
    match version > newest && is_valid_with(source, span, &newest.to_string()) {
        true => error
            .note("help", format!("or write `.version {newest}`: the checker finds nothing that needs more")),
        false => error,
    }
}

fn at(error: Error, source: &Source, span: Option<Span>) -> Error {
    span.into_iter().fold(error, |error, span| {
        error.note("at", format!("{}:{}", source.name(), source.line_of(span.start)))
    })
}

/// Whether the checker has nothing to say once a span is replaced.
fn is_valid_with(source: &Source, span: Option<Span>, replacement: &str) -> bool {
    let Some(span) = span else { return false };
    let mut text = source.text().to_owned();
    text.replace_range(span.range(), replacement);
    Source::decode(source.name(), text.as_bytes())
        .is_ok_and(|edited| syntax::check(&edited, None).findings.is_empty())
}
