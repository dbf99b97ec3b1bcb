//! A reply's text on its way to the person: inline thinking is set apart, and what may be a tool call is held back.

use habitus_memory::{ToolCall, ToolSpec};

use super::plain_calls::{self, Likeness};
use crate::{Listener, Update};

const THINK: &str = "<think>";
const END_THINK: &str = "</think>";
/// Bytes of white space that may come before the thinking.
const LEAD_IN: usize = 64;

/// The end of a reply that is tool calls written as text.
pub struct Written {
    /// Empty if they cannot be recovered.
    pub calls: Vec<ToolCall>,
    pub source: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Opening,
    Thinking,
    /// The blank lines after the thinking.
    Pausing,
    Speaking,
}

pub struct Prose<'a> {
    tools: &'a [ToolSpec],
    listener: &'a dyn Listener,
    stage: Stage,
    /// What is not yet known to be thought or speech.
    unsorted: String,
    thought: String,
    text: String,
    /// Bytes of `text` that have been shown.
    shown: usize,
    place: Place,
}

/// Where the shown text has got to in its Markdown.
#[derive(Default)]
struct Place {
    has_words: bool,
    mid_line: bool,
    in_fence: bool,
    in_span: bool,
    /// Backticks in a row.
    ticks: u8,
}

impl Place {
    fn pass(&mut self, character: char) {
        self.ticks = if character == '`' { self.ticks.saturating_add(1) } else { 0 };
        self.in_fence ^= self.ticks == 3;
        self.in_span = character != '\n' && self.in_span ^ (self.ticks == 1);
        self.mid_line = character != '\n' && (self.mid_line || !character.is_whitespace());
        self.has_words |= self.mid_line;
    }
}

impl<'a> Prose<'a> {
    pub fn new(tools: &'a [ToolSpec], listener: &'a dyn Listener) -> Self {
        let (unsorted, thought, text, place) = Default::default();
        Self { tools, listener, stage: Stage::Opening, unsorted, thought, text, shown: 0, place }
    }

    pub fn written(&self) -> usize {
        self.unsorted.len() + self.thought.len() + self.text.len()
    }

    pub fn think(&mut self, thought: &str) {
        if !thought.is_empty() {
            self.thought.push_str(thought);
            self.listener.update(Update::Reasoning(thought.to_owned()));
        }
    }

    pub fn say(&mut self, more: &str) {
        self.unsorted.push_str(more);
        while self.sort() {}
        self.show(false);
    }

    /// The text, the thinking, and the calls that were written after the text.
    pub fn finish(&mut self) -> (String, String, Option<Written>) {
        let rest = std::mem::take(&mut self.unsorted);
        match self.stage {
            Stage::Thinking => self.think(&rest),
            _ => self.text.push_str(&rest),
        }
        // Some chat templates open the tag themselves, so only its end is in the reply.
        if let Some((thought, text)) = self.text.clone().split_once("\n</think>\n")
            && !thought.contains(THINK)
            && !thought.contains("```")
        {
            self.listener.update(Update::Discard);
            self.think(thought);
            self.text = text.trim_start().to_owned();
            self.shown = 0;
            self.place = Place::default();
        }
        let calls = self.show(true);
        let source = self.text.split_off(self.shown);
        let written = calls.map(|calls| Written { calls, source });
        (std::mem::take(&mut self.text), std::mem::take(&mut self.thought), written)
    }

    /// Moves what it can out of `unsorted`. True if the stage changed, so that there may be more to move.
    fn sort(&mut self) -> bool {
        let unsorted = std::mem::take(&mut self.unsorted);
        let start = unsorted.trim_start();
        let (stage, rest) = match self.stage {
            Stage::Opening if unsorted.len() - start.len() > LEAD_IN => (Stage::Speaking, &*unsorted),
            Stage::Opening if start.starts_with(THINK) => (Stage::Thinking, &start[THINK.len()..]),
            Stage::Opening if THINK.starts_with(start) => (Stage::Opening, &*unsorted),
            // Its opening space counts when it continues an answer that was cut off.
            Stage::Opening => (Stage::Speaking, &*unsorted),
            Stage::Pausing if start.is_empty() => (Stage::Pausing, ""),
            Stage::Pausing => (Stage::Speaking, start),
            Stage::Thinking => {
                let begun = (0..END_THINK.len()).rfind(|bytes| unsorted.ends_with(&END_THINK[..*bytes])).unwrap_or(0);
                let (thought, stage, rest) = match unsorted.split_once(END_THINK) {
                    Some((thought, rest)) => (thought, Stage::Pausing, rest),
                    None => (&unsorted[..unsorted.len() - begun], Stage::Thinking, &END_THINK[..begun]),
                };
                self.think(thought);
                (stage, rest)
            }
            Stage::Speaking => {
                self.text.push_str(&unsorted);
                (Stage::Speaking, "")
            }
        };
        rest.clone_into(&mut self.unsorted);
        std::mem::replace(&mut self.stage, stage) != stage
    }

