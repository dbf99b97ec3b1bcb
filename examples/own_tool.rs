//! Gives the agent one tool of our own, and no others: `cargo run --example own_tool`

use std::collections::BTreeMap;

use habitus::{Agent, Tool};

const SCHEMA: &str = r#"{"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}"#;

fn main() -> Result<(), habitus::Error> {
    habitus::init();

    let shelves = BTreeMap::from([("bolts", 140), ("nuts", 12)]);
    let stock = Tool::new("stock", "How many of an item are in stock.", SCHEMA, move |arguments| {
        let arguments: serde_json::Value = serde_json::from_str(arguments)?;
        let item = arguments["item"].as_str().ok_or("name an `item`")?;
        let count = shelves.get(item).ok_or("we stock only bolts and nuts")?;
        Ok(format!("{count} {item}"))
    });

    let agent = Agent::builder().tool(stock.read_only()).built_in_tools(&[]).learn(false).build()?;
    let mut session = agent.new_session()?;
    for question in ["How many nuts are left?", "And do we have more bolts than that?"] {
        println!("{}", session.send(question).finish()?.answer);
    }
    Ok(())
}
