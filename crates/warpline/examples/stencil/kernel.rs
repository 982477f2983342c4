//! A step of heat diffusion in three dimensions: the seven-point stencil. Each thread climbs a short
//! column, and keeps the values below and at its point in registers.

use warpline::prelude::*;

/// The points in a thread's column.
const COLUMN: usize = 16;
/// The rows and columns of threads in a block.
const BLOCK: [usize; 2] = [4, 64];

#[kernel]
fn diffuse_columns(old: View<f32, 3>, rate: f32, mut new: ViewMut<f32, 3>) {
    let [depth, height, width] = old.shape();
    let [layer, y, x] = grid::index_3d();
    if y == 0 || y + 1 >= height || x == 0 || x + 1 >= width {
        return;
    }
    let bottom = 1 + layer * COLUMN;
    let (mut below, mut centre) = (old[[bottom - 1, y, x]], old[[bottom, y, x]]);
    for z in bottom..(bottom + COLUMN).min(depth - 1) {
        let above = old[[z + 1, y, x]];
        let around = old[[z, y - 1, x]] + old[[z, y + 1, x]] + old[[z, y, x - 1]] + old[[z, y, x + 1]];
        let laplacian = centre.mul_add(-6.0, around + below + above);
        new[[z, y, x]] = rate.mul_add(laplacian, centre);
        (below, centre) = (centre, above);
    }
}

/// Sets the interior of `new` to `old` plus `rate` times its Laplacian. The faces of `new` are the
/// boundary condition, and stay as they are.
pub fn diffuse(old: &Array<f32>, rate: f32, new: &mut Array<f32>) -> warpline::Result<()> {
    let &[depth, height, width] = old.shape() else { panic!("the field must have three dimensions") };
    assert_eq!(old.shape(), new.shape(), "the shapes must be equal");
    let layers = depth.saturating_sub(2).div_ceil(COLUMN);
    let blocks = [layers, height.div_ceil(BLOCK[0]), width.div_ceil(BLOCK[1])];
    diffuse_columns(old, rate, new).launch(Grid::new(blocks, BLOCK))
}
