//! Installing skills from a folder, an archive or a git repository, and updating them.

mod archive;
mod git;
mod merge;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use habitus_config::{clip, expand_tilde};
pub use merge::Side;
use tempfile::TempDir;

use crate::files::is_within;
use crate::format::{MAIN_FILE, slug};
use crate::library::{MOST_ENTRIES, Walk, bundled, stamp};
use crate::{Author, Change, Files, Library, Origin, Skill, Source, State};

/// The skills at one source, where they can be read.
pub struct Package {
    /// A URL or an absolute path, from which it can be fetched again.
    pub source: String,
    /// What was not taken, and why.
    pub skipped: Vec<String>,
    pub offers: Vec<Offer>,
    _unpacked: TempDir,
}

pub struct Offer {
    pub name: String,
    pub description: String,
    folder: PathBuf,
    /// The source named a SKILL.md under another file name, so the files beside it are not its own.
    lone_file: Option<PathBuf>,
}

pub enum Update {
    Current,
    /// `kept_changes` says that local changes were merged in.
    Updated {
        diff: String,
        kept_changes: bool,
    },
    /// Nothing was changed. Both diffs start from the files as they were installed.
    Conflict {
        paths: Vec<String>,
        local: String,
        upstream: String,
    },
}

impl Package {
    pub fn fetch(source: &str) -> Result<Self> {
        let unpacked = tempfile::Builder::new().prefix("habitus-skill-").tempdir()?;
        let path = expand_tilde(Path::new(source));
        let mut skipped = Vec::new();
        let mut lone_file = None;
        let (source, top) = if source == bundled::SOURCE {
            for shipped in bundled::SHIPPED {
                shipped.files()?.write_to(&unpacked.path().join(shipped.name))?;
            }
            (source.to_owned(), unpacked.path().to_owned())
        } else if !path.exists() && git::is_url(source) {
            (source.to_owned(), git::clone(source, unpacked.path())?)
        } else {
            let path = path.canonicalize().with_context(|| {
                format!("cannot find {}: give a folder, an archive or a git URL", clip::line(source, 200))
            })?;
            let named = |name: &str| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
            let top = if path.is_dir() {
                path.clone()
            } else if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")) {
                lone_file = Some(path.clone()).filter(|_| !named(MAIN_FILE));
                path.parent().unwrap_or(&path).to_owned()
            } else {
                let top = unpacked.path().join(path.file_prefix().unwrap_or_default());
                skipped = archive::unpack(&path, &top).with_context(|| format!("cannot unpack {}", path.display()))?;
                top
            };
            (path.to_string_lossy().into_owned(), top)
        };
        let folders = match lone_file.is_some() || stamp(&top).is_some() {
            true => vec![top.clone()],
            false => Walk::new(&top, MOST_ENTRIES, true).found.iter().map(|(path, _)| top.join(path)).collect(),
        };
        let mut offers = Vec::new();
        for folder in folders {
            match Offer::at(&folder, &top, lone_file.clone()) {
                Ok(offer) => offers.push(offer),
                Err(error) => skipped.push(format!("{}: {error:#}", label(&folder, &top))),
            }
        }
        offers.sort_by(|a, b| a.name.cmp(&b.name));
        offers.dedup_by(|later, first| {
            let is_repeat = later.name == first.name;
            skipped.extend(is_repeat.then(|| format!("{}: another skill has its name", label(&later.folder, &top))));
            is_repeat
        });
        match (offers.is_empty(), skipped.first()) {
            (true, Some(cause)) => bail!("{source} holds no skill that loads: {cause}"),
            (true, None) => bail!("{source} holds no skill: no folder in it has a {MAIN_FILE}"),
            _ => Ok(Self { source, skipped, offers, _unpacked: unpacked }),
        }
    }

    pub fn offer(&self, name: &str) -> Result<&Offer> {
        let wanted = slug(name);
        let offer = self.offers.iter().find(|offer| offer.name == wanted);
        offer.with_context(|| format!("{} holds no skill named {}", self.source, clip::line(name, 80)))
    }
}

fn label(folder: &Path, top: &Path) -> String {
    folder.strip_prefix(top.parent().unwrap_or(top)).unwrap_or(folder).display().to_string()
}

impl Offer {
    fn at(folder: &Path, top: &Path, lone_file: Option<PathBuf>) -> Result<Self> {
        ensure!(is_within(folder, top), "it is a link that leads out of the source");
        let mut offer = Self { name: String::new(), description: String::new(), folder: folder.into(), lone_file };
        let document = offer.files()?.document().context(MAIN_FILE)?;
        let own = offer.lone_file.as_ref().map_or(folder.file_name(), |file| file.file_stem());
        let names = [slug(&document.name), slug(&own.unwrap_or_default().to_string_lossy())];
        offer.name = names.into_iter().find(|name| !name.is_empty()).context("it has no name")?;
        offer.description = document.description;
        Ok(offer)
    }

    pub fn files(&self) -> Result<Files> {
        let Some(file) = &self.lone_file else { return Files::read(&self.folder) };
        let mut files = Files::default();
        files.set(MAIN_FILE, habitus_config::text::read(file, crate::format::LARGEST_MAIN_FILE as u64)?)?;
        Ok(files)
    }
}

impl Library {
    /// Copies a skill into the home, file for file. The caller has refreshed the library.
    pub fn install(&self, package: &Package, offer: &Offer, category: &str) -> Result<Skill> {
        let files = offer.files()?;
        let change = from_upstream(files.clone(), format!("installed from {}", package.source), State::Active);
        let skill = self.create_unrefreshed(&offer.name, category, Origin::Installed, &change)?;
        self.set_upstream(&skill, &package.source, &files)?;
        self.by_id(skill.id)
    }

    /// Merges what changed at the source with what changed here. `prefer` settles the lines that both changed.
    pub fn update(&self, skill: &Skill, package: &Package, prefer: Option<Side>, dry_run: bool) -> Result<Update> {
        let folder = skill.path.file_name().unwrap_or_default().to_string_lossy();
        let theirs = package.offer(&skill.name).or_else(|error| package.offer(&folder).or(Err(error)))?.files()?;
        self.merge_update(skill, &theirs, &package.source, prefer, dry_run)
    }

    pub(crate) fn merge_update(
        &self,
        skill: &Skill,
        theirs: &Files,
        source: &str,
        prefer: Option<Side>,
        dry_run: bool,
    ) -> Result<Update> {
        let ((skill, ours), base) = (self.load(skill)?, self.upstream(skill)?);
        if *theirs == base {
            return Ok(Update::Current);
        }
        let merged = match merge::files(&base, &ours, theirs, prefer) {
            Ok(merged) => merged,
            Err(paths) => return Ok(Update::Conflict { paths, local: base.diff(&ours), upstream: base.diff(theirs) }),
        };
        let update = Update::Updated { diff: ours.diff(&merged), kept_changes: merged != *theirs };
        if !dry_run {
            let state = if skill.state == State::Quarantined { State::Trial } else { skill.state };
            self.commit(&skill, skill.revision, &from_upstream(merged, format!("updated from {source}"), state))?;
            self.set_upstream(&skill, source, theirs)?;
        }
        Ok(update)
    }
}

fn from_upstream(files: Files, reason: String, state: State) -> Change {
    Change { files, author: Author::Upstream, reason, source: Source::default(), state }
}
