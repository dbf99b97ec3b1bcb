//! One Hermes session's rows as messages: each said once, and each call beside its result.

use std::collections::HashSet;

use habitus_memory::{Image, Message, Role, ToolCall};
use serde_json::Value;

use super::source::text_of;
use super::store::hermes::Columns;

const SUMMARY_MARKS: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]:"];
/// The most messages that a compaction is taken to have kept on either side of its summary.
const MOST_KEPT: usize = 500;

pub struct Row {
    pub id: i64,
    /// Seconds since 1970.
    pub at: f64,
    pub message: Message,
    pub undone: bool,
}

impl Row {
    fn is_summary(&self) -> bool {
        self.message.role == Role::Note
    }

    /// A kept result may have been shortened, so it is known by its call.
    fn identity(&self) -> (u8, &str, &str) {
        let Message { role, text, calls, call_id, .. } = &self.message;
        let call = calls.first().map_or(call_id, |call| &call.id);
        let is_known_by_call = *role == Role::Tool && !call.is_empty();
        (*role as u8, call, if is_known_by_call { "" } else { text })
    }
}

/// `None` for a row that nobody said, such as a system prompt.
pub fn message(columns: &Columns) -> Option<Message> {
    let content = columns.text("content");
    let calls = columns.text("tool_calls");
    let (text, images) = match content.strip_prefix("\0json:").and_then(|json| json.parse::<Value>().ok()) {
        Some(parts) => read_parts(&parts),
        None => (content.replace('\0', ""), Vec::new()),
    };
    let is_summary = calls.is_empty() && SUMMARY_MARKS.iter().any(|mark| text.starts_with(mark));
    let role = match columns.text("role") {
        "tool" => {
            let call_id = columns.text("tool_call_id").to_owned();
            let tool = columns.text("tool_name").to_owned();
            return Some(Message { call_id, tool, outside: true, ..Message::new(Role::Tool, text) });
        }
        "user" | "assistant" if is_summary => Role::Note,
        "user" => Role::User,
        "assistant" => Role::Assistant,
        _ => return None,
    };
    let calls = match calls.parse() {
        Ok(Value::Array(calls)) if role == Role::Assistant => calls.iter().filter_map(read_call).collect(),
        _ => Vec::new(),
    };
    Some(Message { images, calls, ..Message::new(role, text) })
}

fn read_parts(parts: &Value) -> (String, Vec<Image>) {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    let listed = parts.as_array().or(parts["content"].as_array());
    for part in listed.map_or(std::slice::from_ref(parts), Vec::as_slice) {
        texts.extend(part.as_str().or(part["text"].as_str()).map(str::to_owned));
        let Some(url) = part["image_url"]["url"].as_str().or(part["image_url"].as_str()) else { continue };
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, base64)) => images.push(Image { media_type: media_type.into(), base64: base64.into() }),
            None => texts.push(url.to_owned()),
        }
    }
    (texts.join("\n\n"), images)
}

/// In OpenAI's shape, or flat.
fn read_call(call: &Value) -> Option<ToolCall> {
    let function = call.get("function").unwrap_or(call);
    let arguments = match &function["arguments"] {
        Value::String(text) => text.clone(),
        Value::Null => "{}".to_owned(),
        other => other.to_string(),
    };
    Some(ToolCall { id: text_of(&call["id"]).unwrap_or_default(), name: text_of(&function["name"])?, arguments })
}

/// A compaction stores the first and the last messages again, before and after its summary.
pub fn without_copies(rows: Vec<Row>) -> Vec<Row> {
    let same = |a: &[Row], b: &[Row]| a.iter().map(Row::identity).eq(b.iter().map(Row::identity));
    let mut is_copy = vec![false; rows.len()];
    // Where the history that a compaction works on starts: at the copies that the last one made.
    let mut start = 0;
    // An earlier summary may be among the copies.
    let mut summaries = HashSet::new();
    for (at, row) in rows.iter().enumerate().filter(|(_, row)| row.is_summary()) {
        let is_new_summary = summaries.insert(row.identity());
        if !is_new_summary {
            continue;
        }
        let before = &rows[start..at];
        let after = &rows[at + 1..];
        let repeats_head = |count: &usize| same(&before[..*count], &before[before.len() - count..]);
        let head = (1..=MOST_KEPT.min(before.len() / 2)).rfind(repeats_head).unwrap_or(0);
        let said = &before[..before.len() - head];
        let repeats_tail = |count: &usize| same(&said[said.len() - count..], &after[..*count]);
        let tail = (1..=MOST_KEPT.min(said.len()).min(after.len())).rfind(repeats_tail).unwrap_or(0);
        is_copy[at - head..at].fill(true);
        is_copy[at + 1..at + 1 + tail].fill(true);
        start = at - head;
    }
    // A copy may also have kept the time of its original.
    let mut seen = HashSet::new();
    let mut is_compacted = false;
    for (row, is_copy) in rows.iter().zip(&mut is_copy) {
        is_compacted |= row.is_summary();
        let is_first_at_its_time = seen.insert((row.at.to_bits(), row.identity()));
        *is_copy |= is_compacted && !is_first_at_its_time;
    }
    rows.into_iter().zip(is_copy).filter(|(_, is_copy)| !is_copy).map(|(row, _)| row).collect()
}

