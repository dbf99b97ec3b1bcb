//! The dimensions of a network, from its file's header.

use crate::gguf::Gguf;
use crate::{Error, Result};

/// Far above any real model, and low enough that no product of dimensions overflows.
const MAX_DIMENSION: usize = 1 << 20;
const MAX_LAYERS: usize = 512;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Architecture {
    Llama,
    Qwen3,
}

impl Architecture {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "llama" => Ok(Self::Llama),
            "qwen3" => Ok(Self::Qwen3),
            other => Err(Error::Unsupported(format!("the `{other}` architecture, only Llama and Qwen3"))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub architecture: Architecture,
    pub layers: usize,
    pub width: usize,
    pub inner_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub window: usize,
    pub epsilon: f32,
    pub rotary_base: f32,
}

impl Shape {
    pub fn read(file: &Gguf) -> Result<Self> {
        let name = file.text("general.architecture").ok_or_else(|| file.damaged("it names no architecture"))?;
        let architecture = Architecture::named(name)?;
        let optional = |key: &str| file.count(&format!("{name}.{key}")).filter(|n| (1..=MAX_DIMENSION).contains(n));
        let required = |key: &str| optional(key).ok_or_else(|| file.damaged(format!("it has no valid {name}.{key}")));
        if optional("expert_count").is_some() {
            return Err(Error::Unsupported("a mixture of experts".into()));
        }
        if file.has("blk.0.attn_q.bias") {
            return Err(Error::Unsupported("attention with biases".into()));
        }
        if let Some(scaling) = file.text(&format!("{name}.rope.scaling.type")).filter(|&kind| kind != "none") {
            return Err(Error::Unsupported(format!("`{scaling}` position scaling")));
        }
        let width = required("embedding_length")?;
        let heads = required("attention.head_count")?;
        let shape = Self {
            architecture,
            layers: required("block_count")?,
            width,
            inner_width: required("feed_forward_length")?,
            heads,
            key_heads: optional("attention.head_count_kv").unwrap_or(heads),
            head_width: optional("attention.key_length").unwrap_or(width / heads),
            window: file.count(&format!("{name}.context_length")).unwrap_or(MAX_DIMENSION).min(MAX_DIMENSION),
            epsilon: file.real(&format!("{name}.attention.layer_norm_rms_epsilon")).unwrap_or(1e-5),
            rotary_base: file.real(&format!("{name}.rope.freq_base")).unwrap_or(10_000.0),
        };
        let heads_fit = heads.is_multiple_of(shape.key_heads) && shape.head_width.is_multiple_of(2);
        if !heads_fit || shape.head_width == 0 || shape.layers > MAX_LAYERS {
            return Err(file.damaged("its dimensions contradict each other"));
        }
        Ok(shape)
    }

    /// What one token of context takes: a key and a value in every head, two bytes a number.
    pub fn bytes_per_token(&self) -> usize {
        self.layers * self.key_heads * self.head_width * 2 * 2
    }
}
