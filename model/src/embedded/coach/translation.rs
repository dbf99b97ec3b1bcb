//! Translates between the two tools that the model is shown and the real ones.

use habitus_embedded::{Call, Message};
use serde_json::{Map, Value};

use super::commands::quoted;
use super::examples::EXAMPLES;
use crate::{BasicAction, BasicTool, Request};

pub struct Translator {
    shell: BasicTool,
    file_reader: BasicTool,
    memory: Option<BasicTool>,
}

impl Translator {
    /// `None` unless the request offers a tool that runs commands and one that reads files.
    pub fn for_request(request: &Request) -> Option<Self> {
        let is_offered = |tool: &&BasicTool| request.prompt.tools.iter().any(|spec| spec.name == tool.name);
        let tool_for = |action| {
            let mut offered = request.basic_tools.iter().filter(is_offered);
            offered.find(|tool| tool.usage.action == action).cloned()
        };
        Some(Self {
            shell: tool_for(BasicAction::RunCommand)?,
            file_reader: tool_for(BasicAction::ReadFile)?,
            memory: tool_for(BasicAction::RememberAboutUser),
        })
    }

    pub fn can_remember(&self) -> bool {
        self.memory.is_some()
    }

    /// The real call that the model means.
    pub fn to_real(&self, call: Call) -> Call {
        if let Some(command) = call.arguments["command"].as_str() {
            return match file_printed_by(command) {
                Some(path) => call_to(&self.file_reader, &path),
                None => call_to(&self.shell, command),
            };
        }
        match (&self.memory, call.arguments["fact"].as_str()) {
            (Some(memory), Some(fact)) => call_to(memory, fact),
            _ => call,
        }
    }

    /// Makes past calls and their results look like those in the examples.
    pub fn rewrite_history(&self, messages: &mut [Message]) {
        let mut was_file_read = false;
        for message in messages {
            match message {
                Message::Assistant { calls, .. } => {
                    was_file_read = calls.iter().all(|call| call.name == self.file_reader.name);
                    *calls = calls.iter().map(|call| self.to_shown(call)).collect();
                }
                Message::Result(text) if was_file_read => {
                    *text = text.lines().map(without_line_number).collect::<Vec<_>>().join("\n");
                }
                _ => {}
            }
        }
    }

    /// The reverse of `to_real`. Calls to other tools, made by another model earlier in the session, stay as they are.
    fn to_shown(&self, call: &Call) -> Call {
        if let Some(command) = argument_for(&self.shell, call) {
            EXAMPLES.run(command)
        } else if let Some(path) = argument_for(&self.file_reader, call) {
            EXAMPLES.run(&print_command(path))
        } else if let Some(fact) = self.memory.as_ref().and_then(|memory| argument_for(memory, call)) {
            EXAMPLES.remember(fact)
        } else {
            call.clone()
        }
    }
}

fn call_to(tool: &BasicTool, argument: &str) -> Call {
    let mut arguments = Map::new();
    for (name, value) in tool.usage.fixed_arguments {
        arguments.insert(name.to_string(), Value::from(*value));
    }
    arguments.insert(tool.usage.argument.to_owned(), argument.into());
    Call { name: tool.name.clone(), arguments: arguments.into() }
}

/// `None` if the call is to another tool.
fn argument_for<'a>(tool: &BasicTool, call: &'a Call) -> Option<&'a str> {
    (call.name == tool.name).then(|| call.arguments[tool.usage.argument].as_str().unwrap_or_default())
}

fn print_command(path: &str) -> String {
    format!("cat {}", quoted(path))
}

/// The file, if the command does nothing but print one.
fn file_printed_by(command: &str) -> Option<String> {
    let [_, path] = <[String; 2]>::try_from(shlex::split(command)?).ok()?;
    (command == print_command(&path)).then_some(path)
}

fn without_line_number(line: &str) -> &str {
    match line.split_once('|') {
        Some((number, text)) if number.parse::<u64>().is_ok() => text,
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::BasicUse;

    #[test]
    fn calls_go_to_the_declared_tools_and_are_shown_again_as_they_were_written() {
        let tool = |name: &str, action, argument, fixed_arguments| BasicTool {
            name: name.to_owned(),
            usage: BasicUse { action, argument, fixed_arguments },
        };
        let translator = Translator {
            shell: tool("sh", BasicAction::RunCommand, "line", &[]),
            file_reader: tool("open", BasicAction::ReadFile, "file", &[]),
            memory: Some(tool("notes", BasicAction::RememberAboutUser, "note", &[("do", "add")])),
        };
        let cases = [
            (EXAMPLES.run("cat notes.txt"), "open", json!({"file": "notes.txt"})),
            (EXAMPLES.run(r"cat 'Ana'\''s list.txt'"), "open", json!({"file": "Ana's list.txt"})),
            (EXAMPLES.run("cat notes.txt | wc -l"), "sh", json!({"line": "cat notes.txt | wc -l"})),
            (EXAMPLES.run("cat *.txt"), "sh", json!({"line": "cat *.txt"})),
            (EXAMPLES.remember("Likes tea."), "notes", json!({"do": "add", "note": "Likes tea."})),
        ];
        for (written, name, arguments) in cases {
            let real = translator.to_real(written.clone());
            assert_eq!(real, Call { name: name.to_owned(), arguments });
            assert_eq!(translator.to_shown(&real), written);
        }
    }
}
