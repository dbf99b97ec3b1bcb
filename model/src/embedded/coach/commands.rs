//! The commands that the model may write: programs that exist, reading files that exist.
//!
//! This only steers the model. Whether a command may run is still the sandbox's decision.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use habitus_config::{clip, expand_tilde};
use regex::escape;

/// How much of a text is searched for paths.
const SEARCHED_BYTES: usize = 4096;
const MAX_PROGRAMS: usize = 10_000;
/// A file this short is read whole, since the model's search word is often not in it.
const SHORT_FILE_BYTES: u64 = 2048;
/// A model that lacks an answer invents an address to ask.
const FETCHERS: [&str; 2] = ["curl", "wget"];
const BUILT_IN: [&str; 8] = ["cd", "command", "echo", "export", "for", "if", "pwd", "type"];

pub struct Folder<'a> {
    root: &'a Path,
    /// The files that the prompt lists.
    listed: BTreeSet<String>,
}

impl<'a> Folder<'a> {
    pub fn new(root: &'a Path, prompt: &str) -> Self {
        let mut folder = Self { root, listed: BTreeSet::new() };
        let names = clip::tail(prompt, 16 * SEARCHED_BYTES).split([',', ':', '\n']).map(str::trim);
        folder.listed = names.filter(|name| folder.size(name).is_some()).map(str::to_owned).collect();
        folder
    }

    /// `None` unless it is a file.
    fn size(&self, path: &str) -> Option<u64> {
        let file = fs::metadata(self.root.join(expand_tilde(Path::new(path)))).ok()?;
        file.is_file().then_some(file.len())
    }

    /// The files that `text` names by their paths, or listed ones by their last parts.
    pub fn named_in(&self, text: &str) -> BTreeSet<String> {
        let text = clip::head(text, SEARCHED_BYTES);
        let words: BTreeSet<&str> = words(text).collect();
        let is_meant = |path: &&String| {
            let name = path.rsplit('/').next().unwrap_or_default();
            words.iter().any(|word| word.eq_ignore_ascii_case(name)) || (name.contains(' ') && text.contains(name))
        };
        let exact = words.iter().copied().filter(|word| self.size(word).is_some());
        exact.chain(self.listed.iter().filter(is_meant).map(String::as_str)).map(str::to_owned).collect()
    }

    /// A regular expression for one command. `named` is what `request` names, and `seen` what results did.
    pub fn pattern(&self, request: &str, named: &BTreeSet<String>, seen: &BTreeSet<String>) -> String {
        let readable: BTreeSet<_> = if named.is_empty() { &self.listed } else { named }.union(seen).collect();
        let may_fetch = request.contains("://") || words(request).any(|word| FETCHERS.contains(&word));
        let programs = programs().into_iter().filter(|name| may_fetch || !FETCHERS.contains(&name.as_str()));
        let mut forms = vec![format!("{}(?: .*)?", one_of(programs)), r"\./.+".to_owned()];
        if !readable.is_empty() {
            forms.push(format!("cat {}(?: [|>].+)?", one_of(readable.into_iter().map(|path| quoted(path)))));
        }
        let long: Vec<_> = named.iter().filter(|path| self.size(path) > Some(SHORT_FILE_BYTES)).collect();
        let search = r#"(?:[^\s'"-][^\s'"]*|'[^']+'|"[^"]+")"#;
        if named.is_empty() {
            forms.push(format!(r"grep -ri {search} \."));
        } else if !long.is_empty() {
            forms.push(format!("grep(?: -[a-zA-Z]+)* {search} {}", one_of(long.into_iter().map(|path| quoted(path)))));
        }
        format!("^(?:{})$", forms.join("|"))
    }
}

/// What could be a path: a run of letters, digits and path punctuation.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && !"~./_-".contains(letter));
    words.map(|word| word.trim_end_matches('.').trim_start_matches("./")).filter(|word| !word.is_empty())
}

pub fn quoted(path: &str) -> Cow<'_, str> {
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "~./_-".contains(letter));
    if is_plain { path.into() } else { format!("'{}'", path.replace('\'', r"'\''")).into() }
}

fn one_of(texts: impl Iterator<Item = impl AsRef<str>>) -> String {
    format!("(?:{})", texts.map(|text| escape(text.as_ref())).collect::<Vec<_>>().join("|"))
}

/// All but the ways to read a file, which have forms of their own.
fn programs() -> BTreeSet<String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let files = std::env::split_paths(&path).filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok()).take(MAX_PROGRAMS);
    let others = names.filter(|name| !matches!(name.as_str(), "cat" | "grep" | "egrep" | "fgrep" | "rgrep"));
    others.chain(BUILT_IN.map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_reads_only_files_that_exist() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("src")).unwrap();
        for (name, bytes) in [("my notes.txt", 10), ("src/main.c", 10), ("big.log", 9000)] {
            fs::write(root.path().join(name), "x".repeat(bytes)).unwrap();
        }
        let folder = Folder::new(root.path(), "Files here: my notes.txt, src/main.c, gone.txt");
        let allows = |request: &str, command: &str| {
            regex::Regex::new(&folder.pattern(request, &folder.named_in(request), &BTreeSet::new()))
                .unwrap()
                .is_match(command)
        };
        assert!(allows("what is in Main.c?", "cat src/main.c") && allows("read my notes.txt.", "cat 'my notes.txt'"));
        assert!(allows("who calls free?", "grep -ri 'free(' .") && allows("errors in ./big.log", "grep -c E big.log"));
        assert!(allows("say hi", "echo hi > new.txt"));
        for command in ["cat /home/user/main.c", "cat 'my notes.txt'", "grep free src/main.c", "SELECT * FROM main"] {
            assert!(!allows("what is in main.c?", command), "{command}");
        }
        assert!(!allows("what is my code?", "curl https://example.com/code"));
        assert!(!allows("what is here?", "cat gone.txt"));
    }
}
