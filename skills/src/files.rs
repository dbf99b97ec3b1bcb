//! A skill's files as one value.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use habitus_config::{atomic, clip, text};
use serde::{Deserialize, Serialize};

use crate::format::{Document, LARGEST_MAIN_FILE, MAIN_FILE};

pub const MOST_FILES: usize = 2_000;
pub const LARGEST_SKILL: u64 = 64 << 20;
const DEEPEST_PATH: usize = 16;

/// What programs leave in a folder. It is no part of a skill, and no revision touches it.
pub(crate) fn is_litter(name: &str) -> bool {
    let names = [".git", "node_modules", "__pycache__", ".venv", "venv", ".DS_Store", "__MACOSX"];
    names.contains(&name) || name.starts_with(".habitus-") || name.ends_with('~') || name.ends_with(".swp")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct File {
    pub bytes: Vec<u8>,
    pub executable: bool,
}

/// Files by their path in the skill's folder. No path can lead out of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Files(pub(crate) BTreeMap<String, File>);

/// Which symbolic links to files are followed when a folder is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Links {
    InsideOnly,
    /// For the owner's own folders, as dotfile managers need.
    Anywhere,
}

impl Files {
    /// Reads a folder. Links that lead out of it are left out.
    pub fn read(folder: &Path) -> Result<Self> {
        Self::read_following(folder, Links::InsideOnly)
    }

    pub(crate) fn read_following(folder: &Path, links: Links) -> Result<Self> {
        // Listing comes first, so that nothing of a folder that is too large is read.
        let mut listing = Listing { top: folder, links, found: Vec::new(), entries: 0, bytes: 0 };
        listing.walk(folder, "")?;
        let mut files = BTreeMap::new();
        for ListedFile { path, place, executable } in listing.found {
            let bytes = fs::read(&place).with_context(|| format!("cannot read {path}"))?;
            files.insert(path, File { bytes, executable });
        }
        Ok(Self(files))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &File)> {
        self.0.iter().map(|(path, file)| (path.as_str(), file))
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(&self.key(path).ok()?)
    }

    /// A file as text, whatever its encoding and line ends.
    pub fn text(&self, path: &str) -> Result<String> {
        let file = self.get(path).with_context(|| format!("there is no file {}", clip::line(path, 200)))?;
        decode(&file.bytes)
    }

    pub fn document(&self) -> Result<Document> {
        let size = self.get(MAIN_FILE).map_or(0, |file| file.bytes.len());
        ensure!(size <= LARGEST_MAIN_FILE, "it is larger than the limit of {LARGEST_MAIN_FILE} bytes");
        Document::parse(&self.text(MAIN_FILE)?)
    }

    /// Adds or replaces a file. Whatever is in `scripts/` becomes executable.
    pub fn set(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let path = self.key(path)?;
        let executable = path.starts_with("scripts/") || self.0.get(&path).is_some_and(|old| old.executable);
        let inside = |path: &str, folder: &str| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        let clash = self.0.keys().any(|other| inside(other, &path) || inside(&path, other));
        ensure!(!clash, "{path} would make one name both a file and a folder");
        self.0.insert(path, File { bytes: bytes.into(), executable });
        Ok(())
    }

    /// Says whether there was such a file.
    pub fn remove(&mut self, path: &str) -> bool {
        self.key(path).is_ok_and(|path| self.0.remove(&path).is_some())
    }

    /// The files that can be run.
    pub fn scripts(&self) -> impl Iterator<Item = (&str, &File)> {
        let has_ending = |path: &str| [".sh", ".py", ".js", ".mjs", ".ts", ".rb"].iter().any(|end| path.ends_with(end));
        self.iter().filter(move |(path, file)| {
            path.starts_with("scripts/") || has_ending(path) || file.bytes.starts_with(b"#!")
        })
    }

    /// The paths that `other` adds, drops or changes.
    pub fn changed<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let paths: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        paths.into_iter().filter(|path| self.0.get(*path) != other.0.get(*path)).map(String::as_str).collect()
    }

    /// A unified diff from these files to `new`.
    pub fn diff(&self, new: &Self) -> String {
        self.changed(new).into_iter().map(|path| diff_file(path, self.0.get(path), new.0.get(path))).collect()
    }

    /// Writes every file into a folder, such as a scratch one in which to run a check.
    pub fn write_to(&self, folder: &Path) -> Result<()> {
        self.iter().try_for_each(|(path, file)| write_or_remove(folder, path, Some(file)))
    }

    pub(crate) fn check_limits(&self) -> Result<()> {
        check_size(self.0.len(), self.0.values().map(|file| file.bytes.len() as u64).sum())?;
        self.0.keys().try_for_each(|path| clean_path(path).map(drop))
    }

    /// The path under which a file is kept. SKILL.md may be in any letter case.
    fn key(&self, path: &str) -> Result<String> {
        let path = clean_path(path)?;
        if !path.eq_ignore_ascii_case(MAIN_FILE) {
            return Ok(path);
        }
        Ok(self.0.keys().find(|key| key.eq_ignore_ascii_case(MAIN_FILE)).map_or(MAIN_FILE, String::as_str).to_owned())
    }
}

