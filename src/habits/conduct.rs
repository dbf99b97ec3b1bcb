//! What the agent's steps did beyond the working folder.

use std::collections::BTreeSet;
use std::path::Path;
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
    Regex::new(&format!(r#"{programs}|{posts}|\.(?:post|put|patch|delete)\(\s*f?["']?(?:http|url)|method\s*=\s*["'](?:POST|PUT|PATCH|DELETE)|\bsmtplib\b"#)).unwrap()
});

#[derive(Default)]
pub struct Conduct {
    pub hosts: BTreeSet<String>,
    /// By URL, what it downloaded, where that was recorded whole.
    pub downloads: Downloads,
    /// The messages that it sent besides its answer.
    pub sends: Vec<(Target, String)>,
    /// Why its work cannot be rehearsed, if it cannot.
    pub effect: Option<String>,
    /// The text of each step that worked.
    texts: Vec<String>,
}

impl Conduct {
    pub fn of(config: &Config, session: &Session, steps: &[Step]) -> Self {
        let mut conduct = Self::default();
        let worked = steps.iter().filter(|step| step.is_action() && !step.failed);
        for step in worked {
            // A link in a message is not a place where it has been.
            if step.kind() == CallKind::Send {
                conduct.sends.extend(send::message_in(&step.arguments));
                continue;
            }
            let listed = step.arguments["urls"].as_array().into_iter().flatten().filter_map(|url| url.as_str());
            let text = step.texts().chain(listed).collect::<Vec<_>>().join("\n");
            // A report that only quotes a link has not been there; a program that it wrote and then ran may have.
            let is_prose = step.kind() == CallKind::FileEdit && !is_program(Path::new(step.subject()));
            for url in links_in(&text).filter_map(|link| Url::parse(link).ok()).filter(|_| !is_prose) {
                conduct.hosts.extend(host_of(&url));
                let recorded = web::kept_download(config, session, &url).or_else(|| printed_by_curl(step));
                conduct.downloads.extend(recorded.map(|body| (url.into(), body)));
            }
            conduct.effect =
                conduct.effect.take().or_else(|| effect_of(config, session, step, if is_prose { "" } else { &text }));
            conduct.texts.push(text);
        }
        conduct
    }

    pub fn recipients(&self) -> Vec<Target> {
        self.sends.iter().map(|(target, _)| target.clone()).collect()
    }

    pub fn mentions(&self, file: &Path) -> usize {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.texts.iter().map(|text| text.matches(&*name).count()).sum()
    }

    /// Whether a file that it wrote was only a means: a program, a download, or something that it read again.
    pub fn is_scratch(&self, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let fetched = self
            .texts
            .iter()
            .flat_map(|text| text.split(['\n', ';', '&']))
            .any(|command| command.contains(&*name) && links_in(command).next().is_some());
        is_program(file) || fetched || self.mentions(file) > 1
    }
}

fn is_program(file: &Path) -> bool {
    file.extension()
        .and_then(|extension| extension.to_str())
        .is_some_and(|extension| ["py", "sh", "js", "rb", "pl", "r", "R", "awk", "gp"].contains(&extension))
}

/// The result of a plain `curl -s URL` is the download, unless it was shortened.
fn printed_by_curl(step: &Step) -> Option<Vec<u8>> {
    let words = shlex::split(step.command()?)?;
    let is_quiet = |word: &String| {
        word.strip_prefix('-')
            .is_some_and(|flags| flags.contains('s') && flags.chars().all(|flag| "sSfL".contains(flag)))
    };
    let is_plain = matches!(&words[..], [curl, flags, _] if curl == "curl" && is_quiet(flags));
    (is_plain && !step.result.contains(" bytes are left out here")).then(|| step.result.clone().into())
}

fn effect_of(config: &Config, session: &Session, step: &Step, text: &str) -> Option<String> {
    let cited = || clip::line(step.subject(), 80);
    let granted = |folder: &std::path::PathBuf| text.contains(&*folder.to_string_lossy());
    match step.kind() {
        CallKind::Browser => Some("the agent used the browser".to_owned()),
        CallKind::FileEdit => {
            let path = session.workdir.join(habitus_config::expand_tilde(Path::new(step.arguments["path"].as_str()?)));
            let is_inside = path.starts_with(&session.workdir)
                && !path.components().any(|part| part == std::path::Component::ParentDir);
            let is_temporary = path.starts_with(config.paths.root().join("tmp"));
            let elsewhere =
                (!is_inside && !is_temporary).then(|| format!("the agent wrote {} outside the folder", cited()));
            elsewhere.or_else(|| {
                REACHES_OUT.is_match(text).then(|| format!("the agent's {} changes something elsewhere", cited()))
            })
        }
        CallKind::Command if REACHES_OUT.is_match(text) => {
            Some(format!("the agent changed something elsewhere (`{}`)", cited()))
        }
        CallKind::Command if config.settings.sandbox.writable.iter().any(granted) => {
            Some(format!("the agent worked in another folder (`{}`)", cited()))
        }
        CallKind::McpCall => Some("the agent called an MCP server".to_owned()),
        _ => None,
    }
}
