//! Proposed skills, memories and habits, shown and decided in the owner's private chat.

use anyhow::{Context, Result};
use habitus_config::clip;
use habitus_memory::facts;
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use super::Switchboard;
use super::asking::button;
use super::chat::Chat;
use super::reply::fenced;
use crate::habits::Habit;
use crate::home::OpenHome;
use crate::learning::{Curator, SkillProposalId};
use crate::outbox::{Framing, Target};
use crate::tools::memory;

const MOST_AT_ONCE: usize = 5;
/// A longer change cannot be read in a chat, so it cannot be approved there either.
const LONGEST_CHANGE: usize = 12_000;

enum Subject {
    Skill(SkillProposalId),
    Memory(i64),
    Habit(Box<Habit>),
}

struct Waiting {
    subject: Subject,
    /// As in `habitus review`.
    id: String,
    headline: String,
    change: String,
}

impl Waiting {
    /// It depends on the change itself, so a button approves only what was shown above it.
    fn code(&self) -> String {
        let digest = Sha256::digest([&*self.id, &self.headline, &self.change].join("\0"));
        habitus_config::hex(&digest[..4]).to_uppercase()
    }

    fn show(&self, board: &Switchboard, target: &Target) -> Result<()> {
        let code = self.code();
        let headline = &self.headline;
        let mut buttons =
            vec![button("Approve", format!("/approve {code}")), button("Reject", format!("/deny {code}"))];
        let text = if self.change.len() > LONGEST_CHANGE {
            buttons.remove(0);
            format!("Proposal: {headline}\n\nIt is too long to show here. See {} in `habitus review`.", self.id)
        } else {
            let change = if self.change.is_empty() { String::new() } else { fenced(&self.change) + "\n\n" };
            format!("Proposal: {headline}\n\n{change}Answer `/approve {code}` or `/deny {code}`.")
        };
        board.post(target, &text, &Framing { buttons, ..Framing::default() })
    }
}

fn waiting(home: &OpenHome) -> Result<Vec<Waiting>> {
    let mut all = Vec::new();
    for proposal in Curator::new(home, None).proposals()? {
        let reason = clip::line(&proposal.reason, 300);
        let headline = format!("{} skill {} ({reason}). It waits: {}.", proposal.action, proposal.skill, proposal.why);
        let subject = Subject::Skill(proposal.id);
        all.push(Waiting { subject, id: proposal.id.to_string(), headline, change: proposal.diff });
    }
    for facts::Proposal { id, person, target, old_text, text, why, .. } in memory::facts(home).proposals()? {
        let headline = format!("change {} of {}. It waits: {why}.", target.file_name(), person.name());
        let sides = [old_text.map(|old| format!("- {old}")), text.map(|new| format!("+ {new}"))];
        let change = sides.into_iter().flatten().collect::<Vec<_>>().join("\n");
        all.push(Waiting { subject: Subject::Memory(id), id: format!("m{id}"), headline, change });
    }
    for habit in Habit::proposed(&home.db)? {
        let summary = habit.summary(home)?;
        let change = habit.script(home)?;
        let headline = format!("run a script for {}. It waits: {}.", summary.name, summary.reason);
        all.push(Waiting { id: habit.id(), subject: Subject::Habit(Box::new(habit)), headline, change });
    }
    Ok(all)
}

pub async fn show_new(board: &Switchboard) -> Result<()> {
    let home = board.home();
    let waiting = block_in_place(|| waiting(&home))?;
    let codes = serde_json::json!(waiting.iter().map(Waiting::code).collect::<Vec<_>>());
    let sql = "DELETE FROM shown_proposals WHERE code NOT IN (SELECT value FROM json_each(?))";
    home.db.write(|transaction| Ok(transaction.execute(sql, [codes])?))?;
    if waiting.is_empty() {
        return Ok(());
    }
    let Some((gateway, at)) = board.owners_chat().await? else { return Ok(()) };
    let mut new = Vec::new();
    for proposal in &waiting {
        let sql = "INSERT OR IGNORE INTO shown_proposals VALUES (?)";
        if home.db.write(|transaction| Ok(transaction.execute(sql, [proposal.code()])?))? > 0 {
            new.push(proposal);
        }
    }
    show(board, &Target::chat(&gateway, &at), &new)
}

/// `/review`.
pub fn show_all(board: &Switchboard, chat: &Chat) -> Result<()> {
    match waiting(&board.home())? {
        none if none.is_empty() => board.tell(&chat.gateway, &chat.at, None, "Nothing waits for you."),
        all => show(board, &chat.target(), &all.iter().collect::<Vec<_>>()),
    }
}

fn show(board: &Switchboard, target: &Target, proposals: &[&Waiting]) -> Result<()> {
    proposals.iter().take(MOST_AT_ONCE).try_for_each(|proposal| proposal.show(board, target))?;
    match proposals.len().saturating_sub(MOST_AT_ONCE) {
        0 => Ok(()),
        more => board.post(target, &format!("{more} more wait. Decide these, then send /review."), &Framing::default()),
    }
}

/// The owner's `/approve CODE` or `/deny CODE`. Gives what to say.
pub fn decide(home: &OpenHome, chat: &Chat, approves: bool, code: &str) -> Result<String> {
    let all = if chat.is_owners() { waiting(home)? } else { Vec::new() };
    let found = all.into_iter().find(|proposal| proposal.code().eq_ignore_ascii_case(code.trim()));
    let subject = found.context("nothing like that waits for you now; /review lists the proposals")?.subject;
    let curator = Curator::new(home, None);
    let facts = memory::facts(home);
    if !approves {
        match subject {
            Subject::Skill(id) => curator.reject(id)?,
            Subject::Memory(id) => drop(facts.reject(id)?),
            Subject::Habit(habit) => habit.reject(home)?,
        }
        return Ok("Rejected. It will not be proposed again.".to_owned());
    }
    Ok(match subject {
        Subject::Skill(id) => match curator.approve(id, None)? {
            skill if skill.removed => format!("Removed skill {}.", skill.name),
            skill => format!("Approved. Skill {} is in the state `{}`.", skill.name, skill.state),
        },
        Subject::Memory(id) => facts.approve(id, None).map(|_| "Approved. Memory is changed.".to_owned())?,
        Subject::Habit(habit) => format!("Approved. {} now runs as a habit.", habit.approve(home)?.name),
    })
}
