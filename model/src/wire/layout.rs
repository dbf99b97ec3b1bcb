//! The order of a reply's reasoning, text and calls, for formats that want it back as it came.
//!
//! The text and calls are in the message itself, so the layout only marks their places.

use habitus_memory::{Message, ToolCall};
use serde::Serialize;
use serde_json::Value;

use super::items_of;

/// As it is stored in a message's `replay`.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    Reasoning(Value),
    Text { bytes: usize, phase: Value },
    Call,
}

pub enum Piece<'a> {
    Reasoning(&'a Value),
    Text { text: &'a str, phase: Option<&'a str> },
    Call(&'a ToolCall),
}

/// Null if the message alone says it all.
pub fn store(slots: &[Slot]) -> Value {
    let adds_nothing = |slot: &Slot| matches!(slot, Slot::Call | Slot::Text { phase: Value::Null, .. });
    if slots.iter().all(adds_nothing) { Value::Null } else { serde_json::to_value(slots).unwrap_or_default() }
}

/// All of the message's text and calls, however they have been changed since the layout was stored.
pub fn pieces<'a>(message: &'a Message, layout: Option<&'a Value>) -> Vec<Piece<'a>> {
    let slots = layout.map_or(&[][..], items_of);
    let bytes = |slot: &Value| slot["text"]["bytes"].as_u64().map(|bytes| bytes as usize);
    let is_intact = slots.iter().filter_map(bytes).sum::<usize>() == message.text.len();
    let mut pieces = Vec::new();
    let mut remaining_text = message.text.as_str();
    let mut calls = message.calls.iter();
    for slot in slots {
        if let Some(bytes) = bytes(slot) {
            let (text, rest) =
                remaining_text.split_at_checked(bytes).filter(|_| is_intact).unwrap_or((remaining_text, ""));
            pieces.push(Piece::Text { text, phase: slot["text"]["phase"].as_str() });
            remaining_text = rest;
        } else if let Some(reasoning) = slot.get("reasoning") {
            pieces.push(Piece::Reasoning(reasoning));
        } else if let Some(call) = calls.next() {
            pieces.push(Piece::Call(call));
        }
    }
    pieces.push(Piece::Text { text: remaining_text, phase: None });
    pieces.extend(calls.map(Piece::Call));
    pieces.retain(|piece| !matches!(piece, Piece::Text { text, .. } if text.trim().is_empty()));
    // Providers reject reasoning that leads to nothing.
    while pieces.pop_if(|piece| matches!(piece, Piece::Reasoning(_))).is_some() {}
    pieces
}
