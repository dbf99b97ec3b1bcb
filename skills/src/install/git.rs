//! Cloning a repository with the user's own `git`, which runs nothing that the repository holds.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use habitus_config::clip;

use crate::files::is_within;
use crate::format::{MAIN_FILE, slug};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

pub fn is_url(source: &str) -> bool {
    match source.split_once("://") {
        Some((scheme, _)) => SCHEMES.contains(&scheme),
        // As in git@host:owner/repository.
        None => source.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/')),
    }
}

#[derive(Debug, PartialEq)]
struct Address<'a> {
    repository: &'a str,
    branch: Option<&'a str>,
    folder: &'a str,
}

impl<'a> Address<'a> {
    /// `URL#branch`, or a link to a folder as a browser shows it: `URL/tree/branch/folder`.
    fn parse(url: &'a str) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("ssh", url));
        let authority = rest.split('/').next().unwrap_or_default();
        let user = authority.rsplit_once('@').map(|(user, _)| user);
        ensure!(
            user.is_none_or(|user| scheme == "ssh" && !user.contains(':')),
            "the URL holds a name or password, which would be stored; use a git credential helper or SSH"
        );
        let (url, branch) = url.split_once('#').map_or((url, None), |(url, branch)| (url, Some(branch)));
        let browsed = ["/-/tree/", "/tree/", "/-/blob/", "/blob/"].iter().find_map(|mark| url.split_once(mark));
        let address = match browsed.filter(|_| scheme.starts_with("http")) {
            Some((repository, rest)) => {
                let (branch, folder) = rest.split_once('/').unwrap_or((rest, ""));
                Self { repository, branch: Some(branch), folder: folder.trim_end_matches(MAIN_FILE) }
            }
            None => Self { repository: url, branch, folder: "" },
        };
        let is_option = [authority, address.branch.unwrap_or_default()].iter().any(|part| part.starts_with('-'));
        ensure!(!is_option && !authority.contains("@-") && !url.contains(char::is_control), "this is not a git URL");
        let is_archive = [".zip", ".tar.gz", ".tgz", ".tar", ".skill"].iter().any(|ending| url.ends_with(ending));
        ensure!(!is_archive, "download the archive first, then give its path");
        Ok(address)
    }
}

/// Gives the folder that the URL means.
pub fn clone(url: &str, scratch: &Path) -> Result<PathBuf> {
    let Address { repository, branch, folder } = Address::parse(url)?;
    // A skill at the top of a repository may take its name from it.
    let name = slug(repository.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or(""));
    let top = scratch.join("clone").join(name);
    let log = scratch.join("log");
    let mut git = Command::new("git");
    git.args(["-c", "core.hooksPath=/dev/null", "clone", "--quiet", "--depth=1", "--no-recurse-submodules"]);
    git.args(branch.map(|branch| format!("--branch={branch}"))).arg("--").arg(repository).arg(&top);
    git.env("GIT_ALLOW_PROTOCOL", SCHEMES.join(":")).env("GIT_TERMINAL_PROMPT", "0").env("GIT_LFS_SKIP_SMUDGE", "1");
    git.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
    let mut child = git.spawn().context("cannot run git; install it, or give a folder or an archive")?;
    let deadline = Instant::now() + TIME_LIMIT;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            None => {
                child.kill()?;
                child.wait()?;
                bail!(
                    "cloning {repository} took over {} s; clone it yourself and give the folder",
                    TIME_LIMIT.as_secs()
                );
            }
        }
    };
    let errors = fs::read(&log)?;
    ensure!(status.success(), "cannot clone {repository}: {}", clip::line(&String::from_utf8_lossy(&errors), 400));
    ensure!(is_within(&top.join(folder), &top), "{repository} has no folder {folder}");
    Ok(top.join(folder).components().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_copy_them() {
        for (url, repository, branch, folder) in [
            ("git@example.org:a/b.git", "git@example.org:a/b.git", None, ""),
            ("https://example.org/a/b#v2", "https://example.org/a/b", Some("v2"), ""),
            ("https://example.org/a/b/tree/main/skills/pdf", "https://example.org/a/b", Some("main"), "skills/pdf"),
            ("https://example.org/a/b/-/blob/main/pdf/SKILL.md", "https://example.org/a/b", Some("main"), "pdf/"),
        ] {
            assert!(is_url(url));
            assert_eq!(Address::parse(url).unwrap(), Address { repository, branch, folder });
        }
    }

    #[test]
    fn options_and_passwords_are_not_urls() {
        assert!(!is_url("ext::true") && !is_url("--upload-pack=true"));
        for url in ["ssh://-oOption/a", "-o@host:a", "git@-o:a", "file:///a#--b", "https://token@example.org/a"] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
    }
}
