//! Conversions to and from the `image` crate's images, as arrays of the shape `[height, width, channels]`.

use std::any::type_name;
use std::borrow::Cow;
use std::ops::{Deref, RangeInclusive};

use image::{DynamicImage, ImageBuffer, Luma, LumaA, Pixel, Rgb, Rgba};
use warpline_lang::Element;
use warpline_runtime::backend::error;
use warpline_runtime::{Device, Error, ErrorKind, Result};

use super::room_for;
use crate::Array;
use crate::array::{checked_shape, shape_error};

/// What [`Array::from_image`] takes, from `image` 0.25: an `ImageBuffer` with samples of `T`, or a `DynamicImage`
/// if `T` is `u8`, `u16` or `f32`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an image of `image` 0.25 that gives samples of `{T}`",
    note = "an `ImageBuffer` gives its own type of sample, which you can then `cast`; a `DynamicImage` gives `u8`, `u16` or `f32`",
    note = "with another version of `image`, use `Array::from_slice(buffer.as_raw(), [height, width, channels], &device)`"
)]
pub trait ImageSource<T>: sealed::Source<T> {}

/// What [`Array::to_image`] gives, from `image` 0.25: an `ImageBuffer` with a `Vec<T>` of samples, or a
/// `DynamicImage` if `T` is `u8`, `u16` or `f32`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an image of `image` 0.25 that can own samples of `{T}`",
    note = "element types are never converted unasked: for 8 bits from floats, take `(x * 255.0).round().cast::<u8>()`",
    note = "with another version of `image`, use `ImageBuffer::from_raw(width, height, x.to_vec()?)`"
)]
pub trait ImageTarget<T>: sealed::Target<T> {}

mod sealed {
    use super::{Cow, RangeInclusive, Result};

    pub trait Source<T> {
        /// The height, the width and the channels.
        fn shape(this: &Self) -> [usize; 3];

        /// In row-major order, with perhaps some more after the image's own.
        fn samples(this: &Self) -> Result<Cow<'_, [T]>>
        where
            T: Clone;
    }

    pub trait Target<T>: Sized {
        const CHANNELS: RangeInclusive<usize>;

        /// The samples must fill the shape, whose sides must fit in a `u32`.
        fn new(shape: [usize; 3], samples: Vec<T>) -> Self;
    }
}

impl<T: Element> Array<T> {
    /// Copies an image to an array of the shape `[height, width, channels]`. It needs the cargo feature `image`.
    ///
    /// An `ImageBuffer`'s samples stay as they are. For a `DynamicImage`, name the element type: `u8`, `u16` or
    /// `f32`. Narrower samples are scaled to it, so that white is 65,535 in `u16` and 1 in `f32`.
    ///
    /// ```
    /// use image::{Rgb, RgbImage};
    /// use warpline::prelude::*;
    ///
    /// let photo = RgbImage::from_pixel(64, 48, Rgb([255, 128, 0]));
    /// let pixels = Array::from_image(&photo, &Device::auto()?)?;
    /// let input = pixels.cast::<f32>().move_axis(-1, 0) / 255.0; // as a network takes it
    /// assert_eq!(input.shape(), [3, 48, 64]);
    /// let back: RgbImage = (input * 255.0).round().cast::<u8>().move_axis(0, -1).to_image()?;
    /// assert_eq!(back, photo);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a `DynamicImage` has wider samples than `T`, or memory runs out.
    pub fn from_image<I: ImageSource<T>>(image: &I, device: &Device) -> Result<Self> {
        let shape = I::shape(image);
        Self::from_slice(&I::samples(image)?[..shape.iter().product()], shape, device)
    }

    /// [`from_image`](Self::from_image) for a batch, which gets the shape `[images, height, width, channels]`.
    ///
    /// # Errors
    ///
    /// If there are no images, if they differ in size or channels, and as for `from_image`.
    pub fn from_images<I: ImageSource<T>>(
        images: impl IntoIterator<Item = I>,
        device: &Device,
    ) -> Result<Self> {
        let images: Vec<_> = images.into_iter().collect();
        let shape = batch_shape(&images.iter().map(I::shape).collect::<Vec<_>>())?;
        let mut samples = room_for(&shape)?;
        for image in &images {
            samples.extend_from_slice(&I::samples(image)?[..shape[1..].iter().product()]);
        }
        Self::from_slice(&samples, shape, device)
    }

