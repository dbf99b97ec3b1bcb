//! The two tools that the model is shown, and worked examples of their use.

use std::sync::LazyLock;

use habitus_embedded::{Call, Example, Message, Tool};
use serde::Deserialize;
use serde_json::json;

pub static EXAMPLES: LazyLock<Examples> =
    LazyLock::new(|| serde_json::from_str(include_str!("examples.json")).expect("the bundled examples are valid"));

#[derive(Deserialize)]
pub struct Examples {
    pub shell: Tool,
    pub remember: Tool,
    situation: String,
    exchanges: Vec<Exchange>,
}

#[derive(Deserialize)]
struct Exchange {
    request: String,
    /// Each with its output.
    #[serde(default)]
    commands: Vec<(String, String)>,
    #[serde(default)]
    facts: Vec<String>,
    answer: String,
}

impl Examples {
    pub fn run(&self, command: &str) -> Call {
        Call { name: self.shell.name.clone(), arguments: json!({"command": command}) }
    }

    pub fn remember(&self, fact: &str) -> Call {
        Call { name: self.remember.name.clone(), arguments: json!({"fact": fact}) }
    }

    pub fn example(&self) -> Example {
        let mut messages = Vec::new();
        for Exchange { request, commands, facts, answer } in &self.exchanges {
            messages.push(Message::User(request.clone()));
            let commands = commands.iter().map(|(command, output)| (self.run(command), output.as_str()));
            for (call, result) in commands.chain(facts.iter().map(|fact| (self.remember(fact), "Saved."))) {
                messages.push(Message::Assistant { text: String::new(), calls: vec![call] });
                messages.push(Message::Result(result.into()));
            }
            messages.push(Message::Assistant { text: answer.clone(), calls: Vec::new() });
        }
        Example { situation: self.situation.clone(), messages }
    }
}
