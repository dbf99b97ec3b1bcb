//! Routing rules: while a skill is in use, its rules append an instruction to each message that matches one.
//!
//! Which skills are in use is kept in the session's state. The rules are matched with no model.

mod rules;

use anyhow::{Context, Result};
use habitus_config::{clip, text};
use habitus_memory::Role;
use habitus_memory::journal::{Session, TurnId};
use habitus_skills::{Files, Skill, SkillId, State};
use rules::{FILE, LARGEST_FILE, Rules};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{SessionSkills, wording};
use crate::agent::TurnContext;

/// In a session's state: the skills in use after each turn that changed them, so that undoing a turn restores them.
const STATE_KEY: &str = "routes";
const CHANGES_KEPT: usize = 50;
const MOST_IN_USE: usize = 4;
const TOPIC_CHARACTERS: usize = 80;
const CARRIED_BYTES: usize = 1_000;

#[derive(Clone, Deserialize, Serialize)]
pub struct InUse {
    pub skill: SkillId,
    topic: Option<Topic>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Topic {
    turn: TurnId,
    at: String,
    words: String,
}

type Changes = Vec<(TurnId, Vec<InUse>)>;

/// Why a skill's rules do not load, if it has any.
pub fn problem(skill: &Skill) -> Option<String> {
    let source = text::read_optional(&skill.path.join(FILE), 2 * LARGEST_FILE as u64).transpose()?;
    let error = source.and_then(|source| Rules::parse(&source)).err()?;
    Some(format!("{:#}", error.context(not_used(skill))))
}

fn not_used(skill: &Skill) -> String {
    format!("{} is not used", skill.path.join(FILE).display())
}

fn has_rules(skill: &Skill) -> bool {
    skill.path.join(FILE).is_file()
}

fn rules_in(skill: &Skill, files: &Files) -> Result<Option<Rules>> {
    if files.get(FILE).is_none() {
        return Ok(None);
    }
    let rules = Rules::parse(&files.text(FILE)?).with_context(|| not_used(skill))?;
    Ok(Some(rules))
}

impl SessionSkills {
    fn changes(&self, session: &Session) -> Result<Changes> {
        Ok(self.journal.state(session, STATE_KEY)?.unwrap_or_default())
    }

    pub(super) fn in_use(&self, session: &Session) -> Result<Vec<InUse>> {
        Ok(self.changes(session)?.pop().unwrap_or_default().1)
    }

    fn change_in_use(&self, session: &Session, turn: TurnId, change: impl FnOnce(&mut Vec<InUse>)) -> Result<()> {
        let mut changes = self.changes(session)?;
        let mut in_use = changes.last().map(|(_, in_use)| in_use.clone()).unwrap_or_default();
        change(&mut in_use);
        changes.retain(|(other, _)| *other != turn);
        changes.push((turn, in_use));
        changes.drain(..changes.len().saturating_sub(CHANGES_KEPT));
        self.journal.set_state(session, STATE_KEY, &changes)
    }

    pub(super) fn undo_routes(&self, session: &Session, turn: TurnId) -> Result<()> {
        let mut changes = self.changes(session)?;
        if changes.last().is_none_or(|(last, _)| *last != turn) {
            return Ok(());
        }
        changes.pop();
        self.journal.set_state(session, STATE_KEY, &changes)
    }

    /// Puts a skill's rules in force, if it has any. Gives whether that is new.
    pub(super) fn start_routes(&self, skill: &Skill, turn: &TurnContext) -> Result<bool> {
        let is_usable = has_rules(skill) && skill.state != State::Quarantined;
        if !is_usable || self.in_use(&turn.session)?.iter().any(|used| used.skill == skill.id) {
            return Ok(false);
        }
        self.change_in_use(&turn.session, turn.turn, |in_use| {
            in_use.push(InUse { skill: skill.id, topic: None });
            in_use.drain(..in_use.len().saturating_sub(MOST_IN_USE));
        })?;
        Ok(true)
    }

    /// The skill as it is now, unless it has since been removed or quarantined, or has lost its rules.
    fn rules_of(&self, id: SkillId) -> Result<Option<(Skill, Rules)>> {
        let skill = self.library.by_id(id)?;
        if !has_rules(&skill) || skill.state == State::Quarantined {
            return Ok(None);
        }
        let (skill, files) = self.library.load(&skill)?;
        Ok(rules_in(&skill, &files)?.map(|rules| (skill, rules)))
    }