    /// Shows the text up to where a call may begin. Only the whole reply can tell whether one does.
    fn show(&mut self, is_whole: bool) -> Option<Vec<ToolCall>> {
        let start = self.shown;
        let mut calls = None;
        for character in self.text[start..].chars() {
            let rest = &self.text[self.shown..];
            let place = &self.place;
            let likeness = match self.tools.is_empty() || place.in_fence || place.in_span || character.is_whitespace() {
                true => Likeness::None,
                false => plain_calls::likeness(rest, !place.mid_line, self.tools),
            };
            if is_whole {
                calls = plain_calls::read(rest, likeness, !place.has_words, self.tools);
            }
            if calls.is_some() || !is_whole && likeness != Likeness::None {
                break;
            }
            self.place.pass(character);
            self.shown += character.len_utf8();
        }
        if self.shown > start {
            self.listener.update(Update::Text(self.text[start..self.shown].to_owned()));
        }
        calls
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What a person would be looking at.
    #[derive(Default)]
    struct Screen(std::sync::Mutex<String>);

    impl Listener for Screen {
        fn update(&self, update: Update) {
            let mut shown = self.0.lock().unwrap();
            match update {
                Update::Text(text) => shown.push_str(&text),
                Update::Discard => shown.clear(),
                _ => {}
            }
        }
    }

    /// The text, the thinking and the written calls, which must not depend on how the stream was split.
    fn hear(reply: &str) -> (String, String, Option<Vec<String>>) {
        let parameters = json!({"properties": {"command": {}}}).into();
        let tools = [ToolSpec { name: "terminal".into(), description: String::new(), parameters }];
        let characters: Vec<char> = reply.chars().collect();
        let outcomes = [1, 2, 3, 7, 10_000].map(|size| {
            let screen = Screen::default();
            let mut prose = Prose::new(&tools, &screen);
            characters.chunks(size).for_each(|piece| prose.say(&String::from_iter(piece)));
            let (text, thought, written) = prose.finish();
            assert_eq!(*screen.0.lock().unwrap(), text, "{reply}");
            let line = |call: &ToolCall| format!("{} {}", call.name, call.arguments);
            (text, thought, written.map(|written| written.calls.iter().map(line).collect()))
        });
        assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{reply}: {outcomes:?}");
        outcomes[0].clone()
    }

    #[test]
    fn thinking_is_set_apart() {
        assert_eq!(hear("\n<think>想 a < b</think>\n\nYes."), ("Yes.".into(), "想 a < b".into(), None));
        assert_eq!(hear("hmm\n</think>\n\nYes."), ("Yes.".into(), "hmm".into(), None));
        assert_eq!(hear("<think>never ends"), (String::new(), "never ends".into(), None));
    }

    #[test]
    fn written_calls_are_recovered() {
        let call = r#"{"name": "terminal", "arguments": {"command": "ls"}}"#;
        let replies = [
            format!("\n {call}"),
            format!("[{call}]"),
            format!("```json\n{call}\n```"),
            format!("Looking. <tool_call>\n{call}\n</tool_call>\n"),
            format!("<think>hm</think><tool_call>[{call}]"),
            format!("[TOOL_CALLS][{call}]"),
            r#"<|python_tag|>{"name": "terminal", "parameters": {"command": "ls"}}"#.to_owned(),
            r#"{"type":"function","function":{"name":"terminal","arguments":"{\"command\":\"ls\"}"}}"#.to_owned(),
            r#"<function=terminal>{"command": "ls"}</function>"#.to_owned(),
            "<tool_call>\n<function=terminal>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"
                .to_owned(),
            r#"<invoke name="terminal"><parameter name="command">ls</parameter></invoke>"#.to_owned(),
        ];
        for reply in replies {
            assert_eq!(hear(&reply).2.unwrap(), [r#"terminal {"command":"ls"}"#], "{reply}");
        }
    }

    #[test]
    fn doubtful_calls_are_neither_shown_nor_recovered() {
        let replies = [
            r#"<tool_call>{"name": "terminal", "arguments": {"command": "rm"#,
            r#"{"name": "terminal", "arguments": {"command": "rm"#,
            r#"<tool_call>{"name": "terminal", "arguments": {}}</tool_call> It printed 4."#,
            "I would run:\n```json\n{\"name\": \"terminal\", \"arguments\": {}}\n```",
            "<function=terminal><parameter=command>rm",
            "terminal(command=\"ls\")",
            "```tool_code\nterminal(command='ls')\n```",
            "<｜tool▁calls▁begin｜>terminal",
        ];
        for reply in replies {
            let (text, _, calls) = hear(reply);
            assert!(calls == Some(Vec::new()) && !text.contains("terminal"), "{reply}");
        }
    }

    #[test]
    fn answers_that_only_resemble_calls_are_kept() {
        let replies = [
            "{\"name\": \"my-package\", \"version\": 2}",
            "Write `<tool_call>{\"name\": \"terminal\"}` to call it.",
            "A call is\n```json\n{\"name\": \"terminal\", \"arguments\": {}}\n```\nand that is all.",
            "```rust\nlet a = \"<tool_call>terminal\";\n```",
            "The <tool_call> tag opens one, and <think> the other. [a](b) <",
            "terminal(s) are windows.",
            " and so it ends with\n```\nterminal(window)\n```",
            r#"{"name": "terminal", "description": "Runs a command", "parameters": {}}"#,
        ];
        for reply in replies {
            assert_eq!(hear(reply), (reply.to_owned(), String::new(), None));
        }
    }

    #[test]
    fn any_mixture_of_markers_is_read_the_same_however_it_is_split() {
        let pieces = [
            "<think>",
            "</think>",
            "<tool_call>",
            "</tool_call>",
            "<function=",
            "<parameter=",
            "terminal",
            "{",
            "}",
            "[",
            "\"name\":",
            "\"terminal\"",
            "`",
            "```",
            "json",
            "\n",
            " ",
            "记🙂",
            ">",
            "(",
            ")",
            "<｜",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..1500 {
            hear(&(0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>());
        }
    }
}