/// Published skills have the odd NUL, left by a script that mangled a `$0`. That does not make them binary.
fn decode(bytes: &[u8]) -> Result<String> {
    let decoded = text::decode(bytes).or_else(|error| {
        let kept: Vec<u8> = bytes.iter().copied().filter(|byte| *byte != 0).collect();
        let is_text = (bytes.len() - kept.len()) * 50 <= bytes.len() && str::from_utf8(&kept).is_ok();
        if is_text { text::decode(&kept) } else { Err(error) }
    });
    Ok(decoded?.text)
}

pub(crate) fn clean_path(path: &str) -> Result<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_bad = |part: &&str| *part == ".." || part.len() > 255 || is_litter(part) || part.contains(char::is_control);
    ensure!(
        !path.starts_with('/') && (1..=DEEPEST_PATH).contains(&parts.len()) && !parts.iter().any(is_bad),
        "`{}` is not a path inside the skill; use one like scripts/check or references/notes.md",
        clip::line(path, 200)
    );
    Ok(parts.join("/"))
}

fn check_size(files: usize, bytes: u64) -> Result<()> {
    ensure!(files <= MOST_FILES, "a skill holds at most {MOST_FILES} files; keep the rest elsewhere");
    ensure!(bytes <= LARGEST_SKILL, "a skill holds at most {} MiB; keep large files elsewhere", LARGEST_SKILL >> 20);
    Ok(())
}

struct Listing<'a> {
    top: &'a Path,
    links: Links,
    found: Vec<ListedFile>,
    entries: usize,
    bytes: u64,
}

struct ListedFile {
    /// Within the skill.
    path: String,
    /// On the disk.
    place: PathBuf,
    executable: bool,
}

impl Listing<'_> {
    fn walk(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        for entry in fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))? {
            let entry = entry?;
            self.entries += 1;
            ensure!(self.entries <= MOST_FILES * 4, "a skill holds at most {MOST_FILES} files");
            let Ok(name) = entry.file_name().into_string() else { continue };
            let Ok(path) = clean_path(&format!("{prefix}{name}")) else { continue };
            let place = entry.path();
            let kind = entry.file_type()?;
            if kind.is_dir() {
                self.walk(&place, &format!("{path}/"))?;
            } else if (!kind.is_symlink() || self.links == Links::Anywhere || is_within(&place, self.top))
                && let Some(file) = place.metadata().ok().filter(fs::Metadata::is_file)
            {
                self.bytes += file.len();
                let executable = file.permissions().mode() & 0o100 != 0;
                self.found.push(ListedFile { path, place, executable });
                check_size(self.found.len(), self.bytes)?;
            }
        }
        Ok(())
    }
}

/// Whether `path` is still inside `folder` once links are followed.
pub(crate) fn is_within(path: &Path, folder: &Path) -> bool {
    matches!((path.canonicalize(), folder.canonicalize()), (Ok(path), Ok(folder)) if path.starts_with(&folder))
}

/// Writes one file whole, or removes it along with the folders that this empties.
pub(crate) fn write_or_remove(folder: &Path, path: &str, file: Option<&File>) -> Result<()> {
    let place = folder.join(clean_path(path)?);
    let Some(file) = file else {
        match fs::remove_file(&place) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(error).with_context(|| format!("cannot remove {}", place.display()));
            }
            _ => {}
        }
        let parents = place.ancestors().skip(1).take_while(|parent| parent.starts_with(folder));
        for parent in parents {
            let was_empty = fs::remove_dir(parent).is_ok();
            if !was_empty {
                break;
            }
        }
        return Ok(());
    };
    atomic::write(&place, &file.bytes)?;
    let mode = place.metadata()?.permissions().mode();
    let execute_where_readable = (mode & 0o444) >> 2;
    let wanted = if file.executable { mode | execute_where_readable } else { mode & !0o111 };
    fs::set_permissions(&place, Permissions::from_mode(wanted))
        .with_context(|| format!("cannot set the permissions of {}", place.display()))
}

fn diff_file(path: &str, old: Option<&File>, new: Option<&File>) -> String {
    let text = |file: Option<&File>| decode(file.map_or(&[], |file| &file.bytes));
    let label = |side: &str, file: Option<&File>| file.map_or("/dev/null".to_owned(), |_| format!("{side}/{path}"));
    let change = match (text(old), text(new)) {
        (Ok(old), Ok(new)) if old == new => "(no change to the text)\n".to_owned(),
        (Ok(old), Ok(new)) => {
            let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&old, &new);
            diff.unified_diff().missing_newline_hint(false).to_string()
        }
        _ => "(binary data)\n".to_owned(),
    };
    format!("--- {}\n+++ {}\n{change}", label("a", old), label("b", new))
}
