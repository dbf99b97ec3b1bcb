//! When real runs are all alike: a model alters a copy of the inputs, and the agent does the work on that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use habitus_config::clip;
use habitus_memory::ToolSpec;
use habitus_memory::journal::{Exit, Kind, NewSession, Prompt};
use habitus_skills::Files;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio::task::block_in_place;

use super::product::Product;
use super::rehearsal::{Scene, Take};
use super::wording;
use crate::agent::{Agent, Budget, Conversation, Opening, Tool, ToolOutput, Traits, TurnContext, TurnOptions};
use crate::learning::snapshot;
use crate::link::Link;
use crate::outbox::Target;
use crate::protocol::Input;
use crate::scripts::{self, Downloads, json_in};
use crate::tools::{Registry, ToolContext, local, send};

const MOST_INPUTS: usize = 8;
const SHOWN_BYTES: usize = 3_000;
const SOURCES: &str = ".sources";

#[derive(Deserialize)]
struct Edit {
    input: String,
    old: String,
    new: String,
}

/// A take, and the folders that it needs for as long as it is used.
pub struct Doctored {
    pub take: Take,
    _folders: [TempDir; 2],
}

/// A `send_message` that sends nothing, and keeps what it was given.
struct Captured(Arc<Mutex<Vec<(Target, String)>>>);

#[async_trait::async_trait]
impl Tool for Captured {
    fn spec(&self) -> ToolSpec {
        send::spec()
    }

    fn traits(&self) -> Traits {
        send::TRAITS
    }

    async fn call(&self, arguments: serde_json::Value, _: &TurnContext) -> Result<ToolOutput> {
        let (target, message) =
            send::message_in(&arguments).context("give the `target` that the task names, and a `message`")?;
        let said = format!("Sent to {target}.");
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((target, message));
        Ok(ToolOutput::text(said))
    }
}

