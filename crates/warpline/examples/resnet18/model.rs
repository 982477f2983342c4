//! ResNet-18 (He and others, "Deep residual learning for image recognition"). The fields have timm's names.

use warpline::nn::prelude::*;
use warpline::prelude::*;

pub const CLASSES: usize = 1000;

fn convolution(inputs: usize, outputs: usize, size: usize, stride: usize, random: &mut Generator) -> Conv2d {
    Conv2d::new(inputs, outputs, size, random).stride(stride).padding(size / 2).without_bias()
}

#[derive(Clone, Module)]
struct Block {
    conv1: Conv2d,
    bn1: BatchNorm,
    conv2: Conv2d,
    bn2: BatchNorm,
    /// Gives the input the output's shape, if they differ.
    downsample: Option<(Conv2d, BatchNorm)>,
}

impl Block {
    /// A block with more outputs than inputs halves the image.
    fn new(inputs: usize, outputs: usize, random: &mut Generator) -> Self {
        let (device, stride) = (random.device().clone(), if outputs > inputs { 2 } else { 1 });
        let norm = || BatchNorm::new(outputs, &device);
        Self {
            conv1: convolution(inputs, outputs, 3, stride, random),
            bn1: norm(),
            conv2: convolution(outputs, outputs, 3, 1, random),
            bn2: norm(),
            downsample: (stride > 1).then(|| (convolution(inputs, outputs, 1, stride, random), norm())),
        }
    }
}

impl Layer for Block {
    type Output = Array<f32>;

    fn forward(&self, x: &Array<f32>, pass: &Pass) -> Array<f32> {
        let y = self.bn1.forward(&self.conv1.forward(x, pass), pass).relu();
        let y = self.bn2.forward(&self.conv2.forward(&y, pass), pass);
        (y + self.downsample.forward(x, pass)).relu()
    }
}

#[derive(Clone, Module)]
pub struct ResNet18 {
    conv1: Conv2d,
    bn1: BatchNorm,
    layer1: [Block; 2],
    layer2: [Block; 2],
    layer3: [Block; 2],
    layer4: [Block; 2],
    fc: Dense,
}

impl ResNet18 {
    pub fn new(random: &mut Generator) -> Self {
        let [layer1, layer2, layer3, layer4] = [[64, 64], [64, 128], [128, 256], [256, 512]]
            .map(|[inputs, outputs]| [inputs, outputs].map(|inputs| Block::new(inputs, outputs, random)));
        let (conv1, bn1) = (convolution(3, 64, 7, 2, random), BatchNorm::new(64, random.device()));
        Self { conv1, bn1, layer1, layer2, layer3, layer4, fc: Dense::new(512, CLASSES, random) }
    }

    /// The logits of `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Array<f32>, pass: &Pass) -> Array<f32> {
        let x = self.bn1.forward(&self.conv1.forward(images, pass), pass).relu();
        let mut x = MaxPool2d::new(3).stride(2).padding(1).forward(&x, pass);
        for layer in [&self.layer1, &self.layer2, &self.layer3, &self.layer4] {
            x = layer.forward(&x, pass);
        }
        self.fc.forward(&(GlobalMeanPool, Flatten).forward(&x, pass), pass)
    }
}
