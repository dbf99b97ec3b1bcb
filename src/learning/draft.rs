//! A change to one skill that is not yet a revision.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use habitus_memory::Journal;
use habitus_memory::journal::{Session, TurnId};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Author, Change, Document, Files, Library, Origin, RevisionId, Skill, SkillId, Source, State};
use serde::{Deserialize, Serialize};

use super::check::CHECK;

const STAGE: &str = "staged_skills";
const SOURCE_KEY: &str = "source-session";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Draft {
    pub name: String,
    pub category: String,
    /// `None` for a new skill.
    pub base: Option<(SkillId, RevisionId)>,
    /// `None` removes a file.
    pub writes: BTreeMap<String, Option<String>>,
    /// Skills to be merged into this one, which takes over their files.
    pub absorbs: Vec<(SkillId, RevisionId)>,
    pub withdrawal: Option<Withdrawal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    Remove,
    Quarantine,
}

/// Who makes a change, why, and from what work.
#[derive(Clone, Debug)]
pub struct Credit {
    pub author: Author,
    pub reason: String,
    pub source: Source,
}

impl Credit {
    pub fn curator(reason: String) -> Self {
        Self { author: Author::Curator, reason, source: Source::default() }
    }
}

impl Draft {
    pub fn of(skill: &Skill) -> Self {
        Self { name: skill.name.clone(), base: Some((skill.id, skill.revision)), ..Self::default() }
    }

    pub fn write(&mut self, path: &str, text: impl Into<String>) {
        self.writes.insert(path.to_owned(), Some(text.into()));
    }

    /// The skill that it changes, as that stands now.
    pub fn skill(&self, library: &Library) -> Result<Option<Skill>> {
        self.base.map(|(skill, _)| library.by_id(skill)).transpose()
    }

    pub fn old_files(&self, library: &Library) -> Result<Files> {
        self.base.map_or(Ok(Files::default()), |(_, revision)| library.files_at(revision))
    }

    /// The files just as they were written.
    pub fn files(&self, library: &Library) -> Result<Files> {
        if self.withdrawal == Some(Withdrawal::Remove) {
            return Ok(Files::default());
        }
        let mut files = self.old_files(library)?;
        for (_, revision) in &self.absorbs {
            for (path, file) in library.files_at(*revision)?.iter() {
                let Some(own) = files.get(path) else {
                    files.set(path, file.bytes.clone())?;
                    continue;
                };
                let is_settled =
                    path.eq_ignore_ascii_case(MAIN_FILE) || path == CHECK || self.writes.contains_key(path);
                ensure!(is_settled || own.bytes == file.bytes, "the two skills each have a different {path}");
            }
        }
        for (path, text) in &self.writes {
            match text {
                Some(text) => files.set(path, text.as_str())?,
                None => drop(files.remove(path)),
            }
        }
        Ok(files)
    }

    /// Makes a SKILL.md that it writes valid, and has a learned one name the session that it came from.
    /// The owner's own header is left as they wrote it.
    pub fn tidy(&mut self, library: &Library, session: Option<&str>) -> Result<()> {
        if self.withdrawal.is_some() || (self.base.is_some() && !self.writes.contains_key(MAIN_FILE)) {
            return Ok(());
        }
        let written = self.files(library)?.document().context("SKILL.md is not valid")?;
        let skill = self.skill(library)?;
        if skill.is_some_and(|skill| skill.is_owners()) {
            ensure!(written.name == self.old_files(library)?.document()?.name, "a skill's `name` cannot be changed");
            return Ok(());
        }
        let mut document = Document { name: self.name.clone(), ..written };
        document.validate().context("SKILL.md is not valid")?;
        let old = self.old_files(library)?.document().unwrap_or_default();
        if let Some(session) = old.field(SOURCE_KEY).and_then(|value| value.as_str()).or(session) {
            document.set_metadata(SOURCE_KEY, session);
        }
        self.write(MAIN_FILE, document.render());
        Ok(())
    }

    /// Carries it out. Nothing here asks whether that is wise: the gate or the owner has.
    pub fn apply(&self, library: &Library, credit: &Credit, state: State) -> Result<Skill> {
        let Credit { author, reason, source } = credit.clone();
        let change = Change { files: self.files(library)?, author, reason, source, state };
        let mut absorbed = Vec::new();
        for (skill, revision) in &self.absorbs {
            let (skill, _) = library.load(&library.by_id(*skill)?)?;
            ensure!(skill.revision == *revision, "{} has changed since this merge was drawn up", skill.name);
            absorbed.push(skill);
        }
        let skill = match (self.skill(library)?.zip(self.base), self.withdrawal) {
            (None, _) => library.create(&self.name, &self.category, Origin::Learned, &change)?,
            (Some((skill, (_, revision))), None) => library.commit(&skill, revision, &change)?,
            (Some((skill, _)), Some(Withdrawal::Remove)) => library.remove(&skill, author, &change.reason)?,
            (Some((skill, _)), Some(Withdrawal::Quarantine)) => {
                library.set_state(&skill, State::Quarantined, &change.reason)?;
                library.by_id(skill.id)?
            }
        };
        absorbed.iter().try_for_each(|absorbed| library.merge_into(absorbed, &skill))?;
        Ok(skill)
    }
}

/// A turn's drafts. They are kept in the journal, so a turn that is resumed still has them.
#[derive(Default, Deserialize, Serialize)]
pub struct Stage {
    turn: TurnId,
    pub drafts: Vec<Draft>,
}

impl Stage {
    /// A review's stage lasts through its second try. In any other session, each turn starts with an empty one.
    pub fn load(journal: &Journal, session: &Session, turn: Option<TurnId>) -> Result<Self> {
        let turn = turn.unwrap_or_default();
        let stage = journal.state::<Self>(session, STAGE)?.filter(|stage| stage.turn == turn);
        Ok(stage.unwrap_or(Self { turn, drafts: Vec::new() }))
    }

    pub fn save(&self, journal: &Journal, session: &Session) -> Result<()> {
        journal.set_state(session, STAGE, self)
    }

    pub fn take(&mut self, name: &str) -> Option<Draft> {
        self.drafts.iter().position(|draft| draft.name == name).map(|at| self.drafts.remove(at))
    }
}