    /// Computes an array of the shape `[height, width, channels]`, and copies it to an image. `[height, width]` is
    /// one channel. It needs the cargo feature `image`.
    ///
    /// As with `collect`, name the result's type, such as `RgbImage`. A `DynamicImage` takes 1 to 4 channels. It has
    /// no grey in `f32`, so that becomes equal red, green and blue. No sample is scaled.
    ///
    /// # Errors
    ///
    /// If the array has another rank or number of channels, or a side of 2^32 or more, and as for
    /// [`to_vec`](Self::to_vec).
    pub fn to_image<I: ImageTarget<T>>(&self) -> Result<I> {
        Ok(I::new(image_shape(self.shape(), false, I::CHANNELS)?, self.to_vec()?))
    }

    /// [`to_image`](Self::to_image) for each index of the first axis, with one download.
    ///
    /// # Errors
    ///
    /// As for `to_image`.
    pub fn to_images<I: ImageTarget<T>>(&self) -> Result<Vec<I>> {
        let shape = image_shape(self.shape(), true, I::CHANNELS)?;
        let (samples, len) = (self.to_vec()?, shape.iter().product::<usize>());
        let mut images = room_for(&self.shape()[..1])?;
        images.extend((0..self.dim(0)).map(|index| I::new(shape, samples[index * len..][..len].to_vec())));
        Ok(images)
    }
}

/// The shape of a batch of images that have these.
fn batch_shape(shapes: &[[usize; 3]]) -> Result<[usize; 4]> {
    let Some(&first @ [height, width, channels]) = shapes.first() else {
        return Err(shape_error("`from_images` has no images to take a size from", "give at least one"));
    };
    if let Some(other) = shapes.iter().position(|&shape| shape != first) {
        let headline = format!(
            "`from_images` needs one [height, width, channels], but image 0 has {first:?} and image {other} has {:?}",
            shapes[other]
        );
        return Err(shape_error(
            headline,
            "give them one size and one kind of pixel, as with `resize_exact` and `to_rgb8`",
        ));
    }
    let shape = [shapes.len(), height, width, channels];
    checked_shape(&shape).map(|_| shape)
}

/// The height, width and channels of each image in an array, if an image can have them.
fn image_shape(shape: &[usize], is_batch: bool, allowed: RangeInclusive<usize>) -> Result<[usize; 3]> {
    let (name, batch) = if is_batch { ("to_images", "images, ") } else { ("to_image", "") };
    let refusal = |help: &str| {
        let (least, most) = (allowed.start(), allowed.end());
        let channels = if least == most { least.to_string() } else { format!("{least} to {most}") };
        let wanted = format!("[{batch}height, width, {channels}]");
        Err(shape_error(format!("`{name}` needs the shape {wanted} here, and the array has {shape:?}"), help))
    };
    let skipped = usize::from(is_batch);
    let own @ [height, width, channels] = match *shape.get(skipped..).unwrap_or_default() {
        [height, width] => [height, width, 1],
        [height, width, channels] => [height, width, channels],
        [_, _, _, _] if !is_batch => {
            return refusal("use `to_images` for a batch, or `slice` one image out of it");
        }
        _ => return refusal("`reshape` or `slice` it to that"),
    };
    if allowed.contains(&channels) {
        let fits = u32::try_from(height.max(width)).is_ok();
        if fits { Ok(own) } else { refusal("an image's sides are less than 2^32: convert a part at a time") }
    } else if shape.len() == skipped + 3 && allowed.contains(&height) {
        refusal(&format!("if the channels come first, put them last with `move_axis({skipped}, -1)`"))
    } else {
        refusal(
            "ask for a kind of pixel with as many channels: `Luma` has 1, `LumaA` 2, `Rgb` 3 and `Rgba` 4",
        )
    }
}

