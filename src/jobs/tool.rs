//! `cronjob` in a conversation; in a job, which may not create jobs, only `carry_over`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use habitus_config::{clip, clock};
use habitus_memory::journal::Kind;
use habitus_memory::{OWNER, ToolSpec};
use habitus_sandbox::{Action, Mode};
use serde::Deserialize;
use serde_json::Value;

use super::job::{CarryOver, Job, Spec};
use super::{JobView, brief, runs, store};
use crate::agent::{Effect, ForScripts, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::outbox::{self, Line, Target};
use crate::protocol::Activity;
use crate::tools::{Registry, ToolContext};

const JOBS_LISTED: u32 = 100;

pub fn register(context: &ToolContext, registry: &mut Registry) {
    if context.session.kind == Kind::Job {
        registry.tools.add(LeaveCarryOver);
        registry.hooks.push(Arc::new(brief::Briefing));
    } else if context.session.person == OWNER && !context.session.shared {
        registry.tools.add(Cronjob { context: context.clone() });
    }
}

struct Cronjob {
    context: ToolContext,
}

#[derive(Deserialize)]
struct Arguments {
    action: String,
    name: Option<String>,
    job_id: Option<String>,
    schedule: Option<String>,
    tz: Option<String>,
    prompt: Option<String>,
    no_agent: Option<bool>,
    deliver: Option<String>,
    skills: Option<Vec<String>>,
    workdir: Option<PathBuf>,
    script: Option<String>,
    context_from: Option<Vec<String>>,
}

impl Arguments {
    fn name(&self) -> Result<&str> {
        self.job_id.as_deref().or(self.name.as_deref()).context("give the job's `name`")
    }

    /// `origin` is the chat in which the job is being set.
    fn apply(&self, old: &Spec, workdir: &std::path::Path, origin: Target) -> Result<Spec> {
        let old = old.clone();
        let deliver = match self.deliver.as_deref().map(str::trim) {
            Some("origin" | "") => Some(origin),
            Some(target) => Some(target.parse()?),
            None => old.deliver.is_empty().then_some(origin),
        };
        Ok(Spec {
            scheduled: if self.schedule.is_some() { clock::now() } else { old.scheduled },
            schedule: self.schedule.clone().unwrap_or(old.schedule),
            tz: self.tz.clone().or(old.tz),
            prompt: self.prompt.clone().unwrap_or(old.prompt),
            no_agent: self.no_agent.unwrap_or(old.no_agent),
            deliver: deliver.map_or(old.deliver, |target| vec![target]),
            skills: self.skills.clone().unwrap_or(old.skills),
            workdir: self
                .workdir
                .as_ref()
                .map(|folder| workdir.join(habitus_config::expand_tilde(folder)))
                .or(old.workdir),
            script: self.script.clone().or(old.script),
            context_from: self.context_from.clone().unwrap_or(old.context_from),
            ..old
        })
    }
}

impl Cronjob {
    /// A job outlasts the session, so it must not become a way round the session's limits.
    async fn vet(&self, name: &str, old: &Spec, new: &Spec, turn: &TurnContext) -> Result<()> {
        let is_inside =
            |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| real.starts_with(&turn.session.workdir));
        let mut goes_elsewhere = false;
        for target in new.deliver.iter().filter(|target| !old.deliver.contains(target)) {
            goes_elsewhere |= !self.may_deliver_to(target, turn)?;
        }
        let does_more = (&new.prompt, &new.script, &new.skills) != (&old.prompt, &old.script, &old.skills);
        let is_reminder = new.no_agent && new.script.is_none();
        let rule = if new
            .workdir
            .as_ref()
            .is_some_and(|folder| (does_more || new.workdir != old.workdir) && !is_inside(folder))
        {
            "a job may write in its working folder, and this one is outside the session's"
        } else if goes_elsewhere {
            "a job may deliver only where the owner has said"
        } else if does_more && !old.grants.is_empty() {
            "this job has grants that the session does not"
        } else if does_more && !is_reminder && turn.saw_outside_text() {
            "outside text cannot set a standing instruction"
        } else {
            return Ok(());
        };
        let targets: Vec<String> = new.deliver.iter().cloned().map(String::from).collect();
        let folder = new.workdir.as_ref().map(|folder| format!(", in {}", folder.display())).unwrap_or_default();
        let script = new.script.as_ref().map(|script| format!("\nScript: {script}")).unwrap_or_default();
        let action =
            format!("set job {name} ({}{folder}, to {}): {}{script}", new.schedule, targets.join(" "), new.prompt);
        self.context
            .sandbox
            .permit(Action { needs: Mode::Full, key: action.clone(), what: action, rule: rule.to_owned() }, turn)
            .await
    }

    fn may_deliver_to(&self, target: &Target, turn: &TurnContext) -> Result<bool> {
        let home = &self.context.home;
        target.check(&home.config.settings)?;
        Ok(match target {
            Target::Local => true,
            Target::Webhook(url) => turn.request.contains(url.as_str()),
            Target::Chat { gateway, place } => {
                let holder = Line::for_sending(home, gateway)?.holder_of(home, place.as_deref())?;
                holder.is_some_and(|holder| holder == OWNER || !turn.saw_outside_text())
            }
        })
    }

    fn describe(&self, job: Job) -> String {
        let view = JobView::of(&self.context.home, job);
        let later = view.upcoming.iter().skip(1).map(|time| format!(", {time}")).collect::<String>();
        let warning = if self.context.home.daemon_is_up() {
            ""
        } else {
            "\nJobs run only while the daemon does: tell the user to run `habitus daemon start`."
        };
        format!("{view}{later}{warning}")
    }
}

