//! What an import brought over, what it left, and what the owner must know.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use habitus_config::clip;
use serde::{Serialize, Serializer};

use super::Outcome;

const NAMES_SHOWN: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Settings,
    Variables,
    Platforms,
    Files,
    Memories,
    Skills,
    Jobs,
    Sessions,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "settings",
            Self::Variables => "variables",
            Self::Platforms => "platforms",
            Self::Files => "files",
            Self::Memories => "memories",
            Self::Skills => "skills",
            Self::Jobs => "jobs",
            Self::Sessions => "sessions",
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[derive(Default, Serialize)]
pub struct Report {
    pub(super) source: String,
    dry_run: bool,
    imported: BTreeMap<Kind, Vec<String>>,
    already_here: BTreeMap<Kind, Vec<String>>,
    pub(super) messages: usize,
    left_behind: Vec<LeftBehind>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct LeftBehind {
    kind: Kind,
    name: String,
    reason: String,
}

impl Report {
    pub(super) fn new(source: &Path, dry_run: bool) -> Self {
        Self { source: source.display().to_string(), dry_run, ..Self::default() }
    }

    pub(super) fn add(&mut self, kind: Kind, name: &str, outcome: Outcome) {
        let lists = match outcome {
            Outcome::Brought => &mut self.imported,
            Outcome::AlreadyHere => &mut self.already_here,
        };
        lists.entry(kind).or_default().push(name.to_owned());
    }

    pub(super) fn has_brought(&self, kind: Kind) -> bool {
        self.imported.contains_key(&kind)
    }

    pub(super) fn leave_behind(&mut self, kind: Kind, name: &str, reason: impl Into<String>) {
        self.left_behind.push(LeftBehind { kind, name: name.to_owned(), reason: reason.into() });
    }

    /// One entry for several things with one reason, or none if there are none.
    pub(super) fn leave_all_behind(&mut self, kind: Kind, names: &[String], reason: &str) {
        if !names.is_empty() {
            self.leave_behind(kind, &names.join(", "), reason);
        }
    }

    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// Errors can quote a value from the settings.
    pub(super) fn mask(&mut self, mask: impl Fn(&str) -> String) {
        let reasons = self.left_behind.iter_mut().map(|left| &mut left.reason);
        for text in reasons.chain(&mut self.warnings) {
            *text = mask(text);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let source = &self.source;
        if self.imported.is_empty() {
            writeln!(out, "Nothing new in {source}.")?;
        } else if self.dry_run {
            writeln!(out, "A dry run, which changed nothing. This would come from {source}:")?;
        } else {
            writeln!(out, "Imported from {source}:")?;
        }
        for (kind, names) in &self.imported {
            let shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(|name| clip::line(name, 40)).collect();
            let detail = match kind {
                Kind::Sessions => format!("with {} messages", self.messages),
                Kind::Memories => String::new(),
                _ => shown.join(", ") + if names.len() > NAMES_SHOWN { ", …" } else { "" },
            };
            writeln!(out, "{}", format!("  {:<10}{:>5}  {detail}", kind.name(), names.len()).trim_end())?;
        }
        let here: Vec<_> =
            self.already_here.iter().map(|(kind, all)| format!("{} {}", kind.name(), all.len())).collect();
        if !here.is_empty() {
            writeln!(out, "Here already, or imported before: {}.", here.join(", "))?;
        }
        if !self.left_behind.is_empty() {
            writeln!(out, "\nLeft behind:")?;
        }
        for LeftBehind { kind, name, reason } in &self.left_behind {
            writeln!(out, "  {:<10} {name}: {reason}", kind.name())?;
        }
        self.warnings.iter().try_for_each(|warning| write!(out, "\n- {warning}"))
    }
}
