//! How each family of models was taught to see a conversation and to call a tool.

mod json;
mod prompt;

use regex::escape;
use serde_json::{Value, json};

pub use self::json::spaced_json;
use self::prompt::Prompt;
use crate::gguf::Gguf;
use crate::vocabulary::{Token, Vocabulary};
use crate::{Call, Chat, Error, Expect, Message, Result, Tool, grammar};

const END_MARKERS: [&str; 5] = ["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"];
/// How much of the request is repeated after each result.
const REMINDER_CHARACTERS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// ChatML, with a list of calls between tags that are ordinary text. It was never taught to read a result.
    Smol,
    /// ChatML, with tags that are markers. A model that `thinks` is told not to: it would take minutes on a CPU.
    Qwen {
        thinks: bool,
    },
    Llama3,
}

/// What surrounds a call's JSON, and the key of its arguments.
pub struct CallSyntax {
    /// A marker, or empty.
    pub opening: &'static str,
    pub before: &'static str,
    key: &'static str,
    after: &'static str,
    closing: &'static str,
}

pub struct Rendered {
    pub tokens: Vec<Token>,
    /// How many of them come from the stable tier, the tools and the examples.
    pub stable: usize,
}

impl Format {
    pub fn detect(file: &Gguf, vocabulary: &Vocabulary) -> Result<Self> {
        let has = |marker| vocabulary.marker(marker).is_some();
        let template = file.text("tokenizer.chat_template").unwrap_or_default();
        match (has("<|im_start|>"), has("<tool_call>")) {
            (true, true) => Ok(Self::Qwen { thinks: has("<think>") && template.contains("enable_thinking") }),
            (true, false) => Ok(Self::Smol),
            _ if has("<|start_header_id|>") => Ok(Self::Llama3),
            _ => Err(Error::Unsupported("this model's chat format, only ChatML and Llama 3's".into())),
        }
    }

    pub fn end_tokens(vocabulary: &Vocabulary) -> Vec<Token> {
        END_MARKERS.iter().filter_map(|marker| vocabulary.marker(marker)).collect()
    }

    pub fn call_syntax(self) -> CallSyntax {
        match self {
            Self::Smol => CallSyntax {
                opening: "",
                before: "<tool_call>[",
                key: "arguments",
                after: "]</tool_call>",
                closing: "",
            },
            Self::Qwen { .. } => CallSyntax {
                opening: "<tool_call>",
                before: "\n",
                key: "arguments",
                after: "\n",
                closing: "</tool_call>",
            },
            Self::Llama3 => CallSyntax { opening: "", before: "", key: "parameters", after: "", closing: "" },
        }
    }

    /// The token with which the model starts a call.
    pub fn call_token(self, vocabulary: &Vocabulary) -> Result<Option<Token>> {
        let syntax = self.call_syntax();
        let mut prompt = Prompt::new(vocabulary);
        prompt.markup(syntax.opening)?.text(syntax.before).text("{\"name");
        Ok(prompt.finish()?.first().copied())
    }

    /// Matches one call to one of `tools`, after the opening marker.
    pub fn call_pattern(self, tools: &[Tool]) -> Result<String> {
        let CallSyntax { before, key, after, .. } = self.call_syntax();
        let call = |tool: &Tool| {
            let name = escape(&Value::from(tool.name.as_str()).to_string());
            Ok(format!(
                r#"\{{"name": {name}, "{key}": {}\}}"#,
                grammar::pattern(tool.narrowed.as_ref().unwrap_or(&tool.parameters))?
            ))
        };
        let usable = tools.iter().filter(|tool| tool.narrowed != Some(Value::Bool(false)));
        let calls = usable.map(call).collect::<Result<Vec<_>>>()?.join("|");
        // SmolLM2 says that it needs no tool with an empty list.
        let optional = if self == Self::Smol { "?" } else { "" };
        Ok(format!("{}(?:{calls}){optional}{}", escape(before), escape(after)))
    }

    /// Reads what `call_pattern` matched.
    pub fn parse_call(self, text: &str) -> Option<Call> {
        let CallSyntax { before, key, after, .. } = self.call_syntax();
        let mut call: Value = serde_json::from_str(text.strip_prefix(before)?.strip_suffix(after)?).ok()?;
        Some(Call { name: call["name"].as_str()?.to_owned(), arguments: call[key].take() })
    }

