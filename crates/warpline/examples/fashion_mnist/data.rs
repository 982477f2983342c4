//! Finds and reads Fashion-MNIST: 70,000 pictures of clothes, of 28 by 28 pixels, in ten classes.

use std::error::Error;
use std::path::{Path, PathBuf};

use warpline::nn::prelude::*;
use warpline::prelude::*;

/// Where Debian's package puts it.
pub const SYSTEM_FOLDER: &str = "/usr/share/datasets/fashion-mnist";
pub const SIDE: usize = 28;
pub const CLASSES: usize = 10;

/// Pictures of the shape `[count, 1, 28, 28]`, and their classes. They stay bytes until a batch is used.
pub type Batch = (Array<u8>, Array<u8>);

/// The file of a name, as it is published or as programs that unpack it leave it.
fn find(folder: &Path, name: &str) -> Result<PathBuf, String> {
    let names =
        [name.to_owned(), format!("{name}.gz"), name.replace("-idx", ".idx"), format!("{name}/{name}")];
    names.iter().map(|name| folder.join(name)).find(|path| path.is_file()).ok_or_else(|| {
        format!(
            "Fashion-MNIST's {name}.gz is not in {}\n  \
             help: install it with `sudo apt install dataset-fashion-mnist`, or download the four files from \
             https://github.com/zalandoresearch/fashion-mnist and give their folder as an argument",
            folder.display()
        )
    })
}

/// The part that is called `train` or `t10k`.
pub fn load(folder: &Path, part: &str, device: &Device) -> Result<Batch, Box<dyn Error>> {
    let pictures_path = find(folder, &format!("{part}-images-idx3-ubyte"))?;
    let labels_path = find(folder, &format!("{part}-labels-idx1-ubyte"))?;
    let (pictures, labels) = (load_idx::<u8>(&pictures_path, device)?, load_idx::<u8>(&labels_path, device)?);
    let (count, [pictures_path, labels_path]) =
        (labels.len(), [pictures_path.display(), labels_path.display()]);
    if count == 0 || labels.ndim() != 1 || pictures.shape() != [count, SIDE, SIDE] {
        let shapes = format!(
            "{pictures_path} has the shape {:?}, and {labels_path} {:?}",
            pictures.shape(),
            labels.shape()
        );
        return Err(format!(
            "{shapes}\n  help: give some pictures of {SIDE} by {SIDE} pixels, and a label for each"
        )
        .into());
    }
    if let Some(label) = labels.to_vec()?.into_iter().find(|&label| usize::from(label) >= CLASSES) {
        return Err(
            format!("{labels_path} has the label {label}\n  help: give labels below {CLASSES}").into()
        );
    }
    Ok((pictures.insert_axis(1), labels))
}

/// Pixels with about the mean 0 and the deviation 1.
pub fn standardized(pictures: &Array<u8>) -> Array<f32> {
    (pictures.cast::<f32>() - 73.0) / 90.0
}
