//! GPT-2, with the names that its published weights have.

use std::error::Error;
use std::path::Path;

use serde_json::Value;
use warpline::nn::prelude::*;
use warpline::nn::{DotProductAttention, LoadOptions, SafetensorsReader};
use warpline::prelude::*;

#[derive(Clone, Module)]
struct Attention {
    c_attn: Dense,
    c_proj: Dense,
    heads: usize,
}

#[derive(Clone, Module)]
struct Mlp {
    c_fc: Dense,
    c_proj: Dense,
}

#[derive(Clone, Module)]
struct Block {
    ln_1: LayerNorm,
    attn: Attention,
    ln_2: LayerNorm,
    mlp: Mlp,
}

#[derive(Clone, Module)]
pub struct Gpt2 {
    wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: LayerNorm,
    lm_head: Dense,
}

/// Each block's keys and values for the tokens so far, of shape `[2, heads, tokens, depth]`.
#[derive(Default)]
pub struct Cache(Vec<Array<f32>>);

impl Attention {
    /// The output for some more tokens, and the keys and values with theirs.
    fn forward(&self, x: &Array<f32>, past: Option<&Array<f32>>, pass: &Pass) -> (Array<f32>, Array<f32>) {
        let all =
            self.c_attn.forward(x, pass).reshape([x.dim(0), 3, self.heads, INFER]).permute([1, 2, 0, 3]);
        let (query, new) = (all.slice(s![0]), all.slice(s![1..]));
        let known = Array::concatenate(past.into_iter().chain([&new]), 2);
        let (key, value) = (known.slice(s![0]), known.slice(s![1]));
        let mask = Mask::causal_after(known.dim(2) - new.dim(2));
        let output = DotProductAttention::new().attend(&query, &key, &value, &mask, pass);
        (self.c_proj.forward(&output.swap_axes(0, 1).reshape(x.shape()), pass), known)
    }
}

impl Gpt2 {
    /// A model of the sizes in a `config.json`, with random weights.
    pub fn new(config: &Value, random: &mut Generator) -> Result<Self, Box<dyn Error>> {
        let size = |name: &str| match config[name].as_u64() {
            Some(size @ 1..) => Ok(size as usize),
            _ => Err(format!(
                "config.json has no size `{name}`\n  help: this example runs models of the type `gpt2`"
            )),
        };
        let (width, heads, device) = (size("n_embd")?, size("n_head")?, random.device().clone());
        if !width.is_multiple_of(heads) {
            return Err(
                format!("in config.json, the {heads} heads do not divide the width of {width}").into()
            );
        }
        let usual: [(_, Value); 4] = [
            ("activation_function", "gelu_new".into()),
            ("scale_attn_weights", true.into()),
            ("scale_attn_by_inverse_layer_idx", false.into()),
            ("tie_word_embeddings", true.into()),
        ];
        if let Some((name, value)) =
            usual.iter().find(|(name, value)| config.get(name).is_some_and(|own| own != value))
        {
            return Err(format!(
                "config.json sets `{name}` to {}, and this example has only {value}",
                config[name]
            )
            .into());
        }
        let (hidden, epsilon) = (size("n_inner").unwrap_or(4 * width), config["layer_norm_epsilon"].as_f64());
        let norm = || LayerNorm::new(width, &device).with_epsilon(epsilon.unwrap_or(1e-5));
        let block = |_| Block {
            ln_1: norm(),
            attn: Attention {
                c_attn: Dense::new(width, 3 * width, random),
                c_proj: Dense::new(width, width, random),
                heads,
            },
            ln_2: norm(),
            mlp: Mlp { c_fc: Dense::new(width, hidden, random), c_proj: Dense::new(hidden, width, random) },
        };
        let h = (0..size("n_layer")?).map(block).collect();
        let wte = Embedding::new(size("vocab_size")?, width, random);
        let lm_head = Dense::from_parameters(wte.weight.tied(), None);
        Ok(Self { wte, wpe: Embedding::new(size("n_positions")?, width, random), h, ln_f: norm(), lm_head })
    }

    /// Takes its weights from a file of `transformers`, whose dense layers are transposed and which may hold causal masks.
    pub fn load_published(&mut self, path: &Path) -> warpline::Result<()> {
        let has_prefix = SafetensorsReader::open(path)?.shape("transformer.wte.weight").is_some();
        let options = LoadOptions::new()
            .prefix(if has_prefix { "transformer." } else { "" })
            .ignore(|name| name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias"))
            .transpose(|name| name.contains(".c_") && name.ends_with(".weight"));
        self.load_with(path, &options).map(drop)
    }

    /// The most tokens that it can take in all.
    pub fn context(&self) -> usize {
        self.wpe.weight.dim(0)
    }

    /// The logits of what follows each of these tokens, which come after those in the cache and join them.
    pub fn logits(&self, tokens: &Array<u32>, cache: &mut Cache, pass: &Pass) -> Array<f32> {
        let start = cache.0.first().map_or(0, |known| known.dim(2));
        let positions = Array::arange(start as u32, (start + tokens.len()) as u32, 1, tokens.device());
        let mut x = self.wte.forward(tokens, pass) + self.wpe.forward(&positions, pass);
        let past = std::mem::take(&mut cache.0);
        for (number, Block { ln_1, attn, ln_2, mlp }) in self.h.iter().enumerate() {
            let (attended, known) = attn.forward(&ln_1.forward(&x, pass), past.get(number), pass);
            cache.0.push(known);
            x += attended;
            x += mlp.c_proj.forward(&mlp.c_fc.forward(&ln_2.forward(&x, pass), pass).gelu_tanh(), pass);
        }
        self.lm_head.forward(&self.ln_f.forward(&x, pass), pass)
    }
}
