//! Changes to skills that wait for the owner.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use habitus_config::{clip, clock};
use habitus_memory::journal::TurnId;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Author, Files, Skill, SkillId, Source, State};
use jiff::Timestamp;
use rusqlite::{Params, Row, params};
use serde::Serialize;

use super::Curator;
use super::draft::{Credit, Draft, Withdrawal};
use super::gate::Verdict;
use super::gate::text::Edit;
use super::work::Work;

const MOST_WAITING: usize = 200;
/// Two changes that share this much of their gist are one change in other words.
const SAME_CHANGE: f32 = 0.7;

struct Stored {
    id: i64,
    at: Timestamp,
    draft: Draft,
    gist: String,
    credit: Credit,
    why: String,
    checked: bool,
}

/// A waiting change, as the owner is shown it.
#[derive(Serialize)]
pub struct Proposal {
    /// Text, like the ids of waiting memories.
    pub id: String,
    pub at: Timestamp,
    pub skill: String,
    /// `create`, `edit`, `merge`, `remove` or `quarantine`.
    pub action: &'static str,
    pub absorbs: Vec<String>,
    /// Why it waits.
    pub why: String,
    pub author: Author,
    /// What its author said of it.
    pub reason: String,
    /// Whether a check passed on the work, and failed without it.
    pub checked: bool,
    pub person: Option<String>,
    pub session: Option<String>,
    pub request: Option<String>,
    pub steps: Vec<String>,
    pub diff: String,
}

fn is_same_change(gist: &str, other: &str) -> bool {
    let [gist, other] = [gist, other].map(|gist| gist.split(' ').collect::<BTreeSet<_>>());
    gist.intersection(&other).count() as f32 >= SAME_CHANGE * gist.union(&other).count() as f32
}

impl Curator {
    fn stored(&self, condition: &str, values: impl Params) -> Result<Vec<Stored>> {
        let read = |row: &Row| {
            let source = Source { session: row.get("session")?, turn: row.get("turn")?, steps: Vec::new() };
            anyhow::Ok(Stored {
                id: row.get("id")?,
                at: clock::from_ms(row.get("at")?),
                draft: serde_json::from_value(row.get("draft")?)?,
                gist: row.get("gist")?,
                credit: Credit { author: row.get("author")?, reason: row.get("reason")?, source },
                why: row.get("why")?,
                checked: row.get("checked")?,
            })
        };
        let sql = format!("SELECT * FROM skill_proposals WHERE {condition} ORDER BY id");
        self.home.db.read(|connection| connection.prepare_cached(&sql)?.query_and_then(values, read)?.collect())
    }

    fn waiting(&self, id: i64) -> Result<Stored> {
        let found = self.stored("id = ? AND NOT rejected", [id])?.pop();
        found.with_context(|| format!("no proposal {id} is waiting; `habitus review` lists them"))
    }

