//! What real providers reject.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::Recorded;
use super::recorded::{items, text_in};

pub fn check(request: &Recorded) -> Result<()> {
    let body = &request.body;
    ensure!(!request.purpose.is_empty(), "the x-habitus-purpose header is missing");
    ensure!(body["model"].as_str().is_some_and(|name| !name.is_empty()), "`model` is missing");
    ensure!(!request.messages().is_empty(), "there are no messages");
    ensure!(body.get("tools").is_none_or(|tools| !items(tools).is_empty()), "`tools` is empty");
    let mut names = HashSet::new();
    for name in request.tool_names() {
        ensure!(is_plain(&name), "`{name}` is not a valid tool name");
        ensure!(names.insert(name.clone()), "tool `{name}` is given twice");
    }
    chat(request)
}

fn is_plain(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// Pairs calls with their results.
#[derive(Default)]
struct Calls {
    seen: HashSet<String>,
    open: Vec<String>,
}

impl Calls {
    fn call(&mut self, id: &Value, name: &Value, arguments: &str) -> Result<()> {
        let id = text_in(id);
        ensure!(!id.is_empty(), "a call has no id");
        ensure!(self.seen.insert(id.clone()), "call id `{id}` is used twice");
        ensure!(is_plain(&text_in(name)), "{name} is not a valid name for a call");
        let is_object = serde_json::from_str::<Value>(arguments).is_ok_and(|value| value.is_object());
        ensure!(is_object, "the arguments of `{id}` are not a JSON object");
        self.open.push(id);
        Ok(())
    }

    fn result(&mut self, id: &Value) -> Result<()> {
        let Some(at) = self.open.iter().position(|open| id == open) else { bail!("result {id} follows no such call") };
        self.open.remove(at);
        Ok(())
    }

    fn all_answered(&self) -> Result<()> {
        ensure!(self.open.is_empty(), "calls {:?} have no result", self.open);
        Ok(())
    }
}

fn chat(request: &Recorded) -> Result<()> {
    for tool in items(&request.body["tools"]) {
        let function = &tool["function"];
        ensure!(function["parameters"]["type"] == "object", "{} takes no object", function["name"]);
    }
    let (mut calls, mut previous) = (Calls::default(), "");
    for message in request.messages() {
        let role = message["role"].as_str().unwrap_or_default();
        let has_text = !text_in(&message["content"]).trim().is_empty();
        if role != "tool" {
            calls.all_answered()?;
        }
        match role {
            "system" => ensure!(previous.is_empty(), "a system message is not first"),
            "user" => ensure!(has_text, "a user message is empty"),
            "assistant" => {
                ensure!(has_text || !items(&message["tool_calls"]).is_empty(), "an assistant message is empty");
                for call in items(&message["tool_calls"]) {
                    ensure!(text_in(&call["id"]).len() <= 40, "call id {} is too long", call["id"]);
                    calls.call(&call["id"], &call["function"]["name"], &text_in(&call["function"]["arguments"]))?;
                }
            }
            "tool" => {
                ensure!(
                    items(&message["content"]).iter().all(|part| part["type"] == "text"),
                    "a result holds an image"
                );
                calls.result(&message["tool_call_id"])?;
            }
            _ => bail!("`{role}` is not a role"),
        }
        previous = role;
    }
    ensure!(matches!(previous, "user" | "tool"), "the last message is the {previous}'s");
    calls.all_answered()
}
