//! What the agent's steps did beyond the working folder.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use habitus_config::{Config, clip};
use habitus_memory::journal::Session;
use regex::Regex;
use url::Url;

use crate::learning::work::Step;
use crate::outbox::Target;
use crate::scripts::{Downloads, host_of, links_in};
use crate::tools::call::CallKind;
use crate::tools::{send, web};

/// Commands that change something elsewhere. A script has no network, so one that is missed here cannot be copied,
/// and one whose effect is mentioned in the answer will not agree.
static REACHES_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let programs = r"(?:^|[\s;&|(])(?:git\s[^;&|]*\bpush|ssh|scp|sftp|rsync\s[^;&|]*:|sendmail|mail\s+-|msmtp|kubectl|docker|systemctl|psql|mysql|(?:npm|cargo)\s+publish|gh\s+\w+\s+(?:create|comment|close|merge|edit))(?:[\s;&|)]|$)";
    let posts = r"\b(?:curl|wget)\b[^;&|\n]*\s(?:-X\s*(?:POST|PUT|PATCH|DELETE)|-[a-zA-Z]*[dFT]\b|--(?:data|form|json|upload-file|post-))";
    let in_code =
        r#"\.(?:post|put|patch|delete)\(\s*f?["']?(?:http|url)|method\s*=\s*["'](?:POST|PUT|PATCH|DELETE)|\bsmtplib\b"#;
    Regex::new(&format!("{programs}|{posts}|{in_code}")).unwrap()
});

const PROGRAM_EXTENSIONS: [&str; 9] = ["py", "sh", "js", "rb", "pl", "r", "R", "awk", "gp"];

#[derive(Default)]
pub struct Effects {
    /// As `host:port`.
    pub hosts: BTreeSet<String>,
    /// What it downloaded, where that was recorded whole.
    pub downloads: Downloads,
    /// The messages that it sent besides its answer.
    pub sends: Vec<(Target, String)>,
    /// The first thing that it did which cannot be rehearsed.
    pub unrehearsable: Option<String>,
    /// The text of each step that worked.
    step_texts: Vec<String>,
}

impl Effects {
    /// `other_folders` are those beyond the working one that the session may write in.
    pub fn of(config: &Config, session: &Session, other_folders: &[PathBuf], steps: &[Step]) -> Self {
        let mut effects = Self::default();
        for step in steps.iter().filter(|step| step.is_action() && !step.failed) {
            // A link in a message is not a place where it has been.
            if step.kind() == CallKind::Send {
                effects.sends.extend(send::message_in(&step.arguments));
                continue;
            }
            let text = text_of(step);
            // A report that only quotes a link has not been there; a program that it wrote and then ran may have.
            let is_prose = step.kind() == CallKind::FileEdit && !is_program(Path::new(step.subject()));
            let code = if is_prose { "" } else { &text };
            for url in links_in(code).filter_map(|link| Url::parse(link).ok()) {
                effects.hosts.extend(host_of(&url));
                if let Some(body) = web::kept_download(config, session, &url).or_else(|| printed_by_curl(step)) {
                    effects.downloads.insert(url.into(), body);
                }
            }
            if effects.unrehearsable.is_none() {
                effects.unrehearsable = why_unrehearsable(config, session, other_folders, step, code);
            }
            effects.step_texts.push(text);
        }
        effects
    }

    pub fn recipients(&self) -> Vec<Target> {
        self.sends.iter().map(|(target, _)| target.clone()).collect()
    }

    /// How often its steps named this file.
    pub fn mentions(&self, file: &Path) -> usize {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.step_texts.iter().map(|text| text.matches(&*name).count()).sum()
    }

    /// Whether a file that it wrote was only a means: a program, a download, or something that it read again.
    pub fn is_scratch(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let mut commands = self.step_texts.iter().flat_map(|text| text.split(['\n', ';', '&']));
        let is_download = commands.any(|command| command.contains(&*name) && links_in(command).next().is_some());
        is_program(file) || is_download || self.mentions(file) > 1
    }
}

/// Its arguments that are text, and any URLs that it lists.
fn text_of(step: &Step) -> String {
    let urls = step.arguments["urls"].as_array().into_iter().flatten().filter_map(|url| url.as_str());
    step.texts().chain(urls).collect::<Vec<_>>().join("\n")
}

fn is_program(file: &Path) -> bool {
    file.extension().is_some_and(|extension| PROGRAM_EXTENSIONS.iter().any(|known| extension == *known))
}

/// The result of a plain `curl -s URL` is the download, unless it was shortened.
fn printed_by_curl(step: &Step) -> Option<Vec<u8>> {
    let words = shlex::split(step.command()?)?;
    let [program, flags, _url] = &words[..] else { return None };
    let flags = flags.strip_prefix('-')?;
    let prints_only_the_body =
        program == "curl" && flags.contains('s') && flags.chars().all(|flag| "sSfL".contains(flag));
    (prints_only_the_body && !step.shortened).then(|| step.result.clone().into())
}

/// `code` is the step's text, unless that is only prose.
fn why_unrehearsable(
    config: &Config,
    session: &Session,
    other_folders: &[PathBuf],
    step: &Step,
    code: &str,
) -> Option<String> {
    let subject = clip::line(step.subject(), 80);
    let names_other_folder = other_folders.iter().any(|folder| code.contains(&*folder.to_string_lossy()));
    match step.kind() {
        CallKind::Browser => Some("the agent used the browser".to_owned()),
        CallKind::McpCall => Some("the agent called an MCP server".to_owned()),
        CallKind::FileEdit => {
            if is_outside(config, &session.workdir, Path::new(step.arguments["path"].as_str()?)) {
                Some(format!("the agent wrote {subject} outside the folder"))
            } else if REACHES_OUT.is_match(code) {
                Some(format!("the agent's {subject} changes something elsewhere"))
            } else {
                None
            }
        }
        CallKind::Command if REACHES_OUT.is_match(code) => {
            Some(format!("the agent changed something elsewhere (`{subject}`)"))
        }
        CallKind::Command if names_other_folder => Some(format!("the agent worked in another folder (`{subject}`)")),
        _ => None,
    }
}

/// Whether a path is neither in the working folder nor temporary.
fn is_outside(config: &Config, workdir: &Path, path: &Path) -> bool {
    let path = workdir.join(habitus_config::expand_tilde(path));
    let is_inside = path.starts_with(workdir) && !path.components().any(|part| part == Component::ParentDir);
    let is_temporary = path.starts_with(config.paths.root().join("tmp"));
    !is_inside && !is_temporary
}
