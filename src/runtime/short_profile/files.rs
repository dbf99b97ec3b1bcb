//! The names in a working folder, since a small model invents paths rather than look.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

const MAX_BYTES: usize = 600;
const MAX_NAME_BYTES: usize = 100;
const MAX_FOLDERS: usize = 30;
/// In one folder, before sorting.
const MAX_ENTRIES: usize = 2_000;

/// Files nearest the top come first, then the folders that there was no room to open.
/// Hidden and git-ignored ones are left out.
pub fn list(root: &Path) -> String {
    let mut names = Vec::new();
    let mut folders = VecDeque::from([PathBuf::new()]);
    let bytes = |names: &[String]| names.iter().map(|name| name.len() + 2).sum::<usize>();
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        let (files, inner) = entries(root, &folder);
        if !names.is_empty() && bytes(&names) + bytes(&files) > MAX_BYTES {
            folders.push_back(folder);
        } else if files.is_empty() && inner.is_empty() && folder != Path::new("") {
            names.push(format!("{}/", folder.display()));
        } else {
            names.extend(files);
            folders.extend(inner.into_iter().map(PathBuf::from));
        }
    }
    names.extend(folders.iter().map(|folder| format!("{}/", folder.display())));
    let fitting = (0..=names.len()).take_while(|&count| bytes(&names[..count]) <= MAX_BYTES).last().unwrap_or(0);
    if fitting < names.len() {
        names.splice(fitting.., ["and more".to_owned()]);
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// The files and the folders in `folder`, as sorted paths from `root`.
fn entries(root: &Path, folder: &Path) -> (Vec<String>, Vec<String>) {
    let mut files = Vec::new();
    let mut folders = Vec::new();
    for entry in WalkBuilder::new(root.join(folder)).max_depth(Some(1)).build().skip(1).take(MAX_ENTRIES).flatten() {
        let name = entry.path().strip_prefix(root).ok().and_then(Path::to_str);
        // A name is a stranger's text, and must not be able to start a line of the prompt.
        let is_safe = |name: &&str| name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
        let Some(name) = name.filter(is_safe) else { continue };
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            folders.push(name.to_owned());
        } else {
            files.push(name.to_owned());
        }
    }
    files.sort();
    folders.sort();
    (files, folders)
}
