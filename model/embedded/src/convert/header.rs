//! A GGUF header from `config.json` and the tokenizer's files.

use std::collections::HashMap;
use std::f32::consts::TAU;
use std::path::Path;

use candle_core::quantized::gguf_file::Value;
use habitus_config::text;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{CONFIG, TEMPLATE, TOKENIZER, TOKENIZER_CONFIG};
use crate::network::Architecture;
use crate::vocabulary::{CONTROL, ORDINARY, UNUSED};
use crate::{Error, Result};

const MAX_JSON_BYTES: u64 = 64 << 20;
const MAX_VOCABULARY: u32 = 1 << 20;
const MAX_HEAD_WIDTH: u32 = 4096;
const USER_DEFINED: usize = 4;

#[derive(Deserialize)]
pub struct Config {
    model_type: String,
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    #[serde(default)]
    rope_scaling: Json,
    /// Where newer files keep both of the above.
    #[serde(default)]
    rope_parameters: Json,
    #[serde(default)]
    bos_token_id: Json,
    #[serde(default)]
    eos_token_id: Json,
}

#[derive(Deserialize)]
struct Tokenizer {
    model: BpeModel,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    pre_tokenizer: Json,
}

#[derive(Deserialize)]
struct BpeModel {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = text::read(path, MAX_JSON_BYTES).map_err(|cause| Error::damaged(path, cause))?;
    serde_json::from_str(&text).map_err(|cause| Error::damaged(path, cause))
}