#[async_trait]
impl Tool for Cronjob {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown("cronjob", include_str!("prompts/cronjob.md"))
    }

    fn traits(&self) -> Traits {
        Traits { for_subagents: false, for_scripts: ForScripts::No, for_batches: false, ..Traits::new(Activity::Other) }
    }

    fn effect(&self, arguments: &Value) -> Effect {
        if arguments["action"] == "list" { Effect::Read } else { Effect::Internal }
    }

    fn summary(&self, arguments: &Value) -> String {
        ["action", "name", "schedule"].iter().filter_map(|key| arguments[key].as_str()).collect::<Vec<_>>().join(" ")
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let given: Arguments = arguments(given)?;
        let home = &self.context.home;
        if given.action == "list" {
            let line =
                |job: Job| format!("{}\n  {}\n", JobView::of(home, job.clone()), clip::line(&job.spec.prompt, 200));
            let lines: String =
                store::list(&home.db, Some(&turn.session.person), JOBS_LISTED)?.into_iter().map(line).collect();
            return Ok(ToolOutput::text(if lines.is_empty() { "There are no jobs.".to_owned() } else { lines }));
        }
        let what = format!("{} job {}", given.action, given.name()?);
        self.context
            .sandbox
            .permit(Action { needs: Mode::Workspace, key: what.clone(), what, rule: String::new() }, turn)
            .await?;
        let origin = outbox::chat_of(&home.db, turn.session.lineage)?;
        let origin = origin.map_or(Target::Local, |chat| Target::chat(&chat.gateway, &chat.at));
        if given.action == "create" {
            ensure!(given.schedule.is_some(), "give a `schedule`");
            let spec = given.apply(&Spec::default(), &turn.session.workdir, origin)?;
            self.vet(given.name()?, &Spec::default(), &spec, turn).await?;
            return Ok(ToolOutput::text(self.describe(store::add(home, given.name()?, &turn.session.person, spec)?)));
        }
        let job = store::find(&home.db, given.name()?)?;
        Ok(ToolOutput::text(match given.action.as_str() {
            "update" => {
                let spec = given.apply(&job.spec, &turn.session.workdir, origin)?;
                self.vet(&job.name, &job.spec, &spec, turn).await?;
                self.describe(store::edit(home, &job, spec)?)
            }
            "pause" => self.describe(store::pause(home, &job)?),
            "resume" => self.describe(store::resume(home, &job)?),
            "remove" => store::remove(home, &job).map(|()| format!("Removed {}.", job.name))?,
            "run" => {
                runs::request(home, &job, runs::Request::Background)?;
                format!("A run is queued, and its result will be delivered. {}", self.describe(job))
            }
            other => bail!("`{other}` is not an action; use create, list, update, pause, resume, remove or run"),
        }))
    }
}

struct LeaveCarryOver;

#[async_trait]
impl Tool for LeaveCarryOver {
    fn spec(&self) -> ToolSpec {
        spec_from_markdown(crate::tools::call::CARRY_OVER, include_str!("prompts/carry_over.md"))
    }

    fn traits(&self) -> Traits {
        Traits {
            for_subagents: false,
            for_scripts: ForScripts::No,
            for_batches: false,
            always_offered: true,
            ..Traits::new(Activity::Other)
        }
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Internal
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let journal = &turn.agent.home.journal;
        let old: CarryOver = journal.state(&turn.session, brief::CARRY_OVER)?.unwrap_or_default();
        let text =
            |value: &Value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        let new = CarryOver {
            state: text(&given["state"]).unwrap_or(old.state),
            focus: text(&given["focus"]).unwrap_or(old.focus),
        };
        new.check()?;
        journal.set_state(&turn.session, brief::CARRY_OVER, &new)?;
        Ok(ToolOutput::text("The next run will get this, if this one succeeds."))
    }
}
