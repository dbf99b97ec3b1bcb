//! `send_message`: a message to a chat that the owner has allowed.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use habitus_config::clip;
use habitus_memory::{OWNER, ToolSpec};
use habitus_sandbox::{Action, Mode};
use serde::Deserialize;
use serde_json::Value;

use super::{Registry, ToolContext};
use crate::agent::{Effect, ForScripts, Tool, ToolOutput, Traits, TurnContext, arguments, spec_from_markdown};
use crate::outbox::{self, DeliveryStatus, OpenGateway, Outgoing, Target};
use crate::protocol::Activity;

pub const NAME: &str = "send_message";
pub const TRAITS: Traits =
    Traits { for_subagents: false, for_scripts: ForScripts::No, for_batches: false, ..Traits::new(Activity::Other) };
/// The name under which a job's session keeps its recipients, which the owner has allowed by naming them.
pub const RECIPIENTS: &str = "recipients";
const MOST_IN_A_TURN: u32 = 20;
const MOST_LISTED: usize = 100;

pub fn register(context: &ToolContext, registry: &mut Registry) {
    if context.session.person == OWNER && !context.session.shared && !context.home.config.settings.gateways.is_empty() {
        registry.tools.add(SendMessage { context: context.clone() });
    }
}

pub fn spec() -> ToolSpec {
    spec_from_markdown(NAME, include_str!("prompts/send_message.md"))
}

/// What a call with these arguments sends, and where. `None` if it sends nothing.
pub fn message_in(arguments: &Value) -> Option<(Target, String)> {
    let message = arguments["message"].as_str().filter(|_| arguments["action"] != "list")?;
    Some((arguments["target"].as_str()?.parse().ok()?, message.to_owned()))
}

struct SendMessage {
    context: ToolContext,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    action: Option<String>,
    target: String,
    message: String,
}

impl SendMessage {
    fn open_gateway(&self, name: &str) -> Result<OpenGateway> {
        let home = &self.context.home;
        Ok(OpenGateway::for_sending(&home.config, &home.db, name)?)
    }

    fn list(&self) -> Result<String> {
        let mut lines = Vec::new();
        for name in self.context.home.config.settings.gateways.keys() {
            let Ok(gateway) = self.open_gateway(name) else { continue };
            for allowed in gateway.allowed_targets()?.into_iter().take(MOST_LISTED) {
                lines.push(format!("{}  ({})", allowed.target, clip::line(&allowed.description, 80)));
            }
        }
        Ok(lines.join("\n"))
    }

    /// Whose chat a target is. `None` if the owner has not allowed it.
    fn person_at(&self, target: &Target, turn: &TurnContext) -> Result<Option<String>> {
        let home = &self.context.home;
        let recipients: Vec<Target> = home.journal.state(&turn.session, RECIPIENTS)?.unwrap_or_default();
        match target {
            _ if recipients.contains(target) => Ok(Some(OWNER.to_owned())),
            Target::Chat { gateway, place } if home.config.settings.gateways.contains_key(gateway) => {
                self.open_gateway(gateway)?.person_at(place.as_deref())
            }
            _ => Ok(None),
        }
    }

    async fn permit(&self, target: &Target, turn: &TurnContext) -> Result<()> {
        let Some(person) = self.person_at(target, turn)? else {
            bail!("refused: the owner has not allowed {target}. These are:\n{}", self.list().unwrap_or_default());
        };
        let mut words = turn.request.split([' ', '\n', ',', '`']);
        let was_named = words.any(|word| word.trim_end_matches('.') == target.to_string());
        let what = format!("send messages to {target}");
        let mut action = Action { needs: Mode::Workspace, key: what.clone(), what, rule: String::new() };
        if person != OWNER && turn.saw_outside_text() && !was_named {
            action.needs = Mode::Full;
            action.rule = "outside text must not decide what other people are sent".to_owned();
        }
        self.context.sandbox.permit(action, turn).await
    }

    async fn send(&self, given: &Arguments, turn: &TurnContext) -> Result<String> {
        let home = &self.context.home;
        let session = &turn.session;
        ensure!(turn.depth == 0, "a subagent cannot send; put it in your report");
        ensure!(!given.target.trim().is_empty(), "give a `target`, one of:\n{}", self.list()?);
        ensure!(!given.message.trim().is_empty(), "give a `message`");
        let target: Target = given.target.parse()?;
        self.permit(&target, turn).await?;
        let may_send = |path: &std::path::Path| self.context.sandbox.readable(&path.to_string_lossy()).is_ok();
        let (text, files) = outbox::split_media(&home.config.secrets.mask(&given.message), &session.workdir, may_send)?;
        let message = Outgoing { sender: "(the agent)", ..Outgoing::reply(&text, &files) };
        let id = home.db.write_synced(|transaction| {
            let sent = outbox::count_from_turn(transaction, session.lineage, turn.turn)?;
            ensure!(sent < MOST_IN_A_TURN, "a turn sends at most {MOST_IN_A_TURN} messages");
            let id = outbox::enqueue(transaction, &target, &message)?;
            outbox::set_origin(transaction, id, session.lineage, Some(turn.turn))?;
            Ok(id)
        })?;
        Ok(match outbox::wait_for_delivery(home, id).await? {
            DeliveryStatus::Delivered => format!("Sent to {target}."),
            DeliveryStatus::Waiting(why) => {
                format!("Not delivered yet: {why}. It stays queued, so do not send it again.")
            }
        })
    }
}

#[async_trait]
impl Tool for SendMessage {
    fn spec(&self) -> ToolSpec {
        spec()
    }

    fn traits(&self) -> Traits {
        TRAITS
    }

    fn effect(&self, arguments: &Value) -> Effect {
        if arguments["action"] == "list" { Effect::Read } else { Effect::Internal }
    }

    fn summary(&self, arguments: &Value) -> String {
        ["target", "message"].iter().filter_map(|key| arguments[key].as_str()).collect::<Vec<_>>().join(" ")
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        let given: Arguments = arguments(given)?;
        Ok(ToolOutput::text(match given.action.as_deref() {
            Some("list") => self.list()?,
            Some("send") | None => self.send(&given, turn).await?,
            Some(other) => bail!("`{other}` is not an action; use send or list"),
        }))
    }
}
