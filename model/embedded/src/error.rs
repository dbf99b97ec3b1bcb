//! What can go wrong in getting a model or running it.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "`{0}` is neither a path that exists nor a Hugging Face name; set model.name to a .gguf file, a folder of \
         safetensors, owner/repository or owner/repository:file"
    )]
    UnknownSource(String),
    #[error("cannot get {name}: {cause}")]
    Unavailable { name: String, cause: String },
    #[error("the download of {name} was declined; run again to accept it, or choose a model with `habitus setup`")]
    Declined { name: String },
    #[error("the download of {file} was cut off ({cause}); run again to resume it")]
    CutOff { file: String, cause: String },
    #[error("the download of {file} is corrupt ({cause}) and was discarded; run again to fetch it anew")]
    Corrupt { file: String, cause: String },
    #[error("{} is not a usable model: {cause}; delete it and fetch it again", path.display())]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "the embedded model does not support {0}; choose another model, or serve this one with Ollama or llama.cpp"
    )]
    Unsupported(String),
    #[error(
        "{name} needs {} of memory and {} is available; close other programs, raise embedded.max_memory_mb if it is \
         set, or choose a smaller model",
        size(*needed), size(*available)
    )]
    Memory { name: String, needed: u64, available: u64 },
    #[error("the request has {tokens} tokens, too many for the model's window of {window}")]
    Overflow { tokens: usize, window: usize },
    #[error("cannot hold the model to this JSON schema: {0}")]
    Schema(String),
    #[error("cancelled")]
    Cancelled,
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the embedded model failed: {0}")]
    Compute(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn compute(cause: impl ToString) -> Self {
        Self::Compute(cause.to_string())
    }
}

/// A number of bytes for people.
pub fn size(bytes: u64) -> String {
    match bytes {
        1_000_000_000.. => format!("{:.1} GB", bytes as f64 / 1e9),
        1_000_000.. => format!("{} MB", bytes / 1_000_000),
        _ => format!("{} kB", bytes.div_ceil(1000)),
    }
}
