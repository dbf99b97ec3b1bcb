//! A step as each wire format streams it.

use serde_json::{Value, json};

use super::{Recorded, Step};

/// The events that carry the words and calls, and those that say that the reply is whole.
pub struct Stream {
    pub content: Vec<String>,
    pub ending: Vec<String>,
}

/// `serial` makes the reply's ids differ from those of all others.
pub fn stream(step: &Step, request: &Recorded, serial: usize) -> Stream {
    chat(step, request, serial)
}

/// Text in several pieces, as it comes from a real model.
fn pieces(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    characters.chunks((characters.len() / 16).max(5)).map(String::from_iter).collect()
}

fn chat(step: &Step, request: &Recorded, serial: usize) -> Stream {
    let data = |value: Value| format!("data: {value}\n\n");
    let mut deltas = vec![json!({"role": "assistant", "content": ""})];
    deltas.extend(pieces(&step.thought).iter().map(|piece| json!({"reasoning_content": piece})));
    deltas.extend(pieces(&step.text).iter().map(|piece| json!({"content": piece})));
    for (index, (name, arguments)) in step.calls.iter().enumerate() {
        let (id, function) = (format!("call_{serial}_{index}"), json!({"name": name, "arguments": ""}));
        deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
        let more = |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]});
        deltas.extend(pieces(arguments).into_iter().map(more));
    }
    let reason = match step.calls.len() {
        _ if step.at_output_limit => "length",
        0 => "stop",
        _ => "tool_calls",
    };
    let usage = json!({
        "prompt_tokens": request.input_tokens,
        "completion_tokens": request.output_tokens,
        "prompt_tokens_details": {"cached_tokens": step.cached},
    });
    let delta = |delta| data(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}));
    let ending = vec![
        data(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})),
        data(json!({"choices": [], "usage": usage})),
        "data: [DONE]\n\n".to_owned(),
    ];
    Stream { content: deltas.into_iter().map(delta).collect(), ending }
}
