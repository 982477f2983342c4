//! Conversions with `image`.

use std::fmt::Debug;

use image::{DynamicImage, GrayImage, ImageBuffer, Luma, LumaA, Pixel, Rgb, RgbImage, Rgba, RgbaImage};
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpline::ErrorKind;
use warpline::prelude::*;

use crate::{assert_fails, device};

type Buffer<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

/// Random samples, of which the container has a few too many.
fn noise<P: Pixel>(width: u32, height: u32, random: &mut SmallRng) -> Buffer<P>
where
    StandardUniform: Distribution<P::Subpixel>,
{
    let len = width * height * u32::from(P::CHANNEL_COUNT) + random.random_range(0..9);
    ImageBuffer::from_raw(width, height, (0..len).map(|_| random.random()).collect()).unwrap()
}

fn check_pixels<P: Pixel<Subpixel: Element + Debug>>(random: &mut SmallRng) -> Buffer<P>
where
    StandardUniform: Distribution<P::Subpixel>,
{
    for _ in 0..8 {
        let (width, height) = (random.random_range(0..6), random.random_range(0..6));
        let image = noise::<P>(width, height, random);
        let array = Array::from_image(&image, &device()).unwrap();
        assert_eq!(array.shape(), [height, width, P::CHANNEL_COUNT.into()].map(|len| len as usize));
        let (samples, back) = (array.to_vec().unwrap(), array.to_image::<Buffer<P>>().unwrap());
        assert_eq!(back.dimensions(), (width, height));
        for (x, y, pixel) in image.enumerate_pixels() {
            let start = (y * width + x) as usize * array.dim(2);
            assert_eq!(&samples[start..][..array.dim(2)], pixel.channels());
            assert_eq!(back[(x, y)].channels(), pixel.channels());
        }
    }
    noise(4, 3, random)
}

#[test]
fn every_kind_of_pixel_goes_there_and_back() {
    let (random, device) = (&mut SmallRng::seed_from_u64(2), device());
    check_pixels::<Luma<i64>>(random);
    check_pixels::<LumaA<f64>>(random);
    let images: [DynamicImage; 10] = [
        check_pixels::<Luma<u8>>(random).into(),
        check_pixels::<LumaA<u8>>(random).into(),
        check_pixels::<Rgb<u8>>(random).into(),
        check_pixels::<Rgba<u8>>(random).into(),
        check_pixels::<Luma<u16>>(random).into(),
        check_pixels::<LumaA<u16>>(random).into(),
        check_pixels::<Rgb<u16>>(random).into(),
        check_pixels::<Rgba<u16>>(random).into(),
        check_pixels::<Rgb<f32>>(random).into(),
        check_pixels::<Rgba<f32>>(random).into(),
    ];
    for image in images {
        // `image` has its own conversions only for containers of the exact length.
        let (exact, colour) = (image.crop_imm(0, 0, 4, 3), image.color());
        let (bytes, words) =
            (Array::<u8>::from_image(&image, &device), Array::<u16>::from_image(&image, &device));
        let floats = Array::<f32>::from_image(&image, &device).unwrap();
        assert_eq!(floats.shape(), [3, 4, colour.channel_count().into()]);
        let back: DynamicImage = floats.to_image().unwrap();
        let pairs = back.to_rgba32f().into_raw().into_iter().zip(exact.to_rgba32f().into_raw());
        assert!(pairs.into_iter().all(|(ours, theirs)| (ours - theirs).abs() <= f32::EPSILON), "{colour:?}");
        let name = format!("{colour:?}");
        match colour.bytes_per_pixel() / colour.channel_count() {
            1 => {
                assert_eq!(bytes.unwrap().to_image::<DynamicImage>().unwrap(), exact);
                assert_eq!(words.unwrap().to_image::<DynamicImage>().unwrap().to_rgba16(), exact.to_rgba16());
            }
            2 => {
                assert_fails(bytes, ErrorKind::InvalidArgument, &["Array<u8>", &name, "to_rgb8"]);
                assert_eq!(words.unwrap().to_image::<DynamicImage>().unwrap(), exact);
            }
            _ => {
                assert_fails(words, ErrorKind::InvalidArgument, &["Array<u16>", &name]);
                assert_eq!(back, exact);
            }
        }
    }
}

