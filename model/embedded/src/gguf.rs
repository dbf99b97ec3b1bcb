//! A GGUF file, mapped into memory and checked against its own header.

use std::fs::File;
use std::io::Cursor;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::quantized::GgmlDType;
use candle_core::quantized::gguf_file::{Content, TensorInfo, Value};
use memmap2::Mmap;

use crate::{Error, Result};

/// Enough for every block type, and what the format guarantees.
const ALIGNMENT: usize = 8;

pub struct Gguf {
    pub path: PathBuf,
    content: Content,
    map: Arc<Mmap>,
}

/// A tensor's bytes where they lie in the file.
#[derive(Clone)]
pub struct StoredTensor {
    pub dtype: GgmlDType,
    map: Arc<Mmap>,
    range: Range<usize>,
}

impl StoredTensor {
    pub fn bytes(&self) -> &[u8] {
        &self.map[self.range.clone()]
    }
}

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).map_err(Error::io(path))?;
    // SAFETY: we replace model files by renaming and never change one in place.
    unsafe { Mmap::map(&file) }.map_err(Error::io(path))
}

impl Gguf {
    pub fn open(path: &Path) -> Result<Self> {
        let map = map(path)?;
        if !map.starts_with(b"GGUF") {
            return Err(Error::damaged(path, "it is not a GGUF file"));
        }
        // candle divides by an alignment that it takes from the file.
        let content = std::panic::catch_unwind(|| Content::read(&mut Cursor::new(&map[..])))
            .map_err(|_| Error::damaged(path, "its header is invalid"))?
            .map_err(|error| match error.to_string() {
                cause if cause.contains("unknown dtype") => {
                    Error::Unsupported(format!("the quantisation of {} (Q4_K_M and Q8_0 work)", path.display()))
                }
                cause => Error::damaged(path, format!("its header is cut off or invalid ({cause})")),
            })?;
        let file = Self { path: path.to_owned(), content, map: Arc::new(map) };
        for (name, info) in &file.content.tensor_infos {
            file.locate(info).ok_or_else(|| file.damaged(format!("it is cut off or corrupt at {name}")))?;
        }
        Ok(file)
    }

    pub fn damaged(&self, cause: impl ToString) -> Error {
        Error::damaged(&self.path, cause)
    }

    pub fn size(&self) -> u64 {
        self.map.len() as u64
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.content.metadata.get(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.to_string().ok().map(String::as_str)
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        count(self.get(key)?)
    }

    pub fn real(&self, key: &str) -> Option<f32> {
        self.get(key)?.to_f32().ok()
    }

    pub fn texts(&self, key: &str) -> Option<Vec<&str>> {
        self.get(key)?.to_vec().ok()?.iter().map(|item| item.to_string().ok().map(String::as_str)).collect()
    }

    pub fn counts(&self, key: &str) -> Option<Vec<usize>> {
        self.get(key)?.to_vec().ok()?.iter().map(count).collect()
    }

    pub fn has(&self, tensor: &str) -> bool {
        self.content.tensor_infos.contains_key(tensor)
    }

    pub fn tensor(&self, name: &str, dims: &[usize]) -> Result<StoredTensor> {
        let info = self.content.tensor_infos.get(name).ok_or_else(|| self.damaged(format!("it lacks {name}")))?;
        let range = self.locate(info).filter(|_| info.shape.dims() == dims);
        let range = range.ok_or_else(|| self.damaged(format!("{name} is {:?}, not {dims:?}", info.shape)))?;
        Ok(StoredTensor { dtype: info.ggml_dtype, map: self.map.clone(), range })
    }

    fn locate(&self, info: &TensorInfo) -> Option<Range<usize>> {
        let dims = info.shape.dims();
        let dtype = info.ggml_dtype;
        let elements = dims.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim))?;
        let start = usize::try_from(self.content.tensor_data_offset.checked_add(info.offset)?).ok()?;
        let end = start.checked_add((elements / dtype.block_size()).checked_mul(dtype.type_size())?)?;
        let whole_blocks = dims.last()?.is_multiple_of(dtype.block_size());
        (whole_blocks && start.is_multiple_of(ALIGNMENT) && end <= self.map.len()).then_some(start..end)
    }
}

fn count(value: &Value) -> Option<usize> {
    match value {
        Value::I32(number) => usize::try_from(*number).ok(),
        other => usize::try_from(other.to_u64().ok()?).ok(),
    }
}
