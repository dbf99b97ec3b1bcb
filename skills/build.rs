//! Lists `bundled/` for `src/library/bundled.rs`, so that adding a skill is adding a folder.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=bundled");
    let top = Path::new("bundled");
    let mut code = String::from("&[\n");
    for name in names_in(top)?.into_iter().filter(|name| top.join(name).join("SKILL.md").is_file()) {
        let mut digest = FNV_START;
        let mut files = String::new();
        for path in files_in(&top.join(&name))? {
            digest = fnv(digest, path.bytes().chain([0]).chain(fs::read(top.join(&name).join(&path))?));
            let place = format!("/bundled/{name}/{path}");
            writeln!(files, "({path:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {place:?}))),")?;
        }
        writeln!(code, "Shipped {{ name: {name:?}, digest: \"{digest:016x}\", files: &[\n{files}] }},")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("bundled.rs"), code + "]")?)
}

/// Sorted, and without what Python and editors leave behind.
fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| {
        !name.starts_with('.') && name != "__pycache__" && !["~", ".pyc", ".swp"].iter().any(|end| name.ends_with(end))
    });
    names.sort();
    Ok(names)
}

/// Links are followed, which is how skills share a helper.
fn files_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut paths = Vec::new();
    for name in names_in(folder)? {
        if folder.join(&name).is_dir() {
            paths.extend(files_in(&folder.join(&name))?.into_iter().map(|path| format!("{name}/{path}")));
        } else {
            paths.push(name);
        }
    }
    Ok(paths)
}

const FNV_START: u64 = 0xcbf2_9ce4_8422_2325;

fn fnv(start: u64, bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(start, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}