impl Config {
    /// Fails for a model that we cannot run.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(CONFIG);
        let json: Json = read_json(&path)?;
        Architecture::named(json["model_type"].as_str().unwrap_or("unnamed"))?;
        if !json["quantization_config"].is_null() {
            return Err(Error::Unsupported("safetensors that are quantised already".into()));
        }
        let config = Self::deserialize(json).map_err(|cause| Error::damaged(&path, cause))?;
        let width = config.head_width();
        if config.vocab_size > MAX_VOCABULARY || !(2..=MAX_HEAD_WIDTH).contains(&width) || !width.is_multiple_of(2) {
            return Err(Error::damaged(&path, "its dimensions are impossible"));
        }
        config.rotary_stretch()?;
        Ok(config)
    }

    /// llama.cpp's files for Llama rotate neighbouring numbers, where safetensors rotate a head's two halves.
    pub fn interleaves_rotation(&self) -> bool {
        self.model_type == "llama"
    }

    pub fn head_width(&self) -> u32 {
        self.head_dim.or(self.hidden_size.checked_div(self.num_attention_heads)).unwrap_or(0)
    }

    fn rotary_base(&self) -> f32 {
        self.rope_theta.or(self.rope_parameters["rope_theta"].as_f64().map(|base| base as f32)).unwrap_or(10_000.0)
    }

    /// Llama 3.1 and later slow each long wavelength down by a factor.
    pub fn rotary_stretch(&self) -> Result<Option<Vec<f32>>> {
        let scaling = if self.rope_scaling.is_null() { &self.rope_parameters } else { &self.rope_scaling };
        match scaling["rope_type"].as_str().or(scaling["type"].as_str()) {
            None | Some("default") => return Ok(None),
            Some("llama3") => {}
            Some(other) => return Err(Error::Unsupported(format!("`{other}` position scaling"))),
        }
        let number = |key: &str, usual: f32| scaling[key].as_f64().map_or(usual, |number| number as f32);
        let low = number("low_freq_factor", 1.0);
        let high = number("high_freq_factor", 4.0);
        let factor = number("factor", 8.0);
        let window = number("original_max_position_embeddings", 8192.0);
        let pairs = self.head_width() / 2;
        let stretch = |pair: u32| {
            let turns = window / (TAU * self.rotary_base().powf(pair as f32 / pairs as f32));
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            ((1.0 - kept) / factor + kept).recip()
        };
        Ok(Some((0..pairs).map(stretch).collect()))
    }

    pub fn header(&self, folder: &Path) -> Result<Vec<(String, Value)>> {
        let network = [
            ("vocab_size", Value::U32(self.vocab_size)),
            ("context_length", Value::U32(self.max_position_embeddings)),
            ("embedding_length", Value::U32(self.hidden_size)),
            ("feed_forward_length", Value::U32(self.intermediate_size)),
            ("block_count", Value::U32(self.num_hidden_layers)),
            ("attention.head_count", Value::U32(self.num_attention_heads)),
            ("attention.head_count_kv", Value::U32(self.num_key_value_heads.unwrap_or(self.num_attention_heads))),
            ("attention.key_length", Value::U32(self.head_width())),
            ("attention.value_length", Value::U32(self.head_width())),
            ("attention.layer_norm_rms_epsilon", Value::F32(self.rms_norm_eps)),
            ("rope.freq_base", Value::F32(self.rotary_base())),
            ("rope.dimension_count", Value::U32(self.head_width())),
        ];
        let mut header = vec![("general.architecture".to_owned(), Value::String(self.model_type.clone()))];
        header.extend(network.map(|(key, value)| (format!("{}.{key}", self.model_type), value)));
        header.extend(self.tokenizer(folder)?.into_iter().map(|(key, value)| (format!("tokenizer.{key}"), value)));
        Ok(header)
    }

    fn tokenizer(&self, folder: &Path) -> Result<Vec<(&'static str, Value)>> {
        let path = folder.join(TOKENIZER);
        let tokenizer: Tokenizer = read_json(&path)?;
        let splitting = match tokenizer.pre_tokenizer.to_string() {
            steps if !steps.contains("ByteLevel") => {
                return Err(Error::Unsupported("this model's tokenizer, only byte-level BPE".into()));
            }
            steps if steps.contains("Digits") => "smollm",
            steps if steps.contains("{N}{1,3}") => "llama-bpe",
            steps if steps.contains("Split") => "qwen2",
            _ => "gpt-2",
        };
        let mut tokens: Vec<_> = (0..self.vocab_size).map(|id| (format!("[PAD{id}]"), UNUSED)).collect();
        let ordinary = tokenizer.model.vocab.into_iter().map(|(text, id)| (id, text, ORDINARY));
        let added = tokenizer.added_tokens.into_iter();
        let added = added.map(|token| (token.id, token.content, if token.special { CONTROL } else { USER_DEFINED }));
        for (id, text, kind) in ordinary.chain(added) {
            let token = tokens.get_mut(id).ok_or_else(|| Error::damaged(&path, "it has more tokens than the model"))?;
            *token = (text, kind);
        }
        let (tokens, types) =
            tokens.into_iter().map(|(text, kind)| (Value::String(text), Value::I32(kind as i32))).unzip();
        let merges = tokenizer.model.merges.into_iter().map(|merge| match merge {
            Merge::Joined(pair) => Value::String(pair),
            Merge::Pair(left, right) => Value::String(format!("{left} {right}")),
        });
        let mut header = vec![
            ("ggml.model", Value::String("gpt2".into())),
            ("ggml.pre", Value::String(splitting.into())),
            ("ggml.tokens", Value::Array(tokens)),
            ("ggml.token_type", Value::Array(types)),
            ("ggml.merges", Value::Array(merges.collect())),
        ];
        for (key, ids) in [("ggml.bos_token_id", &self.bos_token_id), ("ggml.eos_token_id", &self.eos_token_id)] {
            let id = ids.as_array().and_then(|ids| ids.last()).unwrap_or(ids).as_u64();
            header.extend(id.map(|id| (key, Value::U32(id as u32))));
        }
        let template = text::read(&folder.join(TEMPLATE), MAX_JSON_BYTES).ok().or_else(|| {
            Some(read_json::<Json>(&folder.join(TOKENIZER_CONFIG)).ok()?["chat_template"].as_str()?.to_owned())
        });
        header.extend(template.map(|template| ("chat_template", Value::String(template))));
        Ok(header)
    }
}
