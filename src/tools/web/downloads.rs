//! A job's downloads, kept whole so that a rehearsal can be given the same.

use std::path::PathBuf;

use habitus_config::Config;
use habitus_memory::journal::Session;
use sha2::{Digest, Sha256};
use url::Url;

pub(super) fn kept_path(config: &Config, session: &Session, url: &Url) -> PathBuf {
    let name = habitus_config::hex(&Sha256::digest(url.as_str())[..8]);
    session.files_folder(&config.paths).join(format!("download-{name}"))
}

pub fn kept_download(config: &Config, session: &Session, url: &Url) -> Option<Vec<u8>> {
    std::fs::read(kept_path(config, session, url)).ok()
}

pub fn drop_downloads(config: &Config, session: &Session) {
    let files = session.files_folder(&config.paths).read_dir().into_iter().flatten().flatten();
    let downloads = files.filter(|file| file.file_name().to_string_lossy().starts_with("download-"));
    downloads.for_each(|file| drop(std::fs::remove_file(file.path())));
}
