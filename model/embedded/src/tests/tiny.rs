//! Tiny generated models, saved as Hugging Face saves real ones. The binary's tests use this file too.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

pub const QWEN_MARKERS: [&str; 8] = [
    "<|im_end|>",
    "<|im_start|>",
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "</tool_response>",
    "<think>",
    "</think>",
];
pub const LLAMA_MARKERS: [&str; 4] = ["<|eot_id|>", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>"];
/// Every byte, the markers, one merged pair, and padding.
pub const VOCABULARY: usize = 272;
pub const LAYERS: usize = 2;
pub const HEADS: usize = 4;
pub const KEY_HEADS: usize = 2;
pub const HEAD_WIDTH: usize = 12;
pub const ROTARY_BASE: f32 = 1000.0;
const INNER_WIDTH: usize = 40;

pub struct Tiny {
    pub architecture: &'static str,
    pub markers: &'static [&'static str],
    pub width: usize,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Tiny {
    pub fn random(architecture: &'static str, width: usize) -> Self {
        let queries = HEADS * HEAD_WIDTH;
        let keys = KEY_HEADS * HEAD_WIDTH;
        let mut parts = vec![
            ("input_layernorm", vec![width]),
            ("self_attn.q_proj", vec![queries, width]),
            ("self_attn.k_proj", vec![keys, width]),
            ("self_attn.v_proj", vec![keys, width]),
            ("self_attn.o_proj", vec![width, queries]),
            ("post_attention_layernorm", vec![width]),
            ("mlp.gate_proj", vec![INNER_WIDTH, width]),
            ("mlp.up_proj", vec![INNER_WIDTH, width]),
            ("mlp.down_proj", vec![width, INNER_WIDTH]),
        ];
        if architecture == "qwen3" {
            parts.extend([("self_attn.q_norm", vec![HEAD_WIDTH]), ("self_attn.k_norm", vec![HEAD_WIDTH])]);
        }
        let mut shapes = vec![("model.norm".to_owned(), vec![width])];
        shapes.extend(["model.embed_tokens", "lm_head"].map(|name| (name.to_owned(), vec![VOCABULARY, width])));
        for layer in 0..LAYERS {
            shapes.extend(parts.iter().map(|(part, dims)| (format!("model.layers.{layer}.{part}"), dims.clone())));
        }
        let mut random = fastrand::Rng::with_seed(11);
        let fill = |(name, dims): (String, Vec<usize>)| {
            let centre = if dims.len() == 1 { 1.0 } else { 0.0 };
            let numbers = (0..dims.iter().product()).map(|_| centre + (random.f32() - 0.5) * 0.8).collect();
            (format!("{name}.weight"), (dims, numbers))
        };
        let markers: &[&str] = if architecture == "qwen3" { &QWEN_MARKERS } else { &LLAMA_MARKERS };
        Self { architecture, markers, width, tensors: shapes.into_iter().map(fill).collect() }
    }

    /// A model that looks only at the last token. Each rule lists what it would write next, favourite first.
    pub fn following(architecture: &'static str, rules: &[(&str, &[&str])]) -> Self {
        let mut tiny = Self::random(architecture, VOCABULARY.next_multiple_of(32));
        let width = tiny.width;
        for (dims, numbers) in tiny.tensors.values_mut() {
            numbers.fill(if dims.len() == 1 { 1.0 } else { 0.0 });
        }
        for token in 0..VOCABULARY {
            tiny.set("model.embed_tokens.weight", token * width + token, 1.0);
        }
        for (last, choices) in rules {
            for (rank, next) in choices.iter().enumerate() {
                tiny.set("lm_head.weight", tiny.token(next) * width + tiny.token(last), 1.0 - rank as f32 / 8.0);
            }
        }
        tiny
    }

    fn set(&mut self, tensor: &str, index: usize, value: f32) {
        self.tensors.get_mut(tensor).unwrap().1[index] = value;
    }

    pub fn token(&self, text: &str) -> usize {
        self.markers.iter().position(|marker| *marker == text).map_or(text.as_bytes()[0].into(), |index| 256 + index)
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let config = json!({
            "model_type": self.architecture, "vocab_size": VOCABULARY, "hidden_size": self.width,
            "intermediate_size": INNER_WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS,
            "num_key_value_heads": KEY_HEADS, "head_dim": HEAD_WIDTH, "max_position_embeddings": 16384,
            "rms_norm_eps": 1e-6, "rope_theta": ROTARY_BASE, "eos_token_id": 256,
        });
        let template = json!({"chat_template": "{# enable_thinking #}{{ messages[0].content }}"});
        let texts =
            [("config.json", config), ("tokenizer.json", self.tokenizer()), ("tokenizer_config.json", template)];
        let mut files: BTreeMap<_, _> = texts.map(|(name, json)| (name.to_owned(), json.to_string().into())).into();
        files.insert("model.safetensors".into(), self.safetensors());
        files
    }

    pub fn save(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        self.files().into_iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
    }

    fn tokenizer(&self) -> Value {
        let is_visible = |byte: &u8| byte.is_ascii_graphic() || (*byte > 0xA0 && *byte != 0xAD);
        let (visible, hidden): (Vec<u8>, Vec<u8>) = (0..=u8::MAX).partition(is_visible);
        let letters = visible.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(hidden));
        let mut vocab: Map<_, _> = letters.map(|(letter, byte)| (letter.to_string(), byte.into())).collect();
        vocab.insert("zz".into(), (256 + self.markers.len()).into());
        let added = (256..).zip(self.markers);
        let added: Vec<_> = added.map(|(id, text)| json!({"id": id, "content": text, "special": id < 258})).collect();
        let steps = json!({"type": "Sequence", "pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]});
        json!({"model": {"vocab": vocab, "merges": [["z", "z"]]}, "added_tokens": added, "pre_tokenizer": steps})
    }

    fn safetensors(&self) -> Vec<u8> {
        let mut header = Map::new();
        let mut data = Vec::new();
        for (name, (dims, numbers)) in &self.tensors {
            let start = data.len();
            data.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
            header.insert(name.clone(), json!({"dtype": "F32", "shape": dims, "data_offsets": [start, data.len()]}));
        }
        let header = Value::Object(header).to_string();
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
    }
}
