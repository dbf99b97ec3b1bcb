//! What one run of the work produced, whoever did it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use habitus_config::Config;

use super::{digest, figures, images};
use crate::learning::snapshot;
use crate::outbox::{self, Attachment, Target};

pub struct Product {
    /// The answer, without its `MEDIA:` lines.
    pub text: String,
    pub silent: bool,
    /// Those of the answer, then those of each message.
    pub attachments: Vec<Attachment>,
    /// In order for each recipient.
    pub messages: Vec<Message>,
    /// `None` where it cannot be known.
    pub state: Option<String>,
    pub folder: PathBuf,
    pub written: BTreeSet<PathBuf>,
    pub removed: BTreeSet<PathBuf>,
}

/// Something sent besides the answer.
pub struct Message {
    pub to: Target,
    pub text: String,
    pub files: usize,
}

impl Product {
    /// `folder` is `before` as the work left it. `real` is the job's own folder, which an answer may name.
    pub fn read(
        config: &Config,
        answer: &str,
        before: &Path,
        folder: &Path,
        real: &Path,
        skip: &dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        let [own, real] = [folder, real].map(|path| format!("{}/", path.display()));
        let (answer, silent) = (answer.replace(&own, "").replace(&real, ""), outbox::is_silent(answer));
        let (text, attachments) = if silent {
            Default::default()
        } else {
            outbox::split_media(&answer, folder, |path| path.starts_with(folder))?
        };
        let snapshot::Changes { written, removed } = snapshot::changes(config, before, folder, skip)?;
        Ok(Self {
            text,
            silent,
            attachments,
            messages: Vec::new(),
            state: None,
            folder: folder.to_owned(),
            written,
            removed,
        })
    }

    /// Adds the messages that the work sent. `real` is as in [`read`](Self::read).
    pub fn with_sends(mut self, sends: &[(Target, String)], real: &Path) -> Result<Self> {
        let mut sends = sends.to_vec();
        sends.sort_by_key(|(to, _)| String::from(to.clone()));
        let [own, real] = [&self.folder, real].map(|path| format!("{}/", path.display()));
        for (to, text) in sends {
            let text = text.replace(&own, "").replace(&real, "");
            let (text, files) = outbox::split_media(&text, &self.folder, |path| path.starts_with(&self.folder))?;
            self.messages.push(Message { to, text, files: files.len() });
            self.attachments.extend(files);
        }
        Ok(self)
    }

    /// Whether nobody hears of this run.
    pub fn is_quiet(&self) -> bool {
        self.silent && self.messages.is_empty()
    }

    /// The answer and the messages.
    pub fn all_text(&self) -> String {
        self.messages.iter().fold(self.text.clone(), |text, message| text + "\n" + &message.text)
    }

    pub fn file(&self, path: &Path) -> Result<Vec<u8>> {
        let real = self.folder.join(path).canonicalize().ok().filter(|real| real.starts_with(&self.folder));
        Ok(std::fs::read(real.with_context(|| format!("there is no {}", path.display()))?)?)
    }

    /// A digest of each part, without dates and without prose that the model wrote.
    pub fn digests(&self, outputs: &BTreeSet<PathBuf>, asks: &[(String, String)]) -> BTreeMap<String, String> {
        let of_text = |text: &str| {
            let used: Vec<_> = asks.iter().filter(|ask| text.contains(&ask.1)).collect();
            let computed = asks.iter().fold(text.to_owned(), |text, ask| text.replace(&ask.1, ""));
            digest(used.iter().map(|ask| figures::undated(&ask.0)).chain([figures::undated(&computed)]))
        };
        let of_file = |bytes: &[u8]| match str::from_utf8(bytes) {
            _ if images::is_image(bytes) => digest([images::content(bytes)]),
            Ok(text) => of_text(text),
            Err(_) => digest([bytes]),
        };
        let attached = self
            .attachments
            .iter()
            .enumerate()
            .map(|(at, file)| (format!("attachment {}", at + 1), of_file(&file.data)));
        let files = outputs
            .iter()
            .filter_map(|path| Some((figures::undated(&path.to_string_lossy()), of_file(&self.file(path).ok()?))));
        let sent = (1..).zip(&self.messages).map(|(at, message)| (format!("message {at}"), of_text(&message.text)));
        attached.chain(files).chain(sent).chain([("answer".to_owned(), of_text(&self.text))]).collect()
    }
}
