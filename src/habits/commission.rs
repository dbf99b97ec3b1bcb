//! The work that a habit is for, as its job describes it. Nothing here knows what a job is.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use habitus_config::Config;
use habitus_config::settings::HostRule;
use habitus_memory::Journal;
use habitus_memory::journal::Session;
use habitus_skills::Skill;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::digest;
use crate::home::OpenHome;
use crate::outbox::Target;
use crate::protocol::Grant;
use crate::scripts::Inputs;

const KEPT_AS: &str = "commission";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Commission {
    /// `job:<id>`, or `skill:<id>` for a skill used in chat.
    pub subject: String,
    pub name: String,
    pub prompt: String,
    /// Whatever else shapes the work, such as a role or a script that runs first.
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

impl Commission {
    pub(super) fn for_chat(skill: &Skill, session: &Session, request: &str, config: &Config) -> Self {
        let inputs = Inputs { time: config.now().strftime("%FT%T%:z").to_string(), ..Inputs::default() };
        let subject = format!("skill:{}", skill.id);
        let name = skill.name.clone();
        Self { subject, name, prompt: request.to_owned(), workdir: session.workdir.clone(), inputs, ..Self::default() }
    }

    pub(super) fn is_job(&self) -> bool {
        self.subject.starts_with("job:")
    }

    /// Changing any of this voids a proof. In chat the request and the folder vary by nature.
    pub(super) fn binding(&self) -> String {
        let bound = self
            .is_job()
            .then(|| serde_json::json!([self.prompt, self.terms, self.workdir, self.recipients, self.skills]));
        digest(bound.map(|bound| bound.to_string()))
    }

    /// Whether it sometimes asks for nothing to be sent.
    pub(super) fn has_condition(&self) -> bool {
        static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
            let told =
                r"(tell|notify|alert|warn|ping|message|e?mail|let) (me|us)( know)?,? (if|when|once|as soon as)\b";
            let silent = r"\bonly\b[^.]{0,40}\b(if|when)\b|\bunless\b|\bsilent\b|say nothing";
            Regex::new(&format!(r"(?i){told}|{silent}|\b(if|when)\b[^.]*\b(tell|notify|alert|warn|ping) (me|us)\b|只有|仅当|只在|除非|如果|才(通知|告诉|提醒)")).unwrap()
        });
        self.is_job() && CONDITION.is_match(&self.prompt)
    }

    /// The home with these grants in its settings.
    pub fn granted(home: &OpenHome, grants: &[Grant]) -> OpenHome {
        home.adjusted(|settings| {
            for grant in grants.iter().cloned() {
                match grant {
                    Grant::Folder(folder) => settings.sandbox.writable.push(folder),
                    Grant::Variable(name) => settings.sandbox.variables.push(name),
                    Grant::Host(host) => {
                        let rule = HostRule::try_from(host).ok();
                        // An empty `only` means every host.
                        settings.web.only.extend(rule.clone().filter(|_| !home.config.settings.web.only.is_empty()));
                        settings.web.allow_private.extend(rule);
                    }
                    Grant::Action(_) => {}
                }
            }
        })
    }

    /// Marks a session as the agent doing this work, so that a habit is drawn from it.
    pub fn attach(&self, journal: &Journal, session: &Session) -> Result<()> {
        journal.set_state(session, KEPT_AS, self)
    }

    pub(super) fn of(journal: &Journal, session: &Session) -> Result<Option<Self>> {
        journal.state(session, KEPT_AS)
    }
}
