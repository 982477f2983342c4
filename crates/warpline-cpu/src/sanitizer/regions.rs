//! The arrays and variables that a launch may touch, and which of them an address belongs to.

use std::ops::Range;
use std::sync::Arc;

use warpline_ir::Space;

use super::heap::share_tag;
use crate::compile::{Code, Variable};
use crate::engine::{Group, Request};
use crate::memory::{Window, generic_base};
use crate::{Action, FaultKind, Finding, Launch, Place, Problem};

/// An array that a launch is given.
#[derive(Clone, Debug)]
pub struct Argument {
    /// What reports call it, as a noun phrase.
    pub name: String,
    /// Its first byte, as kernels see it.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// Whether the sanitizer lets the kernel write it.
    pub writable: bool,
    /// For an array that holds several things.
    pub gaps: Option<Arc<dyn Gaps>>,
}

/// Knows which bytes of an array belong to nothing.
pub trait Gaps: std::fmt::Debug + Send + Sync {
    /// What is wrong with an access to these offsets, if anything, and what it was meant for.
    fn check(&self, access: Range<u64>) -> Option<(Problem, Place)>;
}

/// An array or a variable.
#[derive(Clone, Copy)]
pub struct Region {
    /// Its place among the launch's regions, or [`Region::LOCAL`].
    pub id: u32,
    pub space: Space,
    /// The generic address of its first byte.
    pub start: u64,
    pub size: u64,
    /// Where it really is in its space. For global memory, that is `start`.
    pub offset: u64,
    pub writable: bool,
}

impl Region {
    const LOCAL: u32 = u32::MAX;

    /// A region that holds nothing.
    pub const NONE: Self =
        Self { id: Self::LOCAL, space: Space::Generic, start: 0, size: 0, offset: 0, writable: false };

    /// A variable whose address and offset count from `base`.
    fn of(id: u32, variable: &Variable, base: u64, size: u32) -> Self {
        let &Variable { space, address, offset, .. } = variable;
        let (start, offset) = (generic_base(space) + base + address, base + offset);
        Self { id, space, start, size: size.into(), offset, writable: space != Space::Constant }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64, bytes: u32) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset < self.size && self.size - offset >= bytes.into()
    }

    /// The bytes from its start to an address. Addresses in a window are often computed in 32 bits.
    fn distance(&self, address: u64) -> i64 {
        let distance = address.wrapping_sub(self.start) as i64;
        let has_wrapped = self.space != Space::Global && (1 << 31..1 << 32).contains(&distance);
        if has_wrapped { distance - (1 << 32) } else { distance }
    }
}

/// An address and its region.
#[derive(Clone, Copy)]
pub struct Spot {
    pub region: Region,
    pub address: u64,
}

/// The regions of a launch, but for the slots of frames.
pub struct Regions {
    pub list: Vec<Region>,
    names: Vec<String>,
    /// By region.
    gaps: Vec<(u32, Arc<dyn Gaps>)>,
}

impl Regions {
    pub fn new(code: &Code, launch: &Launch<'_>, arrays: &[Argument]) -> Self {
        let mut regions = Self { list: Vec::new(), names: Vec::new(), gaps: Vec::new() };
        arrays.iter().for_each(|array| _ = regions.add(array.clone()));
        for variable in &code.variables {
            let size = variable.size.unwrap_or(launch.dynamic_shared_bytes);
            regions.list.push(Region::of(regions.list.len() as u32, variable, 0, size));
            regions.names.push(match (variable.space, variable.size) {
                (_, None) => "dynamic shared memory".to_owned(),
                (Space::Shared, _) => format!("shared variable `{}`", variable.name),
                _ => format!("variable `{}`", variable.name),
            });
        }
        regions
    }

    pub fn add(&mut self, Argument { name, address, bytes, writable, gaps }: Argument) -> Region {
        let id = self.list.len() as u32;
        self.list.push(Region {
            id,
            space: Space::Global,
            start: address,
            size: bytes,
            offset: address,
            writable,
        });
        self.names.push(name);
        self.gaps.extend(gaps.map(|gaps| (id, gaps)));
        self.list[id as usize]
    }

