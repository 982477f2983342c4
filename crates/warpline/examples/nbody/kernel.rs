//! The gravity between all pairs of bodies. Each thread has one body, and its block passes all the
//! others through shared memory, a tile at a time (Nyland, Harris and Prins, GPU Gems 3, chapter 31).

use warpline::prelude::*;

/// The bodies in a tile, and the threads in a block.
const TILE: usize = 256;

/// A point mass. Its alignment lets a GPU load it with one instruction.
#[derive(Clone, Copy, Debug, DeviceType)]
#[repr(C, align(16))]
pub struct Body {
    pub position: [f32; 3],
    pub mass: f32,
}

/// What fills the last tile: it pulls on nothing.
const MASSLESS: Body = Body { position: [0.0; 3], mass: 0.0 };

#[device]
impl Body {
    /// `acceleration` plus that which this body gives to one at `position`.
    fn pull(self, position: [f32; 3], softening_squared: f32, acceleration: [f32; 3]) -> [f32; 3] {
        let offset: [f32; 3] = std::array::from_fn(|axis| self.position[axis] - position[axis]);
        let distance_squared = offset.iter().fold(softening_squared, |sum, &d| d.mul_add(d, sum));
        let inverse = math::approx::rsqrt(distance_squared);
        let strength = self.mass * inverse * inverse * inverse;
        std::array::from_fn(|axis| offset[axis].mul_add(strength, acceleration[axis]))
    }
}

// Asking for only four blocks on a multiprocessor leaves the registers to work on several bodies at once.
#[kernel(max_threads = 256, min_blocks = 4)]
fn attract(bodies: &[Body], softening_squared: f32, accelerations: &mut [[f32; 3]]) {
    let mut tile = block::shared::<Body, TILE>();
    let (i, slot) = (grid::index(), block::thread_index());
    // A thread with no body of its own stays, to load its share of each tile.
    let own = bodies.get(i).copied().unwrap_or(MASSLESS);

    let mut acceleration = [0.0; 3];
    for start in (0..bodies.len()).step_by(TILE) {
        tile[slot] = bodies.get(start + slot).copied().unwrap_or(MASSLESS);
        block::sync();
        #[unroll(16)]
        for other in tile.iter() {
            acceleration = other.pull(own.position, softening_squared, acceleration);
        }
        block::sync();
    }
    if i < bodies.len() {
        accelerations[i] = acceleration;
    }
}

/// Sets each body's acceleration, in units that make the gravitational constant 1. `softening` is a
/// length that bounds the force between close bodies, and makes that of a body on itself zero.
pub fn accelerate(
    bodies: &Array<Body>,
    softening: f32,
    accelerations: &mut Array<[f32; 3]>,
) -> warpline::Result<()> {
    assert!(softening > 0.0, "the softening must be positive");
    assert_eq!(bodies.shape(), accelerations.shape(), "there must be an acceleration for each body");
    let blocks = bodies.len().div_ceil(TILE);
    attract(bodies, softening * softening, accelerations).launch(Grid::new(blocks, TILE))
}
