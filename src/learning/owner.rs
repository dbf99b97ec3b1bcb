//! What the owner does to a skill, by whichever front end.

use anyhow::{Result, ensure};
use habitus_skills::{Author, Change, Library, Skill, Source, State};
use habitus_store::Db;

pub fn pin(library: &Library, skill: &Skill, pinned: bool) -> Result<()> {
    library.set_pinned(skill, pinned)?;
    if pinned && matches!(skill.state, State::Stale | State::Archived) {
        library.revive(skill, "pinned by the owner")?;
    }
    Ok(())
}

pub fn archive(library: &Library, skill: &Skill) -> Result<()> {
    // An archived skill is suggested when its task returns, which would end the quarantine.
    ensure!(skill.state != State::Quarantined, "{} is quarantined, so it is already not offered", skill.name);
    library.set_pinned(skill, false)?;
    library.set_state(skill, State::Archived, "archived by the owner")
}

/// Brings back an archived, quarantined or removed skill, and gives its state.
pub fn restore(library: &Library, skill: &Skill) -> Result<State> {
    const REASON: &str = "restored by the owner";
    let last = library.history(skill)?.into_iter().rfind(|revision| !revision.removal);
    Ok(match (last, skill.state) {
        (Some(last), _) if skill.removed => library.revert(skill, last.id, Author::Owner, REASON)?.state,
        (_, State::Trial | State::Active) => library.require(&skill.name)?.state,
        _ => library.revive(skill, REASON)?,
    })
}

/// Ends a trial without waiting for its outcomes. A revision that is turned down gives way to the last good one.
pub fn end_trial(library: &Library, skill: &Skill, approved: bool) -> Result<()> {
    ensure!(skill.state == State::Trial, "{} is {}, and not on trial", skill.name, skill.state);
    if approved {
        return library.set_state(skill, State::Active, "approved by the owner");
    }
    library.set_state(skill, State::Quarantined, "rejected by the owner")?;
    library.last_good(skill)?.map_or(Ok(()), |good| {
        library.revert(skill, good.id, Author::Owner, &format!("went back to revision {}", good.number)).map(drop)
    })
}

/// Changes one file as a hand edit would, unless the skill has changed since it was read.
pub fn edit(db: &Db, library: &Library, skill: &Skill, path: &str, text: &str) -> Result<()> {
    let mut files = library.files_at(skill.revision)?;
    files.set(path, text)?;
    let author = Author::Owner;
    let state = State::Active;
    let source = Source::default();
    let change = Change { files, author, reason: format!("edited {path}"), source, state };
    if library.commit(skill, skill.revision, &change)?.revision != skill.revision {
        let sql = "UPDATE skills SET edited = 1 WHERE id = ?";
        db.write(|transaction| Ok(transaction.execute(sql, [skill.id])?))?;
    }
    Ok(())
}