#[test]
fn borrowed_samples_views_and_matrices_convert() {
    let image = ImageBuffer::<Luma<u8>, &[u8]>::from_raw(3, 2, &[1, 2, 3, 4, 5, 6, 7]).unwrap();
    let matrix = Array::from_image(&image, &device()).unwrap().squeeze_axis(2);
    assert_eq!(matrix.t().reverse(1).to_image::<GrayImage>().unwrap(), image::imageops::rotate90(&image));
}

#[test]
fn a_batch_has_an_axis_more() {
    let (random, device) = (&mut SmallRng::seed_from_u64(3), device());
    let images: Vec<RgbImage> = (0..4).map(|_| noise(5, 2, random)).collect();
    let batch = Array::from_images(&images, &device).unwrap();
    assert_eq!(batch.shape(), [4, 2, 5, 3]);
    let back: Vec<RgbImage> = batch.to_images().unwrap();
    assert_eq!(back.len(), 4);
    assert!(back.iter().zip(&images).all(|(back, image)| back.pixels().eq(image.pixels())));

    let depths: [DynamicImage; 2] = [
        GrayImage::from_pixel(1, 1, Luma([51])).into(),
        ImageBuffer::from_pixel(1, 1, Luma([65535u16])).into(),
    ];
    assert_eq!(Array::<f32>::from_images(depths, &device).unwrap().to_vec().unwrap(), [0.2, 1.0]);
    assert_eq!(Array::<u8>::zeros([0, 2, 2], &device).to_images::<GrayImage>().unwrap(), []);
    assert_eq!(
        Array::<u8>::zeros([1, 0, 2], &device).to_images::<GrayImage>().unwrap(),
        [GrayImage::new(2, 0)]
    );
}

#[test]
fn wrong_shapes_say_what_to_do() {
    let (device, kind) = (device(), ErrorKind::Shape);
    let zeros = |shape: &[usize]| Array::<u8>::zeros(shape, &device);
    assert_fails(
        zeros(&[3, 8, 9]).to_image::<RgbImage>(),
        kind,
        &["[height, width, 3]", "[3, 8, 9]", "move_axis(0, -1)"],
    );
    assert_fails(
        zeros(&[2, 3, 8, 9]).to_images::<RgbImage>(),
        kind,
        &["[images, height", "move_axis(1, -1)"],
    );
    assert_fails(zeros(&[8, 9, 3]).to_image::<RgbaImage>(), kind, &["[height, width, 4]", "`Rgb` 3"]);
    assert_fails(zeros(&[3, 9]).to_image::<RgbImage>(), kind, &["`Luma` has 1"]);
    assert_fails(zeros(&[8, 9, 5]).to_image::<DynamicImage>(), kind, &["1 to 4"]);
    assert_fails(zeros(&[1, 8, 9, 3]).to_image::<RgbImage>(), kind, &["to_images"]);
    assert_fails(zeros(&[9]).to_image::<GrayImage>(), kind, &["reshape"]);
    assert_fails(zeros(&[]).to_images::<GrayImage>(), kind, &["reshape"]);
    assert_fails(zeros(&[0, 1 << 32]).to_image::<GrayImage>(), kind, &["2^32"]);

    let unequal = [RgbImage::new(4, 3), RgbImage::new(4, 3), RgbImage::new(3, 4)];
    assert_fails(Array::from_images(&unequal, &device), kind, &["[3, 4, 3]", "image 2 has [4, 3, 3]"]);
    assert_fails(Array::from_images(&unequal[..0], &device), kind, &["no images"]);
}
