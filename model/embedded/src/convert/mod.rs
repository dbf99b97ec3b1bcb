//! Safetensors to a quantised GGUF file, which llama.cpp reads too.

mod header;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use candle_core::quantized::{GgmlDType, QStorage, QTensor, gguf_file};
use candle_core::{DType, Device, Tensor};
use rayon::prelude::*;
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde::Deserialize;

pub use self::header::Config;
use crate::chat::check_cancelled;
use crate::{Error, Observer, Result, Stage, gguf, memory};

pub const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TEMPLATE: &str = "chat_template.jinja";
const INDEX: &str = "model.safetensors.index.json";

const ROWS_AT_ONCE: usize = 64;

const LAYER_PARTS: [(&str, &str); 11] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub fn is_weights(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

pub fn is_input(name: &str) -> bool {
    is_weights(name) || [CONFIG, TOKENIZER, TOKENIZER_CONFIG, TEMPLATE, INDEX].contains(&name)
}

/// The files that a conversion cannot do without, if all are there.
pub fn inputs(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = shards(folder)?;
    files.extend([CONFIG, TOKENIZER].map(|name| folder.join(name)));
    match files.iter().find(|file| !file.is_file()) {
        Some(absent) => Err(Error::Unavailable {
            name: format!("a model from {}", folder.display()),
            cause: format!("it holds no GGUF file, and {} is missing", absent.display()),
        }),
        None => Ok(files),
    }
}

fn shards(folder: &Path) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    if !folder.join(INDEX).exists() {
        return Ok(vec![folder.join("model.safetensors")]);
    }
    let names: BTreeSet<String> = header::read_json::<Index>(&folder.join(INDEX))?.weight_map.into_values().collect();
    Ok(names.iter().filter_map(|name| Path::new(name).file_name()).map(|name| folder.join(name)).collect())
}

/// `target` appears whole or not at all. The caller holds its lock.
pub fn run(folder: &Path, target: &Path, observer: &dyn Observer) -> Result<()> {
    let config = Config::read(folder)?;
    let header = config.header(folder)?;
    let mut tensors = quantise_all(folder, &config, observer)?;
    if let Some(stretch) = config.rotary_stretch()? {
        let tensor = Tensor::new(stretch, &Device::Cpu).and_then(|tensor| QTensor::quantize(&tensor, GgmlDType::F32));
        tensors.insert("rope_freqs.weight".into(), tensor.map_err(Error::compute)?);
    }
    let header: Vec<_> = header.iter().map(|(key, value)| (key.as_str(), value)).collect();
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();

    // A fixed name, so that the next run overwrites what a killed one left.
    let part = target.with_extension("part");
    let write = || {
        let mut writer = BufWriter::new(File::create(&part)?);
        gguf_file::write(&mut writer, &header, &tensors).map_err(std::io::Error::other)?;
        writer.into_inner()?.sync_all()?;
        fs::rename(&part, target)
    };
    let written = write();
    if written.is_err() {
        let _ = fs::remove_file(&part);
    }
    written.map_err(Error::io(target))
}

fn quantise_all(folder: &Path, config: &Config, observer: &dyn Observer) -> Result<BTreeMap<String, QTensor>> {
    let paths = shards(folder)?;
    let maps = paths.iter().map(|path| gguf::map(path)).collect::<Result<Vec<_>>>()?;
    let total = maps.iter().map(|map| map.len() as u64).sum();
    memory::require("quantising the model", total / 2, None)?;
    let mut tensors = BTreeMap::new();
    let mut done = 0;
    for (path, map) in paths.iter().zip(&maps) {
        let shard = SafeTensors::deserialize(map)
            .map_err(|cause| Error::damaged(path, format!("it is cut off or corrupt ({cause})")))?;
        for (source, view) in shard.iter().filter(|(name, _)| !name.ends_with("inv_freq")) {
            check_cancelled(observer)?;
            let (layer, part) =
                gguf_name(source).ok_or_else(|| Error::Unsupported(format!("the tensor `{source}`")))?;
            let rotated = config.interleaves_rotation() && matches!(part, "attn_q" | "attn_k");
            let tensor = quantise(&view, rotated.then_some(config.head_width() as usize))
                .map_err(|cause| Error::damaged(path, format!("{source}: {cause}")))?;
            let prefix = layer.map(|layer| format!("blk.{layer}.")).unwrap_or_default();
            tensors.insert(format!("{prefix}{part}.weight"), tensor);
            // SAFETY: the map is of a file and read-only, so dropped pages would be read again unchanged.
            unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) }.map_err(Error::io(path))?;
            done += view.data().len() as u64;
            observer.progress(Stage::Quantising, done, total);
        }
    }
    observer.progress(Stage::Quantising, total, total);
    Ok(tensors)
}

/// A tensor's layer and its part's name in GGUF.
fn gguf_name(source: &str) -> Option<(Option<u32>, &'static str)> {
    match source.strip_suffix(".weight")? {
        "model.embed_tokens" => Some((None, "token_embd")),
        "model.norm" => Some((None, "output_norm")),
        "lm_head" => Some((None, "output")),
        other => {
            let (layer, part) = other.strip_prefix("model.layers.")?.split_once('.')?;
            Some((Some(layer.parse().ok()?), LAYER_PARTS.iter().find(|(name, _)| *name == part)?.1))
        }
    }
}

/// Small models lose much at four bits, and candle's six-bit kernel is its fastest on AVX2.
fn precision(dims: &[usize]) -> GgmlDType {
    let fits = |dtype: &GgmlDType| matches!(dims, [_, width] if width.is_multiple_of(dtype.block_size()));
    [GgmlDType::Q6K, GgmlDType::Q8_0].into_iter().find(fits).unwrap_or(GgmlDType::F32)
}

/// With `interleave`, a head's width, the rows of each head's two halves are taken in turn.
fn quantise(view: &TensorView, interleave: Option<usize>) -> candle_core::Result<QTensor> {
    let source = DType::try_from(view.dtype())?;
    let dtype = precision(view.shape());
    let width = view.shape().last().copied().unwrap_or(0);
    if !matches!(source, DType::BF16 | DType::F16 | DType::F32) || width == 0 {
        candle_core::bail!("it is not a matrix of 16-bit or 32-bit floats");
    }
    let mut rows: Vec<&[u8]> = view.data().chunks(width * source.size_in_bytes()).collect();
    if let Some(head_width) = interleave {
        let halves = rows.chunks_exact(head_width).map(|head| head.split_at(head_width / 2));
        rows = halves.flat_map(|(first, second)| first.iter().zip(second).flat_map(|(&a, &b)| [a, b])).collect();
    }
    let blocks = rows.par_chunks(ROWS_AT_ONCE).map(|rows| {
        let numbers = Tensor::from_raw_buffer(&rows.concat(), source, &[rows.len(), width], &Device::Cpu)?;
        Ok(QTensor::quantize(&numbers, dtype)?.data()?.into_owned())
    });
    let bytes = blocks.collect::<candle_core::Result<Vec<_>>>()?.concat();
    if bytes.is_empty() || rows.len() * width != view.shape().iter().product::<usize>() {
        candle_core::bail!("its shape contradicts config.json");
    }
    QTensor::new(QStorage::from_data(bytes.into(), &Device::Cpu, dtype)?, view.shape())
}