    /// The words that a draft adds and drops.
    fn gist(&self, draft: &Draft) -> Result<String> {
        let words = |text: &str| -> BTreeSet<String> {
            let lines = text.lines().filter(|line| !line.contains("source-session:"));
            lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric())).map(str::to_lowercase).collect()
        };
        let mut gist = BTreeSet::new();
        if let Some(withdrawal) = draft.withdrawal {
            gist.insert(format!("{withdrawal:?}@{}", draft.base.unwrap_or_default().1));
        } else if !draft.absorbs.is_empty() {
            gist.extend(draft.absorbs.iter().map(|(skill, _)| format!("absorb@{skill}")));
        } else {
            for edit in Edit::between(&draft.old_files(&self.library)?, &draft.files(&self.library)?) {
                let old = words(&edit.old);
                let new = words(&edit.new);
                gist.extend(new.difference(&old).cloned().chain(old.difference(&new).map(|word| format!("-{word}"))));
            }
        }
        Ok(gist.into_iter().collect::<Vec<_>>().join(" "))
    }

    /// The same change among these. A new skill is the same under any name.
    fn find_same(&self, draft: &Draft, among: Vec<Stored>) -> Result<Option<Stored>> {
        if among.is_empty() {
            return Ok(None);
        }
        let gist = self.gist(draft)?;
        let skill = |draft: &Draft| draft.base.map(|(skill, _)| skill);
        Ok(among.into_iter().find(|other| skill(&other.draft) == skill(draft) && is_same_change(&gist, &other.gist)))
    }

    pub fn was_rejected(&self, draft: &Draft) -> Result<bool> {
        Ok(self.find_same(draft, self.stored("rejected", [])?)?.is_some())
    }

    /// A line for each of the latest rejected changes to these skills, and for the latest rejected new skills.
    pub fn rejections_for(&self, skills: &HashSet<SkillId>) -> Result<Vec<String>> {
        let rejected = self.stored("rejected", [])?.into_iter().rev();
        let relevant = rejected.filter(|it| it.draft.base.is_none_or(|(skill, _)| skills.contains(&skill)));
        let line = |it: Stored| match it.draft.base {
            Some(_) => format!("- {}: {}", it.draft.name, clip::line(&it.credit.reason, 120)),
            None => format!("- a new skill {}", it.draft.name),
        };
        Ok(relevant.take(5).map(line).collect())
    }

    pub fn propose(&self, draft: &Draft, credit: &Credit, why: &str, checked: bool) -> Result<Verdict> {
        let name = draft.name.clone();
        let waiting = self.stored("NOT rejected", [])?;
        if waiting.len() >= MOST_WAITING {
            let fault = format!("{MOST_WAITING} proposals already wait in `habitus review`");
            return Ok(Verdict::Refused { name, faults: vec![fault] });
        }
        if self.was_rejected(draft)? || self.find_same(draft, waiting)?.is_some() {
            return Ok(Verdict::Unchanged);
        }
        let Credit { author, reason, source } = credit;
        let gist = self.gist(draft)?;
        let at = clock::now_ms();
        let stored = serde_json::to_value(draft)?;
        let values = params![at, name, stored, gist, author, reason, why, checked, source.session, source.turn];
        let sql = "INSERT INTO skill_proposals VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)";
        let id = self.home.db.write_synced(|transaction| Ok(transaction.prepare(sql)?.insert(values)?))?;
        Ok(Verdict::Proposed { name, id, why: why.to_owned() })
    }

    pub fn drop_proposals_from(&self, turn: TurnId) -> Result<()> {
        let sql = "DELETE FROM skill_proposals WHERE turn = ? AND NOT rejected";
        self.home.db.write(|transaction| Ok(transaction.execute(sql, [turn]).map(drop)?))
    }

    /// Oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        self.stored("NOT rejected", [])?.iter().map(|stored| self.present(stored)).collect()
    }

    /// The same, without their evidence and diffs, which take far longer to make.
    pub fn outlines(&self) -> Result<Vec<Proposal>> {
        self.stored("NOT rejected", [])?.iter().map(|stored| self.outline(stored)).collect()
    }

    pub fn proposal(&self, id: i64) -> Result<Proposal> {
        self.present(&self.waiting(id)?)
    }

    /// The evidence is read from the journal each time, so what was deleted there is gone here too.
    fn present(&self, stored @ Stored { draft, credit, .. }: &Stored) -> Result<Proposal> {
        let Source { session, turn, .. } = &credit.source;
        let recalled =
            session.as_ref().zip(*turn).map(|(session, turn)| Work::recall(&self.home.journal, session, turn));
        let (session, work) = recalled.transpose()?.flatten().unzip();
        Ok(Proposal {
            person: session.as_ref().map(|session| session.person.clone()),
            session: session.map(|session| session.id),
            request: work.as_ref().map(|work| clip::line(work.request(), 200)),
            steps: work.as_ref().map(Work::citations).unwrap_or_default(),
            diff: draft.old_files(&self.library)?.diff(&draft.files(&self.library)?),
            ..self.outline(stored)?
        })
    }

    fn outline(&self, Stored { id, at, draft, credit, why, checked, .. }: &Stored) -> Result<Proposal> {
        let (person, session, request, steps, diff) = Default::default();
        let action = match (draft.withdrawal, draft.base) {
            (Some(Withdrawal::Remove), _) => "remove",
            (Some(Withdrawal::Quarantine), _) => "quarantine",
            _ if !draft.absorbs.is_empty() => "merge",
            (_, Some(_)) => "edit",
            (_, None) => "create",
        };
        Ok(Proposal {
            id: id.to_string(),
            at: *at,
            skill: draft.name.clone(),
            action,
            absorbs: draft.absorbs.iter().map(|(id, _)| Ok(self.library.by_id(*id)?.name)).collect::<Result<_>>()?,
            why: why.clone(),
            author: credit.author,
            reason: credit.reason.clone(),
            checked: *checked,
            person,
            session,
            request,
            steps,
            diff,
        })
    }

    /// The SKILL.md that a proposal would leave, for the owner to edit.
    pub fn proposed_text(&self, id: i64) -> Result<String> {
        let draft = self.waiting(id)?.draft;
        ensure!(draft.withdrawal.is_none(), "proposal {id} withdraws a skill, so approve it or reject it");
        draft.files(&self.library)?.text(MAIN_FILE)
    }

    /// Carries a proposal out, with `edited` as its SKILL.md if that is given.
    pub fn approve(&self, id: i64, edited: Option<&str>) -> Result<Skill> {
        let stored = self.waiting(id)?;
        let steps = self.present(&stored)?.steps;
        let Stored { mut draft, mut credit, .. } = stored;
        credit.source.steps = steps;
        credit.reason = format!("approved: {}", credit.reason);
        let mut state = State::Trial;
        if let Some(skill) = draft.skill(&self.library)? {
            let (skill, current) = self.library.load(&skill)?;
            // Text that the owner has just edited is what they want, whatever else has happened.
            if edited.is_some() {
                draft.writes.remove(MAIN_FILE);
            }
            self.rebase(&mut draft, &skill, &current).with_context(|| {
                format!("{} has changed since; use `habitus review edit {id}`, or reject it", skill.name)
            })?;
            if skill.is_owners() || self.library.revision(skill.revision)?.good {
                state = State::Active;
            }
        }
        if let Some(text) = edited {
            draft.write(MAIN_FILE, text);
            draft.tidy(&self.library, credit.source.session.as_deref())?;
            credit.author = Author::Owner;
        }
        let skill = draft.apply(&self.library, &credit, state)?;
        self.home.db.write(|transaction| Ok(transaction.execute("DELETE FROM skill_proposals WHERE id = ?", [id])?))?;
        Ok(skill)
    }

    /// Moves a draft on to the skill's present revision, unless a file that it writes has changed meanwhile.
    fn rebase(&self, draft: &mut Draft, skill: &Skill, current: &Files) -> Result<()> {
        let old = draft.old_files(&self.library)?;
        for path in draft.writes.keys() {
            ensure!(old.get(path) == current.get(path), "both changed {path}");
        }
        draft.base = Some((skill.id, skill.revision));
        Ok(())
    }

    /// Turns a proposal down. The same change will not be proposed again.
    pub fn reject(&self, id: i64) -> Result<()> {
        self.waiting(id)?;
        let sql = "UPDATE skill_proposals SET rejected = 1, draft = json_remove(draft, '$.writes') WHERE id = ?";
        self.home.db.write_synced(|transaction| Ok(transaction.execute(sql, [id]).map(drop)?))
    }
}
