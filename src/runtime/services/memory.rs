//! What the owner does to memory, with the outside memory service kept in step.

use anyhow::{Context, Result, bail, ensure};
use habitus_memory::Scope;
use habitus_memory::erase::{self, Forgotten, Mode};
use habitus_memory::facts::{
    self, ChangeId, Edit, Fact, FactId, Facts, Outcome, Revision, Source, Target, Trust, Written,
};
use habitus_store::blocking;
use schemars::JsonSchema;
use serde::Serialize;

use super::Refusal;
use crate::home::OpenHome;
use crate::tools::memory::{self, Provider};

#[derive(Serialize, JsonSchema)]
pub struct MemoryContents {
    pub memory: MemoryFile,
    pub user: MemoryFile,
    /// How many facts the archive holds.
    pub archived: usize,
    /// Null unless it was asked for.
    pub archive: Option<Vec<Fact>>,
}

#[derive(Serialize, JsonSchema)]
pub struct MemoryFile {
    pub chars: usize,
    pub limit: usize,
    pub entries: Vec<Fact>,
}

#[derive(Serialize, JsonSchema)]
pub struct FactWritten {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What moved to the archive to make room.
    pub archived: Vec<Fact>,
}

/// One person's memory, for a front end in the daemon.
pub struct PersonMemory<'a> {
    home: &'a OpenHome,
    facts: Facts,
    scope: Scope,
    source: Source,
}

impl<'a> PersonMemory<'a> {
    /// Changes are recorded as coming from `source`.
    pub fn new(home: &'a OpenHome, scope: Scope, source: Source) -> Self {
        Self { home, facts: memory::facts(home), scope, source }
    }

    pub fn contents(&self) -> Result<MemoryContents> {
        // Taking in a hand edit may move facts to the archive, so the files come first.
        let memory = self.file(Target::Memory)?;
        let user = self.file(Target::User)?;
        let archive = self.facts.archived(&self.scope)?;
        Ok(MemoryContents { memory, user, archived: archive.len(), archive: Some(archive) })
    }

    fn file(&self, target: Target) -> Result<MemoryFile> {
        let entries = self.facts.live_without_waiting(&self.scope, target)?;
        Ok(MemoryFile { chars: facts::size(&entries), limit: self.facts.limit(target), entries })
    }

    /// Newest first.
    pub fn history(&self, limit: u32) -> Result<Vec<Revision>> {
        self.facts.history(&self.scope, None, limit)
    }

    /// A live or archived fact.
    pub fn find(&self, id: FactId) -> Result<Fact> {
        let mut all = self.facts.live(&self.scope, Target::Memory)?;
        all.extend(self.facts.live(&self.scope, Target::User)?);
        all.extend(self.facts.archived(&self.scope)?);
        match all.into_iter().find(|fact| fact.id == id) {
            Some(fact) => Ok(fact),
            None => bail!(Refusal::NotFound(format!("this person's memory has no fact {id}"))),
        }
    }

    pub fn add(&self, target: Target, text: &str) -> Result<FactWritten> {
        self.write(Edit::Add { target, text: self.masked(text) })
    }

    pub fn add_pinned(&self, target: Target, text: &str) -> Result<FactWritten> {
        let edit = Edit::Add { target, text: self.masked(text) };
        self.report(self.facts.write_pinned(&self.scope, &edit, &self.source)?)
    }

    pub fn replace(&self, fact: &Fact, text: &str) -> Result<FactWritten> {
        self.write(Edit::Replace { name: name_of(fact), text: self.masked(text) })
    }

    pub fn set_pinned(&self, fact: &Fact, pinned: bool) -> Result<FactWritten> {
        self.write(Edit::Pin { name: name_of(fact), pinned })
    }

    pub fn remove(&self, fact: &Fact) -> Result<FactWritten> {
        self.write(Edit::Remove { name: name_of(fact) })
    }

    /// Takes back a change, by default the latest.
    pub fn undo(&self, change: Option<ChangeId>) -> Result<Vec<Revision>> {
        let revisions = self.facts.undo(&self.scope, change).map_err(Refusal::conflict_from)?;
        tell_provider_in_background(self.home);
        Ok(revisions)
    }

    fn masked(&self, text: &str) -> String {
        self.home.config.secrets.mask(text).into_owned()
    }

    fn write(&self, edit: Edit) -> Result<FactWritten> {
        self.report(self.facts.write(&self.scope, &[edit], &self.source, &Trust::default())?)
    }

    fn report(&self, written: Written) -> Result<FactWritten> {
        tell_provider_in_background(self.home);
        let outcome = written.outcomes.into_iter().next().context("an edit has an outcome")?;
        Ok(FactWritten { outcome, archived: written.archived })
    }
}

/// What an edit finds this very fact by.
fn name_of(fact: &Fact) -> String {
    format!("#{}", fact.id)
}

/// What an outside memory service misses now, it is sent with the next change.
pub fn tell_provider_in_background(home: &OpenHome) {
    let Some(provider) = Provider::configured(home) else { return };
    tokio::spawn(async move {
        if let Err(error) = provider.send_changes().await {
            tracing::warn!("{error:#}");
        }
    });
}

#[derive(Serialize, JsonSchema)]
pub struct ForgetReport {
    #[serde(flatten)]
    pub forgotten: Forgotten,
    /// Why the outside memory service may still have it.
    pub warning: Option<String>,
}

/// Removes a text from everyone's facts, from history, and from the outside memory service.
pub async fn forget(home: &OpenHome, text: &str, mode: Mode) -> Result<ForgetReport> {
    let text = text.trim();
    ensure!(
        erase::is_specific(text),
        Refusal::Invalid("that would match far too much; give the fact itself, or a telling part of it".into())
    );
    let eraser = memory::eraser(home);
    let mut warning = None;
    if mode == Mode::Erase
        && let Some(provider) = Provider::configured(home)
        && let Err(error) = provider.withdraw(&eraser.facts_holding(text)?).await
    {
        warning = Some(home.config.secrets.mask(&format!("{error:#}")).into_owned());
    }
    let forgotten = blocking(|| eraser.forget(text, mode))?;
    Ok(ForgetReport { forgotten, warning })
}
