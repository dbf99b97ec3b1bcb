//! Tool calls that a model wrote as text, because its server did not parse them or it forgot how to make one.

use habitus_config::clip;
use habitus_memory::{ToolCall, ToolSpec};
use serde_json::{Map, Value};

/// Tags that hold calls in a form that [`read`] knows.
const WRAPPERS: &[&str] = &[
    "<tool_call>",
    "<tool_calls>",
    "<tool_use>",
    "<function_call>",
    "<function_calls>",
    "<minimax:tool_call>",
    "<|python_tag|>",
    "[TOOL_CALLS]",
];
const OTHER_TAGS: &[&str] = &["<function=", "<invoke name=", "<|tool_call", "<｜tool▁call", "<｜DSML｜", "[TOOL_CALL]"];
const FENCES: &[&str] = &["```json", "```tool_call", "```tool_code", "```xml", "```"];
const NAME_KEYS: &[&str] = &["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_KEYS: &[&str] = &["arguments", "parameters", "args", "input", "action_input"];
const OTHER_KEYS: &[&str] = &["type", "id", "tool_calls", "tool_call", "function_call"];
/// Bytes that it takes to tell whether text opens like a call.
const OPENING: usize = 160;
const MOST_CALLS: usize = 32;

/// How the start of some text resembles a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    TooShortToTell,
    /// JSON or `tool(…)` at the start of a line, perhaps in a fence.
    Bare,
    Tagged,
}

pub fn likeness(text: &str, at_line_start: bool, tools: &[ToolSpec]) -> Likeness {
    let compare = |text: &str, opening: &str, likeness| match text.starts_with(opening) {
        true => likeness,
        false if opening.starts_with(text) => Likeness::TooShortToTell,
        false => Likeness::None,
    };
    let tagged = |text: &str| WRAPPERS.iter().chain(OTHER_TAGS).map(|tag| compare(text, tag, Likeness::Tagged)).max();
    let mut found = Vec::new();
    if text.starts_with(['<', '[']) {
        found.extend(tagged(text));
    }
    if at_line_start {
        let opening: String = clip::head(text, OPENING).split_whitespace().collect();
        let fenced = FENCES.iter().find_map(|fence| opening.strip_prefix(fence));
        let inside = fenced.unwrap_or(&opening);
        let item = inside.strip_prefix('[').unwrap_or(inside);
        let keys = NAME_KEYS.iter().chain(ARGUMENT_KEYS).chain(OTHER_KEYS).map(|key| format!("{{\"{key}\":"));
        let openings = keys.chain(tools.iter().map(|tool| format!("{}(", tool.name)));
        found.extend(openings.map(|start| compare(item, &start, Likeness::Bare)));
        // Half a fence may yet open a call.
        found.extend(FENCES.iter().map(|fence| compare(&opening, fence, Likeness::None)));
        // A tag inside a fence may be an example.
        found.extend(fenced.and_then(tagged).map(|likeness| likeness.min(Likeness::Bare)));
    }
    found.into_iter().max().unwrap_or(Likeness::None)
}

/// The calls that `text`, the rest of a whole reply, consists of. They are empty if it is a call that must not be
/// trusted: a broken one, or an untagged one that is not `alone` and so may be an example. `None` if it is prose.
pub fn read(text: &str, likeness: Likeness, alone: bool, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    if likeness < Likeness::Bare {
        return None;
    }
    let text = unfenced(text);
    let opening: String = clip::head(text, 2 * OPENING).split_whitespace().collect();
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
    if likeness == Likeness::Tagged {
        let is_mention = || {
            let after = WRAPPERS.iter().find_map(|tag| text.strip_prefix(tag)).map(str::trim_start);
            let is_tool = |word: &str| tools.iter().any(|tool| word.starts_with(&tool.name));
            after.is_some_and(|after| !after.is_empty() && !after.starts_with(['{', '[', '<', '`']) && !is_tool(after))
        };
        return if is_mention() { None } else { Some(all_calls(text).unwrap_or_default()) };
    }
    if let Some(calls) = all_calls(text).filter(|calls| calls.iter().all(|call| is_offered(&call.name))) {
        return Some(if alone { calls } else { Vec::new() });
    }
    let names_a_tool =
        |tool: &ToolSpec| NAME_KEYS.iter().any(|key| opening.contains(&format!("\"{key}\":\"{}\"", tool.name)));
    let is_broken = match json_at(text) {
        Some((value, _)) => alone && arguments_in(&value).is_some(),
        None => !text.starts_with('`'),
    };
    let takes = |name: &str, key: &str| {
        tools.iter().any(|tool| tool.name == name && tool.parameters["properties"].get(key).is_some())
    };
    let code = opening.trim_start_matches('[').split_once('=').and_then(|(start, _)| start.split_once('('));
    let is_code = code.is_some_and(|(name, key)| takes(name, key));
    let is_broken_call = is_broken && tools.iter().any(names_a_tool);
    let is_call_in_code = is_code && text.ends_with([')', ']']);
    (is_broken_call || is_call_in_code).then(Vec::new)
}