impl Scene<'_> {
    /// `None` if there is nothing to alter, or the agent could not do the work on it.
    pub async fn doctor(
        &self,
        files: &Files,
        real: &Take,
        mut downloads: Downloads,
        wanted: &str,
    ) -> Result<Option<Doctored>> {
        downloads.extend(real.downloads.clone());
        let before = block_in_place(|| snapshot::duplicate(&self.home.config, &real.before))?;
        let is_input = |path: &PathBuf| self.conduct.mentions(path) > 0 && !real.agent.written.contains(path);
        let local = snapshot::files(&self.home.config, before.path())?.into_iter().filter(is_input);
        let local =
            local.filter_map(|path| Some((path.to_str()?.to_owned(), std::fs::read(before.path().join(&path)).ok()?)));
        let texts = downloads
            .clone()
            .into_iter()
            .chain(local)
            .filter_map(|(name, bytes)| Some((name, String::from_utf8(bytes).ok()?)));
        let mut inputs: BTreeMap<_, _> = texts.take(MOST_INPUTS).collect();
        if inputs.is_empty() || !self.alter(&mut inputs, real, wanted).await? {
            return Ok(None);
        }
        for (name, text) in inputs {
            match downloads.get_mut(&name) {
                Some(body) => *body = text.into(),
                None => std::fs::write(before.path().join(name), text)?,
            }
        }
        let after = block_in_place(|| snapshot::duplicate(&self.home.config, before.path()))?;
        let [before_path, folder] = [before.path().canonicalize()?, after.path().canonicalize()?];
        let sends = Arc::new(Mutex::new(Vec::new()));
        let Some(answer) = self.have_agent_work(files, &folder, &downloads, Captured(sends.clone())).await? else {
            return Ok(None);
        };
        let agent = Product::read(&self.home.config, &answer, &before_path, &folder, &self.session.workdir, &|path| {
            path.ends_with(SOURCES)
        });
        let sends = sends.lock().unwrap_or_else(PoisonError::into_inner);
        let agent = agent.and_then(|agent| agent.with_sends(&sends, &self.session.workdir));
        Ok(agent.ok().map(|agent| Doctored {
            take: Take { before: before_path, downloads, agent, doctored: true },
            _folders: [before, after],
        }))
    }

    /// Says whether anything was changed.
    async fn alter(&self, inputs: &mut BTreeMap<String, String>, real: &Take, wanted: &str) -> Result<bool> {
        let shown = inputs
            .iter()
            .map(|(name, text)| wording("input", &[("name", name), ("text", clip::head(text, SHOWN_BYTES))]));
        let said = real.agent.all_text();
        let answer = if real.agent.is_quiet() { "[SILENT]" } else { clip::head(&said, SHOWN_BYTES) };
        let shown = shown.collect::<Vec<_>>().join("\n\n");
        let text = wording(
            "to doctor",
            &[("prompt", &self.commission.prompt), ("answer", answer), ("wanted", wanted), ("inputs", &shown)],
        );
        let fields = json!({"input": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}});
        let edit = json!({"type": "object", "properties": fields, "required": ["input", "old", "new"], "additionalProperties": false});
        let schema = json!({"type": "object", "properties": {"edits": {"type": "array", "items": edit}}, "required": ["edits"], "additionalProperties": false});
        let reply =
            self.desk("Doctoring").consult("doctor", include_str!("prompts/doctor.md"), &text, Some(&schema)).await?;
        let edits: Vec<Edit> =
            serde_json::from_value(json_in(&reply).unwrap_or_default()["edits"].clone()).unwrap_or_default();
        let original = inputs.clone();
        for Edit { input, old, new } in edits.iter().filter(|edit| !edit.old.is_empty()) {
            inputs.entry(input.clone()).and_modify(|text| *text = text.replacen(old, new, 1));
        }
        Ok(*inputs != original)
    }

    /// With commands and files only, and no network, so that nothing it does is real.
    async fn have_agent_work(
        &self,
        files: &Files,
        folder: &Path,
        downloads: &Downloads,
        sends: Captured,
    ) -> Result<Option<String>> {
        let home = scripts::confined(&self.home, Some(&self.session.workdir));
        let real = &self.session.workdir;
        std::fs::create_dir_all(folder.join(SOURCES))?;
        let mut sources = Vec::new();
        for (number, (url, body)) in downloads.iter().enumerate() {
            std::fs::write(folder.join(SOURCES).join(number.to_string()), body)?;
            sources.push(format!("- {url} is in {SOURCES}/{number}"));
        }
        let session = home
            .journal
            .create_session(&NewSession { workdir: folder.to_owned(), ..self.session.child(Kind::Review) })?;
        let meter = self.meter.clone();
        let link = Link::detached();
        let context = ToolContext::plain(&home, &session, &meter, link.clone())?;
        let mut registry = Registry::default();
        local::register(&context, &mut registry)?;
        if self.commission.is_job() && !home.config.settings.gateways.is_empty() {
            registry.tools.add(sends);
        }
        let model = meter.models.get("turn", session.model.as_deref(), &link).await?;
        let agent = Arc::new(Agent {
            home: home.clone(),
            meter,
            model,
            purpose: "rehearse",
            tools: registry.tools,
            hooks: Vec::new(),
        });

        let moved = |text: &str| text.replace(&*real.to_string_lossy(), &folder.to_string_lossy());
        let prompt = Prompt {
            tools: agent.tools.specs(),
            tiers: home.journal.prompt(&self.session)?.unwrap_or_default().tiers.map(|tier| moved(&tier)),
        };
        home.journal.set_prompt(&session, &prompt)?;
        let inputs = &self.commission.inputs;
        let values = [
            ("prompt", &self.commission.prompt),
            ("time", &inputs.time),
            ("state", &inputs.state),
            ("sources", &sources.join("\n")),
            ("skill", &files.document()?.body),
        ];
        let text = moved(&wording("doctored run", &values.map(|(name, value)| (name, value.as_str()))));
        let context = inputs.outputs.values().chain([&inputs.stdin]).cloned().collect::<Vec<_>>().join("\n\n");
        let options = TurnOptions {
            link,
            cancel: self.cancel.clone(),
            budget: Budget::new((&home.config.settings.budget).into()),
            parent: None,
        };
        let mut conversation = Conversation::open(&home.journal, session, prompt)?;
        let report = agent
            .run_turn(&mut conversation, Opening::Message(Input { context, ..Input::text(text) }), options)
            .await?;
        Ok((report.exit == Exit::Answered && crate::outbox::failure_in(&report.answer).is_none())
            .then_some(report.answer))
    }
}
