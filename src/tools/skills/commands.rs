//! The slash commands: `/skills`, `/routes`, and one for each skill.

use anyhow::{Result, ensure};
use habitus_config::clip;
use habitus_memory::journal::Session;
use habitus_skills::{Skill, State};

use super::{SessionSkills, tools};
use crate::agent::SlashOutcome;
use crate::protocol::{Input, SlashCommand};

const LISTING_BYTES: usize = 3_000;
const DESCRIPTION_CHARACTERS: usize = 120;

impl SessionSkills {
    pub(super) fn commands(&self) -> Vec<SlashCommand> {
        let mut commands = vec![
            SlashCommand::new("skills", "[TEXT]", "List skills, or find them for a task; /NAME uses one"),
            SlashCommand::new("routes", "[TEXT|off]", "Show, try or end the routing rules of skills in use"),
        ];
        match self.skill_commands() {
            Ok(of_skills) => commands.extend(of_skills),
            Err(error) => tracing::warn!("{error:#}"),
        }
        commands
    }

    fn skill_commands(&self) -> Result<Vec<SlashCommand>> {
        self.library.unpack_bundled();
        self.library.refresh_quickly()?;
        let mut skills = self.library.list()?;
        skills.retain(|skill| self.shows(skill) && !matches!(skill.state, State::Archived | State::Quarantined));
        let command = |skill: &Skill| SlashCommand {
            is_skill: true,
            ..SlashCommand::new(&skill.name, "", &clip::line(&skill.description, DESCRIPTION_CHARACTERS))
        };
        Ok(skills.iter().map(command).collect())
    }

    /// `None` if the command is none of these.
    pub(super) fn run_command(&self, session: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        match name {
            "routes" => Ok(Some(SlashOutcome::Show(self.routes_command(session, arguments)?))),
            "skills" => Ok(Some(SlashOutcome::Show(tools::list(self, arguments, "", LISTING_BYTES)?))),
            _ => self.skill_command(name, arguments),
        }
    }

    /// The command goes on as a message, to which the router appends the skill.
    fn skill_command(&self, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        self.library.refresh()?;
        if name.contains('/') || self.library.get_exact(name)?.is_none_or(|skill| !self.shows(&skill)) {
            return Ok(None);
        }
        let skill = self.library.require(name)?;
        refuse_quarantined(&skill)?;
        let message = format!("/{} {arguments}", skill.name);
        Ok(Some(SlashOutcome::Send(Input::text(message.trim_end()))))
    }
}

pub fn refuse_quarantined(Skill { name, state, state_reason, .. }: &Skill) -> Result<()> {
    ensure!(
        *state != State::Quarantined,
        "{name} is quarantined ({state_reason}); `habitus skill restore {name}` gives it another trial"
    );
    Ok(())
}

/// The name and the arguments of a message such as `/tutor explain limits`. A path such as `/etc/hosts` is no command.
pub fn parse(message: &str) -> Option<(&str, &str)> {
    let line = message.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.contains('/')).then_some((name, arguments.trim()))
}
