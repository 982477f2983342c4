//! The least checking with which no kernel can harm the process: bounds and alignment, on all cores.

use warpline_ir::{Space, Type};

use super::Argument;
use super::regions::{Region, Regions};
use crate::compile::Code;
use crate::engine::{Batch, Checker, Context, Request};
use crate::lanes::Register;
use crate::memory::{Window, generic_base};
use crate::{Action, Fault, Launch};

/// Checks alignment and `Global` addresses. The engine itself keeps a kernel within the other spaces.
pub struct Guard(Regions);

impl Guard {
    pub fn new(code: &Code, launch: &Launch<'_>, arrays: &[Argument]) -> Self {
        Self(Regions::new(code, launch, arrays))
    }

    /// Whether the addresses are sound for every lane of the batch, as far as their form shows.
    fn passes_whole(
        &self,
        batch: &Batch,
        request: Request<'_>,
        space: Space,
        addresses: &Register,
    ) -> Option<bool> {
        let affine = addresses.as_affine()?;
        let low_bits = affine.strides.into_iter().fold(affine.base, |bits, stride| bits | stride as u64);
        let space =
            if space == Space::Generic { Window::space_of_all(&affine, &batch.shape)? } else { space };
        let (least, greatest) = affine.range(Type::I64, &batch.shape)?;
        let holds_all = |region: &Region| {
            region.space == space
                && region.holds(least, request.bytes)
                && region.holds(greatest, request.bytes)
        };
        Some(
            low_bits & u64::from(request.bytes - 1) == 0
                && (space != Space::Global || self.0.list.iter().any(holds_all)),
        )
    }
}

impl Checker for Guard {
    fn locate(
        &self,
        context: &Context<'_>,
        batch: &Batch,
        request: Request<'_>,
        space: Space,
        addresses: &Register,
    ) -> Result<Register, Box<Fault>> {
        let (code, bytes) = (context.code, request.bytes);
        if self.passes_whole(batch, request, space, addresses) != Some(true) {
            let each = code.loops.vector(addresses, Type::I64, request.lanes, &batch.shape);
            let mut region = Region::NONE;
            for lane in request.lanes.lanes() {
                let address = each.get(lane, 8);
                let mut is_sound = address & u64::from(bytes - 1) == 0;
                let is_global = space == Space::Global
                    || (space == Space::Generic && Window::space_of(address) == Space::Global);
                if is_global && !region.holds(address, bytes) {
                    region = self.0.find(code, request, Space::Global, address).unwrap_or(Region::NONE);
                    is_sound &= region.holds(address, bytes);
                }
                if !is_sound {
                    let action = if request.writes { Action::Write } else { Action::Read };
                    let kind = self.0.refuse(
                        code,
                        request,
                        action,
                        space,
                        address.wrapping_add(generic_base(space)),
                    );
                    return Err(batch.fault(context, request.group, lane, kind));
                }
            }
        }
        batch.translate(context, request, space, addresses)
    }
}