    /// What is wrong with an access that its region holds.
    #[inline(always)]
    pub fn check_gaps(&self, Spot { region, address }: Spot, bytes: u32) -> Option<(Problem, Place)> {
        let (_, gaps) = self.gaps.iter().find(|&&(id, _)| id == region.id)?;
        gaps.check(address - region.start..address - region.start + u64::from(bytes))
    }

    /// The regions that a group can reach through a space, innermost frame first.
    fn visible<'a>(
        &'a self,
        code: &'a Code,
        group: &'a Group,
        space: Space,
    ) -> impl Iterator<Item = Region> + 'a {
        let frames = std::iter::once((group.step, group.call.frame.0))
            .chain(group.call.callers().map(|caller| (caller.step, caller.call.frame.0)))
            .take_while(move |_| matches!(space, Space::Local | Space::Generic));
        let slots = frames.flat_map(|(step, base)| {
            let slots = code.routine_of(step).slots.iter();
            slots.map(move |slot| Region::of(Region::LOCAL, slot, base, slot.size.unwrap_or(0)))
        });
        self.list
            .iter()
            .copied()
            .filter(move |region| space == Space::Generic || region.space == space)
            .chain(slots)
    }

    /// The region that holds an access in `space`, at an address made generic. A write prefers a writable one.
    pub fn find(&self, code: &Code, request: Request<'_>, space: Space, address: u64) -> Option<Region> {
        let space = if space == Space::Generic { Window::space_of(address) } else { space };
        let mut read_only = None;
        for region in self.visible(code, request.group, space) {
            if region.holds(address, request.bytes) {
                if region.writable || !request.writes {
                    return Some(region);
                }
                read_only.get_or_insert(region);
            }
        }
        read_only
    }

    /// The region that an address was most likely computed from.
    pub fn nearest(&self, code: &Code, group: &Group, space: Space, address: u64) -> Option<Region> {
        let gap = |region: &Region| {
            let distance = region.distance(address);
            if distance < 0 {
                distance.unsigned_abs()
            } else {
                (distance as u64 + 1).saturating_sub(region.size)
            }
        };
        let is_related = |region: &Region| match region.space {
            // With no tag to go by, only an address that an index of 32 bits could give.
            Space::Global if share_tag(region.start, 0) => gap(region) < 1 << 36,
            Space::Global => share_tag(region.start, address),
            _ => space != Space::Generic || gap(region) < 1 << 40,
        };
        let mut nearest: Option<Region> = None;
        for region in self.visible(code, group, space) {
            if is_related(&region) && nearest.as_ref().is_none_or(|nearest| gap(&region) < gap(nearest)) {
                nearest = Some(region);
            }
        }
        nearest
    }

    pub fn place(&self, Spot { region, address }: Spot) -> Place {
        let name = self.names.get(region.id as usize).map_or("a local variable", String::as_str).to_owned();
        Place { name, space: region.space, offset: region.distance(address), size: region.size }
    }

    /// The finding for an access that is in no region, or misaligned, or else a write to a read-only one.
    #[cold]
    pub fn refuse(
        &self,
        code: &Code,
        request: Request<'_>,
        action: Action,
        space: Space,
        address: u64,
    ) -> FaultKind {
        let holder = self.find(code, request, space, address);
        let problem = match holder {
            None => Problem::OutOfBounds,
            Some(_) if !address.is_multiple_of(request.bytes.into()) => Problem::Misaligned,
            Some(_) => Problem::ReadOnly,
        };
        let region = holder.or_else(|| self.nearest(code, request.group, space, address));
        let (place, address) = (
            region.map(|region| {
                let spot = Spot { region, address };
                let piece = (address >= region.start).then(|| self.check_gaps(spot, request.bytes)).flatten();
                piece.map_or_else(|| self.place(spot), |(_, place)| place)
            }),
            address.wrapping_sub(generic_base(space)),
        );
        FaultKind::Found(Box::new(Finding::Access {
            problem,
            action,
            bytes: request.bytes,
            space,
            address,
            place,
        }))
    }
}
