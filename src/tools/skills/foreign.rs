//! Skills written for Hermes: what stands in for the tools that they name, and their settings.

use std::collections::BTreeMap;

use anyhow::Result;
use habitus_config::{clip, yaml};
use habitus_skills::Files;

use super::wording;

/// Where a skill keeps the values of the settings that its header declares.
pub const SETTINGS_FILE: &str = "settings.yaml";
const MOST_SETTINGS: usize = 20;

/// How a tool's name starts, and our tool that does its work. The note on it goes by that same start.
const EQUIVALENTS: [(&str, &str); 4] =
    [("execute_code", "terminal"), ("browser_", "browser"), ("vision_analyze", "read_file"), ("mcp__", "mcp")];
const BROWSER_TOOLS: [&str; 10] =
    ["navigate", "snapshot", "click", "type", "scroll", "press", "back", "get_images", "vision", "console"];
/// Tools and sets of tools for which we have nothing.
const LACKING: [&str; 11] = [
    "image_generate",
    "image_gen",
    "video_generate",
    "video_analyze",
    "text_to_speech",
    "tts",
    "computer_use",
    "mixture_of_agents",
    "homeassistant",
    "browser_cdp",
    "browser_dialog",
];
/// A set of tools that a header may require, and the one of ours that it amounts to.
const TOOLSETS: [(&str, &str); 8] = [
    ("web", "web_extract"),
    ("search", "web_search"),
    ("file", "read_file"),
    ("vision", "read_file"),
    ("skills", "skill_view"),
    ("code_execution", "terminal"),
    ("delegation", "delegate_task"),
    ("messaging", "send_message"),
];

fn equivalent(name: &str) -> Option<(&'static str, &'static str)> {
    let is_tool = match name.strip_prefix("browser_") {
        Some(action) => action.is_empty() || BROWSER_TOOLS.contains(&action),
        None => name.starts_with("mcp__") || EQUIVALENTS.iter().any(|(start, _)| name == *start),
    };
    EQUIVALENTS.into_iter().find(|(start, _)| is_tool && name.starts_with(start))
}

/// Whether no set-up of ours has this tool.
pub fn is_lacking(name: &str) -> bool {
    LACKING.contains(&name)
}

/// The tools that a text names and that we have under another name or not at all, once each.
pub fn named_in(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // Without an underscore, a name such as `tts` is too likely to be a plain word.
    let foreign = words.filter(|word| word.contains('_') && (is_lacking(word) || equivalent(word).is_some()));
    foreign.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

/// What the model must know to follow `text`, given the tools that its header requires and those of this session.
pub fn notes(text: &str, required: &[String], has_tool: impl Fn(&str) -> bool) -> Vec<String> {
    let mut notes = Vec::new();
    let mut lacking = Vec::new();
    let required = required.iter().map(String::as_str).filter(|name| !is_lacking(name));
    for name in named_in(text).into_iter().chain(required) {
        let in_set = TOOLSETS.iter().find(|(set, _)| *set == name).map(|(_, tool)| *tool);
        match equivalent(name) {
            Some((start, ours)) if has_tool(ours) => notes.push(wording(&format!("in place of {start}"), &[])),
            _ if has_tool(in_set.unwrap_or(name)) || lacking.contains(&name) => {}
            _ => lacking.push(name),
        }
    }
    notes.sort();
    notes.dedup();
    let lacking = clip::line(&lacking.join(", "), 300);
    if !lacking.is_empty() {
        notes.push(wording("lacking tools", &[("tools", &lacking)]));
    }
    notes
}

/// The settings that a skill declares, each with its stored value or its default.
pub fn settings(files: &Files) -> Option<String> {
    let declared = files.document().ok()?.settings();
    if declared.is_empty() {
        return None;
    }
    let stored = match stored_settings(files) {
        Ok(stored) => stored,
        Err(error) => return Some(wording("settings", &[("settings", &format!("{SETTINGS_FILE}: {error:#}"))])),
    };
    let show = |(key, default): &(String, String)| {
        let value = stored.get(key).unwrap_or(default);
        clip::line(&format!("{key} = {}", if value.is_empty() { "(not set)" } else { value }), 300)
    };
    let shown: Vec<String> = declared.iter().take(MOST_SETTINGS).map(show).collect();
    Some(wording("settings", &[("settings", &shown.join("; "))]))
}

fn stored_settings(files: &Files) -> Result<BTreeMap<String, String>> {
    if files.get(SETTINGS_FILE).is_none() {
        return Ok(BTreeMap::new());
    }
    yaml::parse(&files.text(SETTINGS_FILE)?)
}