    /// What one skill's rules append to the turn's message, whose own words are `words`.
    pub(super) fn follow_routes(&self, used: &InUse, words: &str, turn: &TurnContext) -> Result<Option<String>> {
        let Some((skill, rules)) = self.rules_of(used.skill)? else { return Ok(None) };
        let opening = self.journal.turn_messages(&turn.session, turn.turn)?.into_iter().next();
        let has_image = opening.is_some_and(|entry| !entry.message.images.is_empty());
        if words.is_empty() && !has_image {
            return Ok(None);
        }
        let choice = rules.choose(words, has_image);
        if choice.ends {
            self.change_in_use(&turn.session, turn.turn, |in_use| in_use.retain(|other| other.skill != skill.id))?;
            turn.trace("skill_routes_ended", json!({"skill": skill.name}));
            return Ok(Some(wording("routes ended", &[("name", &skill.name)])));
        }
        let mut lines = Vec::new();
        let mut topic = used.topic.clone();
        if let Some(rule) = choice.topic {
            let at = self.config.now().strftime("%a %F %H:%M").to_string();
            topic = Some(Topic { turn: turn.turn, at, words: clip::line(words, TOPIC_CHARACTERS) });
            self.change_in_use(&turn.session, turn.turn, |in_use| {
                if let Some(own) = in_use.iter_mut().find(|other| other.skill == skill.id) {
                    own.topic = topic.clone();
                }
            })?;
            lines.push(wording("new topic", &[("say", &rule.say)]));
        } else if let Some(Topic { at, words, .. }) = &topic {
            lines.push(wording("same topic", &[("at", at), ("words", words)]));
        }
        if let Some(rule) = choice.rule {
            let topic = topic.map(|topic| topic.turn);
            turn.trace(super::routing::ROUTE_NOTE, json!({"skill": skill.name, "route": rule.name, "topic": topic}));
            lines.push(wording("route", &[("name", &skill.name), ("route", &rule.name), ("say", &rule.say)]));
        }
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }

    /// A summary holds no image, so a topic is carried over as its message and the start of the answer to it.
    pub(super) fn carry_routes(&self, session: &Session) -> Result<Option<String>> {
        let mut lines = Vec::new();
        for InUse { skill, topic } in self.in_use(session)? {
            lines.push(wording("still in use", &[("name", &self.library.by_id(skill)?.name)]));
            let Some(Topic { turn, at, words }) = topic else { continue };
            let messages = self.journal.turn_messages(session, turn)?.into_iter().map(|entry| entry.message);
            let said = messages.filter(|message| message.role == Role::Assistant).map(|message| message.text);
            let answer = said.collect::<Vec<_>>().join("\n");
            let answer = clip::head(answer.trim(), CARRIED_BYTES);
            lines.push(wording("carried topic", &[("at", &at), ("words", &words), ("answer", answer)]));
        }
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }

    /// `/routes`: which skills route this session, where a message would go, or an end to it.
    pub(super) fn routes_command(&self, session: &Session, arguments: &str) -> Result<String> {
        let mut lines = Vec::new();
        let ending = arguments.eq_ignore_ascii_case("off");
        for used in self.in_use(session)? {
            if ending {
                lines.push(format!("{} no longer routes your messages.", self.library.by_id(used.skill)?.name));
            } else if let Some((skill, rules)) = self.rules_of(used.skill)? {
                lines.push(match rules.choose(arguments, false).rule {
                    _ if arguments.is_empty() => format!("{} routes your messages; /routes off ends it.", skill.name),
                    Some(rule) => format!("{}/{}: {}", skill.name, rule.name, rule.say),
                    None => format!("No rule of {} matches.", skill.name),
                });
            }
        }
        if lines.is_empty() {
            return Ok("No skill with routing rules is in use.".to_owned());
        }
        if ending {
            let turn = self.journal.last_turn(session)?.map(|turn| turn.id).unwrap_or_default();
            self.change_in_use(session, turn, Vec::clear)?;
        }
        Ok(lines.join("\n"))
    }
}
