//! The places where something can watch a launch.

use warpline_ir::Space;

use super::{Batch, Context, Group, Request};
use crate::Fault;
use crate::lanes::Register;

/// Is told what a batch is about to do, and can stop it with a fault.
pub trait Checker {
    /// Takes the place of [`Batch::translate`] for every access. The host addresses that it gives must
    /// be valid for the request.
    fn locate(
        &self,
        context: &Context<'_>,
        batch: &Batch,
        request: Request<'_>,
        space: Space,
        addresses: &Register,
    ) -> Result<Register, Box<Fault>>;

    /// Comes before each step. Of a run of arithmetic it sees the next step too only if it gives `true`.
    fn before(&self, _: &Context<'_>, _: &Batch, _: &Group) -> Result<bool, Box<Fault>> {
        Ok(false)
    }

    /// Comes when these groups have met at a barrier or a warp operation, and have yet to do it.
    fn meet(&self, _: &Context<'_>, _: &Batch, _: &[Box<Group>]) -> Result<(), Box<Fault>> {
        Ok(())
    }

    /// Comes when each group has had a turn, and says whether only another batch can help this one on.
    /// It is told whether any blocks have yet to start, and whether they could.
    fn stall(
        &self,
        _: &Context<'_>,
        _: &Batch,
        _blocks_are_left: bool,
        _has_room: bool,
    ) -> Result<bool, Box<Fault>> {
        Ok(false)
    }

    /// Comes when the batch has no threads left.
    fn finish(&self, _: &Context<'_>, _: &Batch) -> Result<(), Box<Fault>> {
        Ok(())
    }
}
