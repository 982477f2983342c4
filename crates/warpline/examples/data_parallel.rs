//! Trains a classifier of spirals on any number of ranks, and goes on from its checkpoint if there is one.
//!
//! ```sh
//! cargo build --release --features mpi --example data_parallel  # for GPUs alone, `distributed` is enough
//! target/release/examples/data_parallel spirals.safetensors
//! mpirun -n 2 target/release/examples/data_parallel spirals.safetensors
//! torchrun --nproc-per-node 2 --no-python target/release/examples/data_parallel spirals.safetensors
//! ```

use std::f32::consts::TAU;
use std::path::PathBuf;

use warpline::distributed::Group;
use warpline::nn::prelude::*;
use warpline::prelude::*;

const ARMS: u32 = 3;
/// The samples of one step, on all ranks together.
const BATCH: usize = 240;

type Model = (Dense, Gelu, Dense, Gelu, Dense);
type Batch = (Array<f32>, Array<u32>);

fn spirals(count: usize, random: &mut Generator) -> warpline::Result<Batch> {
    let (arms, radii) = (random.integers([count], 0..ARMS), random.uniform::<f32>([count]));
    let angles = (arms.cast::<f32>() / ARMS as f32 + &radii) * TAU + random.normal::<f32>([count]) * 0.2;
    Ok(((Array::stack([angles.cos() * &radii, angles.sin() * &radii], 1) * 3.0).eval()?, arms.eval()?))
}

fn loss(model: &Model, (points, arms): &Batch, pass: &Pass) -> Array<f32> {
    cross_entropy(&model.forward(points, pass), arms)
}

fn main() -> warpline::Result<()> {
    let checkpoint = std::env::args_os().nth(1).map(PathBuf::from);
    let group = Group::join()?;

    // Each rank makes the same data, and takes its share of each batch.
    let (mut random, share) = (Generator::new(7, group.device()), BATCH.div_ceil(group.size()));
    let training = Loader::new(spirals(4000, &mut random)?, share).shuffled(7).sharded(&group);
    let test = Loader::new(spirals(1000, &mut random)?, share).sharded(&group);

    let mut dense = |inputs, outputs| Dense::new(inputs, outputs, &mut random);
    let model = (dense(2, 64), Gelu, dense(64, 64), Gelu, dense(64, ARMS as usize));
    let mut trainer = Trainer::new(model, Adam::new(1e-2), loss);
    // The other ranks get all of this from rank 0.
    if let Some(path) = checkpoint.as_ref().filter(|path| group.rank() == 0 && path.exists()) {
        trainer.load(path)?;
    }
    let mut trainer = trainer.data_parallel(&group)?;

    let score =
        |model: &Model| test.mean(|(points, arms)| accuracy(&model.forward(points, &Pass::test()), arms));
    trainer
        .fit(&training)
        .validate(|model| Ok(1.0 - score(model)?))
        .each_epoch(|trainer, _| checkpoint.as_ref().map_or(Ok(()), |path| trainer.save(path)))
        .until_epoch(10)?;

    let accuracy = score(trainer.model())?;
    if group.rank() == 0 {
        println!("{:.1}% right, with {} rank(s) on {}", 100.0 * accuracy, group.size(), group.device());
    }
    Ok(())
}