    pub fn render(self, vocabulary: &Vocabulary, chat: &Chat) -> Result<Rendered> {
        let mut prompt = Prompt::new(vocabulary);
        if self == Self::Llama3 {
            prompt.markup("<|begin_of_text|>")?;
        }
        self.open_message(&mut prompt, "system")?;
        prompt.text(chat.stable.trim());
        self.describe_tools(&mut prompt, &chat.tools)?;
        let shows_examples = !chat.examples.is_empty();
        if shows_examples {
            for example in &chat.examples {
                self.close_message(&mut prompt)?;
                self.open_message(&mut prompt, "system")?;
                prompt.text(example.situation.trim());
                self.show_messages(&mut prompt, &example.messages)?;
            }
            self.close_message(&mut prompt)?;
            self.open_message(&mut prompt, "system")?;
        }
        let stable = prompt.boundary()?;
        if !chat.situation.trim().is_empty() {
            prompt.text(if shows_examples { "" } else { "\n\n" }).text(chat.situation.trim());
        }
        if let Expect::Json(schema) = &chat.expect {
            prompt
                .text("\n\n")
                .text(&include_str!("json_reply.md").trim_end().replace("{schema}", &spaced_json(schema)));
        }
        self.show_messages(&mut prompt, &chat.messages)?;
        self.close_message(&mut prompt)?;
        self.open_message(&mut prompt, "assistant")?;
        Ok(Rendered { tokens: prompt.finish()?, stable })
    }

    fn describe_tools(self, prompt: &mut Prompt, tools: &[Tool]) -> Result<()> {
        if tools.is_empty() {
            return Ok(());
        }
        let specs = tools.iter().map(|Tool { name, description, parameters, .. }| {
            json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
        });
        let lines = || specs.clone().map(|spec| spaced_json(&spec)).collect::<Vec<_>>().join("\n");
        let (template, specs) = match self {
            Self::Smol => (include_str!("smol_tools.md"), spaced_json(&specs.collect())),
            Self::Qwen { .. } => (include_str!("qwen_tools.md"), lines()),
            Self::Llama3 => (include_str!("llama_tools.md"), lines()),
        };
        let (before, after) = template.trim_end().split_once("{tools}").unwrap_or_default();
        prompt.text("\n\n").markup(before)?.text(&specs).markup(after)?;
        Ok(())
    }

    /// Closes the open message before each new one, and leaves the last open.
    fn show_messages(self, prompt: &mut Prompt, messages: &[Message]) -> Result<()> {
        let mut request = "";
        for message in messages {
            self.close_message(prompt)?;
            match message {
                Message::User(text) | Message::Note(text) => {
                    if request.is_empty() || matches!(message, Message::User(_)) {
                        request = text;
                    }
                    self.open_message(prompt, "user")?;
                    prompt.text(text);
                }
                Message::Assistant { text, calls } => {
                    self.open_message(prompt, "assistant")?;
                    prompt.text(text);
                    calls.iter().try_for_each(|call| self.show_call(prompt, call))?;
                }
                Message::Result(result) => self.show_result(prompt, result, request)?,
            }
        }
        Ok(())
    }

    fn show_call(self, prompt: &mut Prompt, call: &Call) -> Result<()> {
        let CallSyntax { opening, before, key, after, closing } = self.call_syntax();
        let call = spaced_json(&json!({"name": call.name, key: call.arguments}));
        prompt.markup(opening)?.text(before).text(&call).text(after).markup(closing)?;
        Ok(())
    }

    fn show_result(self, prompt: &mut Prompt, result: &str, request: &str) -> Result<()> {
        self.open_message(prompt, if self == Self::Llama3 { "ipython" } else { "user" })?;
        match self {
            Self::Smol => {
                let (before, after) =
                    include_str!("smol_result.md").trim_end().split_once("{result}").unwrap_or_default();
                let reminder =
                    after.replace("{request}", &request.chars().take(REMINDER_CHARACTERS).collect::<String>());
                prompt.text(before).text(result.trim_end()).text(&reminder)
            }
            Self::Qwen { .. } => prompt.markup("<tool_response>\n")?.text(result).markup("\n</tool_response>")?,
            Self::Llama3 => prompt.text(result),
        };
        Ok(())
    }

    fn open_message(self, prompt: &mut Prompt, role: &str) -> Result<()> {
        match self {
            Self::Llama3 => prompt.markup("<|start_header_id|>")?.text(role).markup("<|end_header_id|>\n\n")?,
            _ => prompt.markup("<|im_start|>")?.text(role).text("\n"),
        };
        // Past replies keep their empty thought, so that each prompt extends the last.
        if role == "assistant" && self == (Self::Qwen { thinks: true }) {
            prompt.markup("<think>\n\n</think>\n\n")?;
        }
        Ok(())
    }

    fn close_message(self, prompt: &mut Prompt) -> Result<()> {
        prompt.markup(if self == Self::Llama3 { "<|eot_id|>" } else { "<|im_end|>\n" }).map(drop)
    }
}