/// What is inside a code fence, if the text is nothing but one.
pub fn unfenced(text: &str) -> &str {
    let text = text.trim();
    let inside = text.strip_prefix("```").and_then(|rest| rest.split_once('\n')).map(|(_, inside)| inside);
    match inside.map(|inside| inside.split_once("\n```").unwrap_or((inside, ""))) {
        Some((inside, "")) => inside.trim().trim_end_matches("```"),
        _ => text,
    }
}

/// `None` unless the text is only calls and their tags.
fn all_calls(mut text: &str) -> Option<Vec<ToolCall>> {
    let mut calls = Vec::new();
    while calls.len() <= MOST_CALLS {
        text = text.trim_start();
        let wrapper = |tag: &&str| text.strip_prefix(*tag).or_else(|| text.strip_prefix("</")?.strip_prefix(&tag[1..]));
        text = if text.is_empty() {
            return Some(calls).filter(|calls| !calls.is_empty());
        } else if let Some(rest) = WRAPPERS.iter().find_map(wrapper) {
            rest
        } else if text.starts_with('<') {
            let (call, rest) = xml_call(text)?;
            calls.push(call);
            rest
        } else {
            let (value, rest) = json_at(text)?;
            let value = value.get("tool_calls").unwrap_or(&value);
            let items =
                value.as_array().filter(|items| !items.is_empty()).map_or(std::slice::from_ref(value), Vec::as_slice);
            calls.extend(items.iter().map(json_call).collect::<Option<Vec<_>>>()?);
            rest
        };
    }
    None
}

fn json_at(text: &str) -> Option<(Value, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, text.get(values.byte_offset()..)?))
}

fn json_call(value: &Value) -> Option<ToolCall> {
    let inner =
        ["function", "tool_call", "function_call"].iter().find_map(|key| value.get(key).filter(|v| v.is_object()));
    let value = inner.unwrap_or(value);
    let name = NAME_KEYS.iter().find_map(|key| value.get(key)?.as_str())?;
    let arguments = match arguments_in(value)? {
        Value::String(text) => serde_json::from_str(text).ok()?,
        other => other.as_object()?.clone(),
    };
    Some(call(name, arguments))
}

/// With a description it is a tool's definition, and not a call.
fn arguments_in(value: &Value) -> Option<&Value> {
    ARGUMENT_KEYS.iter().find_map(|key| value.get(key)).filter(|_| value.get("description").is_none())
}

/// `<function=NAME><parameter=KEY>…` or `<invoke name="NAME"><parameter name="KEY">…`.
fn xml_call(text: &str) -> Option<(ToolCall, &str)> {
    let (name, mut rest) = named_tag(text, "function").or_else(|| named_tag(text, "invoke"))?;
    let mut arguments = Map::new();
    if let Some((Value::Object(object), after)) = json_at(rest) {
        arguments = object;
        rest = after;
    }
    while let Some((key, after)) = named_tag(rest.trim_start(), "parameter") {
        let (value, after) = after.split_once("</parameter>")?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.to_owned(), value.strip_suffix('\n').unwrap_or(value).into());
        rest = after;
    }
    let rest = ["</function>", "</invoke>"].iter().find_map(|end| rest.trim_start().strip_prefix(end))?;
    Some((call(name, arguments), rest))
}

/// The name in an opening tag, and what follows the tag.
fn named_tag<'a>(text: &'a str, tag: &str) -> Option<(&'a str, &'a str)> {
    let rest = text.strip_prefix('<')?.strip_prefix(tag)?;
    let (name, rest) = rest.strip_prefix('=').or_else(|| rest.strip_prefix(" name="))?.split_once('>')?;
    Some((name.trim().trim_matches(['"', '\'']), rest))
}

fn call(name: &str, arguments: Map<String, Value>) -> ToolCall {
    let name = name.trim_start_matches("functions.").to_owned();
    ToolCall { id: String::new(), name, arguments: Value::from(arguments).to_string() }
}
