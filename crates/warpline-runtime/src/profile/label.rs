//! What a piece of work is called, and what else a profile says about it.

use std::cell::Cell;
use std::sync::Arc;

use super::line::{CONTEXT, Line};
use super::{Kind, is_watched};
use crate::Device;
use crate::device::Work;
use crate::memory::Use;

#[derive(Clone)]
pub(crate) struct Label {
    pub kind: Kind,
    pub name: Arc<str>,
    pub device: Option<Device>,
    pub line: Option<Line>,
    pub bytes: u64,
    /// A launch's grid and block.
    pub size: Option<[[u32; 3]; 2]>,
}

/// What the code that starts a kernel or a call knows about it, and its `Work` does not say.
#[derive(Default)]
pub struct Detail {
    /// In place of the kernel's own.
    pub name: Option<String>,
    /// Those that it reads and writes.
    pub bytes: u64,
    /// Whether it is a library's call.
    pub is_call: bool,
}

thread_local! {
    static DETAIL: Cell<Option<Detail>> = const { Cell::new(None) };
}

fn exchange(detail: Option<Detail>) -> Option<Detail> {
    DETAIL.try_with(|held| held.replace(detail)).ok().flatten()
}

/// Describes the next kernel or call that this thread starts while the result lives, if anybody is watching.
#[inline]
pub fn describe(detail: &dyn Fn() -> Detail) -> Option<Described> {
    is_watched().then(|| {
        exchange(Some(detail()));
        Described(())
    })
}

/// Withdraws a [`Detail`] that no work has taken.
pub struct Described(());

impl Drop for Described {
    fn drop(&mut self) {
        exchange(None);
    }
}

impl Label {
    /// With the thread's line.
    pub fn new(kind: Kind, name: &str, device: Option<&Device>) -> Self {
        Self {
            kind,
            name: name.into(),
            device: device.cloned(),
            line: CONTEXT.get().line,
            bytes: 0,
            size: None,
        }
    }

    pub fn of_transfer(kind: Kind, device: &Device, bytes: usize) -> Self {
        let name = match kind {
            Kind::Upload => "host to device",
            Kind::Download => "device to host",
            Kind::PeerCopy => "device to device",
            Kind::Fill => "fill",
            _ => "within the device",
        };
        Self { bytes: bytes as u64, ..Self::new(kind, name, Some(device)) }
    }

    /// That of a kernel or a call, from its [`Detail`]. Without one, it is taken to touch all of its blocks.
    pub fn described(device: &Device, own_name: &str, uses: &[Use<'_>]) -> Self {
        let whole =
            || Detail { bytes: uses.iter().map(|block| block.0.bytes as u64).sum(), ..Detail::default() };
        let Detail { name, bytes, is_call } = exchange(None).unwrap_or_else(whole);
        let name = match (CONTEXT.get().operation, name.as_deref().unwrap_or(own_name)) {
            ("", "") => "native code".to_owned(),
            ("", name) | (name, "") => name.to_owned(),
            (operation, name) if operation.ends_with(name) => operation.to_owned(),
            (operation, name) => format!("{operation}: {name}"),
        };
        Self { bytes, ..Self::new(if is_call { Kind::Library } else { Kind::Kernel }, &name, Some(device)) }
    }

    pub fn of_work(device: &Device, work: &Work<&[u64]>, uses: &[Use<'_>]) -> Self {
        let (name, size) = match work {
            Work::Launch { kernel, geometry, .. } | Work::Checked { kernel, geometry, .. } => {
                (kernel.code().name(), Some([geometry.grid, geometry.block]))
            }
            #[cfg(feature = "ptx")]
            Work::Foreign { config, .. } => ("", Some([config.grid, config.block])),
            Work::Native(_) | Work::Library(_) => ("", None),
            Work::Fill { bytes, .. } => return Self::of_transfer(Kind::Fill, device, *bytes),
            // It reads each byte and writes it, as a kernel that copies does.
            Work::Copy { bytes, .. } => return Self::of_transfer(Kind::Copy, device, 2 * bytes),
            Work::Claims { .. } => return Self::new(Kind::Copy, "the graph's failure flags", Some(device)),
        };
        Self { size, ..Self::described(device, name, uses) }
    }

    /// That of a graph's step, at a launch of the graph.
    pub fn replayed(&self) -> Self {
        Self { line: self.line.or(CONTEXT.get().line), ..self.clone() }
    }
}
