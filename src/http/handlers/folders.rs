//! The folders that requests name, or leave to the daemon.

use std::path::{Path, PathBuf};

use habitus_config::Config;

use crate::http::failure::{Failure, Result};

/// Where sessions work unless they are told otherwise.
pub fn default_workdir(config: &Config) -> Result<PathBuf> {
    if let Some(chosen) = &config.settings.http.workdir {
        return existing_folder(chosen, "http.workdir");
    }
    // Folders under jobs/ are the only ones in the home that the sandbox lets a session write to.
    let own = config.paths.jobs().join("http");
    std::fs::create_dir_all(&own).map_err(anyhow::Error::from)?;
    Ok(own.canonicalize().map_err(anyhow::Error::from)?)
}

/// A relative path is refused, since it would depend on where the daemon happened to be started.
pub fn existing_folder(path: &Path, field: &str) -> Result<PathBuf> {
    let expanded = habitus_config::expand_tilde(path);
    if expanded.is_absolute()
        && expanded.is_dir()
        && let Ok(real) = expanded.canonicalize()
    {
        return Ok(real);
    }
    Err(Failure::bad_request(format!("`{field}` must be the full path of a folder, and {} is not", path.display())))
}