/// Providers refuse a call with no result, and a result with no call. The first is dropped, and the second stands alone.
pub fn paired(rows: Vec<Row>) -> Vec<Row> {
    let mut rows = rows.into_iter().peekable();
    let mut paired = Vec::new();
    while let Some(mut row) = rows.next() {
        row.message.call_id.clear();
        let is_result = |next: &Row| next.message.role == Role::Tool && next.undone == row.undone;
        let mut results: Vec<Row> = std::iter::from_fn(|| rows.next_if(is_result)).collect();
        let mut answers = Vec::new();
        for (number, mut call) in std::mem::take(&mut row.message.calls).into_iter().enumerate() {
            let found = results.iter().position(|result| call.id.is_empty() || result.message.call_id == call.id);
            let Some(index) = found else { continue };
            let mut result = results.remove(index);
            if call.id.is_empty() {
                call.id = format!("call_{}_{number}", row.id);
            }
            result.message.call_id = call.id.clone();
            result.message.tool = call.name.clone();
            row.message.calls.push(call);
            answers.push(result);
        }
        for stray in &mut results {
            stray.message.call_id.clear();
        }
        let Message { text, calls, images, .. } = &row.message;
        let is_empty = text.trim().is_empty() && calls.is_empty() && images.is_empty();
        if !is_empty {
            paired.push(row);
        }
        paired.extend(answers);
        paired.extend(results);
    }
    paired
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(messages: Vec<Message>) -> Vec<Row> {
        messages.into_iter().zip(1..).map(|(message, id)| Row { id, at: id as f64, message, undone: false }).collect()
    }

    #[test]
    fn however_often_a_session_was_compacted_each_message_is_there_once() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..300 {
            let mut stored = Vec::new();
            let mut live = Vec::<Message>::new();
            let mut said = Vec::new();
            for round in 0..random.usize(1..5) {
                if round > 0 {
                    let head = &live[..random.usize(..4)];
                    let tail = &live[live.len() - random.usize(..5)..];
                    live = [head, &[Message::new(Role::Note, format!("summary {round}"))], tail].concat();
                    stored.extend(live.clone());
                    said.push(format!("summary {round}"));
                }
                for _ in 0..random.usize(8..14) {
                    let message = Message::new(Role::User, said.len().to_string());
                    said.push(message.text.clone());
                    stored.push(message.clone());
                    live.push(message);
                }
            }
            let kept: Vec<_> = without_copies(rows(stored)).into_iter().map(|row| row.message.text).collect();
            assert_eq!(kept, said);
        }
    }

    #[test]
    fn every_call_that_is_kept_is_followed_by_its_result() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..1_000 {
            let mut any = |_| {
                let call = |id: &str| ToolCall { id: id.into(), name: "tool".into(), arguments: "{}".into() };
                let calls: Vec<_> = ["", "a", "b"].into_iter().filter(|_| random.bool()).map(call).collect();
                match (random.bool(), calls.first()) {
                    (true, Some(call)) => Message::result(call, "result", false),
                    _ => Message { calls, ..Message::new(Role::Assistant, "words") },
                }
            };
            let given: Vec<_> = (0..8).map(&mut any).collect();
            let paired = paired(rows(given));
            let mut open = Vec::new();
            assert_eq!(paired.len(), 8);
            for Row { message, .. } in paired {
                assert_eq!(message.call_id, open.pop().unwrap_or_default());
                open.extend(message.calls.into_iter().rev().map(|call| call.id));
            }
            assert_eq!(open, Vec::<String>::new());
        }
    }
}
