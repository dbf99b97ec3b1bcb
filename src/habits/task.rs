//! The work that a habit is for, as a job or a request in chat describes it.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use habitus_config::Config;
use habitus_memory::Journal;
use habitus_memory::journal::Session;
use habitus_sandbox::Permissions;
use habitus_skills::Skill;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Subject, digest};
use crate::outbox::Target;
use crate::protocol::Grant;
use crate::scripts::Inputs;

/// The name under which a session keeps its task.
const STATE_NAME: &str = "commission";

/// Ways in which a prompt asks to hear only sometimes.
static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(tell|notify|alert|warn|ping|message|e?mail|let) (me|us)( know)?,? (if|when|once|as soon as)\b",
        r"\bonly\b[^.]{0,40}\b(if|when)\b|\bunless\b|\bsilent\b|say nothing",
        r"\b(if|when)\b[^.]*\b(tell|notify|alert|warn|ping) (me|us)\b",
        r"只有|仅当|只在|除非|如果|才(通知|告诉|提醒)",
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).unwrap()
});

/// It is stored as JSON, with its habit and with each session in which the agent does it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Task {
    pub subject: Subject,
    pub name: String,
    pub prompt: String,
    /// Whatever else shapes the work, such as a role or a script that runs first. It is only ever compared.
    pub terms: String,
    pub workdir: PathBuf,
    pub recipients: Vec<Target>,
    pub grants: Vec<Grant>,
    /// Skills that the owner attached.
    pub skills: Vec<String>,
    /// `None` if that cannot be told, as for a run by hand.
    pub runs_a_year: Option<u32>,
    pub inputs: Inputs,
}

/// What a script is told of a run that is no job's.
pub(super) fn inputs_now(config: &Config) -> Inputs {
    Inputs { time: config.now().strftime("%FT%T%:z").to_string(), ..Inputs::default() }
}

impl Task {
    pub(super) fn of_skill(skill: &Skill, workdir: PathBuf) -> Self {
        Self { subject: Subject::Skill(skill.id), name: skill.name.clone(), workdir, ..Self::default() }
    }

    pub(super) fn for_chat(skill: &Skill, session: &Session, request: &str, config: &Config) -> Self {
        let task = Self::of_skill(skill, session.workdir.clone());
        Self { prompt: request.to_owned(), inputs: inputs_now(config), ..task }
    }

    pub(super) fn is_job(&self) -> bool {
        matches!(self.subject, Subject::Job(_))
    }

    /// A digest of what a proof is bound to: if it changes, the proof is void. In chat the request and the folder vary
    /// by nature, so there it is bound to nothing.
    pub(super) fn binding(&self) -> String {
        let mut parts = Vec::new();
        if self.is_job() {
            parts.push(json!([self.prompt, self.terms, self.workdir, self.recipients, self.skills]).to_string());
        }
        digest(parts)
    }

    /// Whether it sometimes asks for nothing to be sent.
    pub(super) fn has_condition(&self) -> bool {
        self.is_job() && CONDITION.is_match(&self.prompt)
    }

    pub(super) fn permissions(&self) -> Permissions {
        Permissions::granting(&self.grants)
    }

    /// Marks a session as the agent doing this task, so that a habit is drawn from it.
    pub fn attach(&self, journal: &Journal, session: &Session) -> Result<()> {
        journal.set_state(session, STATE_NAME, self)
    }

    pub(super) fn attached_to(journal: &Journal, session: &Session) -> Result<Option<Self>> {
        journal.state(session, STATE_NAME)
    }
}