impl<T, P: Pixel<Subpixel = T>, C: Deref<Target = [T]>> ImageSource<T> for ImageBuffer<P, C> {}
impl<T, P: Pixel<Subpixel = T>, C: Deref<Target = [T]>> sealed::Source<T> for ImageBuffer<P, C> {
    fn shape(this: &Self) -> [usize; 3] {
        [this.height() as usize, this.width() as usize, P::CHANNEL_COUNT.into()]
    }

    fn samples(this: &Self) -> Result<Cow<'_, [T]>>
    where
        T: Clone,
    {
        Ok(Cow::Borrowed(&**this.as_raw()))
    }
}

#[diagnostic::do_not_recommend]
impl<T, I: ImageSource<T>> ImageSource<T> for &I {}
impl<T, I: ImageSource<T>> sealed::Source<T> for &I {
    fn shape(this: &Self) -> [usize; 3] {
        I::shape(this)
    }

    fn samples(this: &Self) -> Result<Cow<'_, [T]>>
    where
        T: Clone,
    {
        I::samples(this)
    }
}

fn buffer<P: Pixel>(
    [height, width, _]: [usize; 3],
    samples: Vec<P::Subpixel>,
) -> ImageBuffer<P, Vec<P::Subpixel>> {
    ImageBuffer::from_raw(width as u32, height as u32, samples).expect("the samples fill the shape")
}

impl<T, P: Pixel<Subpixel = T>> ImageTarget<T> for ImageBuffer<P, Vec<T>> {}
impl<T, P: Pixel<Subpixel = T>> sealed::Target<T> for ImageBuffer<P, Vec<T>> {
    const CHANNELS: RangeInclusive<usize> = P::CHANNEL_COUNT as usize..=P::CHANNEL_COUNT as usize;

    fn new(shape: [usize; 3], samples: Vec<T>) -> Self {
        buffer(shape, samples)
    }
}

fn too_wide(image: &DynamicImage, wanted: &str) -> Error {
    let headline = format!("an `Array<{wanted}>` cannot hold the samples of an image of {:?}", image.color());
    let help = "ask for an `Array<f32>`, or round the image first, as with `to_rgb8`";
    error(ErrorKind::InvalidArgument, headline, &[("help", help)])
}

/// Makes a `DynamicImage` convert with each type of sample, which borrows its own and scales the narrower ones.
macro_rules! dynamic_images {
    ($($sample:ty: $own:ident $(, $narrower:ident => $scale:expr)*;)*) => {$(
        impl ImageSource<$sample> for DynamicImage {}
        impl sealed::Source<$sample> for DynamicImage {
            fn shape(this: &Self) -> [usize; 3] {
                [this.height() as usize, this.width() as usize, this.color().channel_count().into()]
            }

            fn samples(this: &Self) -> Result<Cow<'_, [$sample]>> {
                $(if let Some(flat) = this.$narrower() {
                    return Ok(flat.samples.iter().map(|&sample| <$sample>::from(sample)).map($scale).collect());
                })*
                let flat = this.$own().ok_or_else(|| too_wide(this, type_name::<$sample>()))?;
                Ok(Cow::Borrowed(flat.samples))
            }
        }

        impl ImageTarget<$sample> for DynamicImage {}
        impl sealed::Target<$sample> for DynamicImage {
            const CHANNELS: RangeInclusive<usize> = 1..=4;

            fn new(shape: [usize; 3], samples: Vec<$sample>) -> Self {
                match shape[2] {
                    1 => buffer::<Luma<$sample>>(shape, samples).into(),
                    2 => buffer::<LumaA<$sample>>(shape, samples).into(),
                    3 => buffer::<Rgb<$sample>>(shape, samples).into(),
                    _ => buffer::<Rgba<$sample>>(shape, samples).into(),
                }
            }
        }
    )*};
}

dynamic_images! {
    u8: as_flat_samples_u8;
    u16: as_flat_samples_u16, as_flat_samples_u8 => |sample| sample * 257;
    f32: as_flat_samples_f32, as_flat_samples_u8 => |sample| sample / 255.0, as_flat_samples_u16 => |sample| sample / 65535.0;
}
