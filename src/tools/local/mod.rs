//! Commands and files.

mod background;
mod command;
mod disk;
mod edit;
mod files;
mod matching;
mod output;
mod patch;
mod process;
mod read;
mod search;
mod store;
mod terminal;
mod undo;
mod v4a;
mod views;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use habitus_config::settings::GuestTool;
use habitus_config::template::{fill, section};
use habitus_memory::OWNER;
use habitus_memory::journal::{Session, TurnId};
use habitus_model::ModelInfo;
use habitus_sandbox::Mode;

use self::background::{Background, BackgroundCommand};
pub use self::store::forget_file_copies;
use super::{Registry, ToolContext};
use crate::agent::{Hook, SlashOutcome, TurnContext};
use crate::protocol::{Report, SlashCommand};

pub fn register(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    let has =
        |tool| context.session.person == OWNER || context.home.config.settings.grants(&context.session.person, tool);
    if !GuestTool::LOCAL.into_iter().any(has) {
        return Ok(());
    }
    context.sandbox.remote()?;
    let files = Arc::new(files::Files::new(context));
    // A running command cannot be confined anew, so it does not outlast the rules that let it start.
    let rules = serde_json::json!([context.home.config.settings.sandbox, has(GuestTool::Terminal)]);
    let background: Arc<Background> = registry.resources.keep("background commands", rules);
    if has(GuestTool::Terminal) {
        registry.tools.add(terminal::Terminal { context: context.clone(), background: background.clone() });
        registry.tools.add(process::Process { sandbox: context.sandbox.clone(), background: background.clone() });
    }
    if has(GuestTool::Files) {
        registry.tools.add(read::ReadFile(files.clone()));
        registry.tools.add(edit::WriteFile(files.clone()));
        registry.tools.add(patch::Patch(files.clone()));
        registry.tools.add(search::SearchFiles(files.clone()));
    }
    registry.hooks.push(Arc::new(LocalHook { files, background }));
    Ok(())
}

fn wording(name: &str, values: &[(&str, &dyn ToString)]) -> String {
    let texts: Vec<_> = values.iter().map(|(name, value)| (*name, value.to_string())).collect();
    let values: Vec<_> = texts.iter().map(|(name, text)| (*name, text.as_str())).collect();
    fill(section(include_str!("prompts/notes.md"), name), &values)
}

struct LocalHook {
    files: Arc<files::Files>,
    background: Arc<Background>,
}

#[async_trait]
impl Hook for LocalHook {
    async fn prompt_section(&self, _: &Session, _: &ModelInfo) -> Result<Option<String>> {
        let sandbox = &self.files.sandbox;
        let workdir = self.files.home.config.settings.terminal.workdir.as_deref().unwrap_or("its default folder");
        let remote =
            sandbox.remote()?.map(|remote| wording("remote", &[("name", &remote.name()), ("workdir", &workdir)]));
        let read_only = (sandbox.mode() == Mode::ReadOnly).then(|| wording("read only", &[]));
        Ok(remote.into_iter().chain(read_only).reduce(|first, second| first + "\n" + &second))
    }

    fn carry_over(&self, _: &TurnContext) -> Result<Option<String>> {
        let running: Vec<_> = self.background.running().iter().map(BackgroundCommand::line).collect();
        Ok((!running.is_empty()).then(|| wording("jobs", &[("jobs", &running.join("\n"))])))
    }

    async fn on_end(&self, _: &TurnContext, _: &Report) -> Result<()> {
        self.files.views.save()
    }

    async fn on_undo(&self, _: &Session, turn: TurnId) -> Result<Option<String>> {
        undo::take_back(&self.files, turn).await
    }

    fn commands(&self) -> Vec<SlashCommand> {
        vec![SlashCommand::new(
            "approvals",
            "[revoke N]",
            "List what you have allowed beyond the sandbox, or take it back",
        )]
    }

    async fn command(&self, _: &Session, name: &str, arguments: &str) -> Result<Option<SlashOutcome>> {
        if name != "approvals" {
            return Ok(None);
        }
        Ok(Some(SlashOutcome::Show(self.files.sandbox.review_approvals(arguments)?)))
    }
}
