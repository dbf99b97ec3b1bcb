//! Runs one turn and shows it as it happens: `cargo run --example ask -- "what is in this folder?"`

use std::io::Write;

use habitus::{Agent, Event};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    habitus::init();
    let message = std::env::args().nth(1).ok_or("give a message")?;

    let agent = Agent::builder().build()?;
    let mut session = agent.new_session()?;
    let mut turn = session.send(&message);
    for event in &mut turn {
        match event {
            Event::Text { text, .. } => print!("{text}"),
            Event::ToolStarted { name, summary, .. } => eprintln!("· {name} {summary}"),
            _ => {}
        }
        std::io::stdout().flush()?;
    }
    let outcome = turn.finish()?;
    println!();
    eprintln!("{:?}, in {} tokens", outcome.exit, outcome.input_tokens + outcome.output_tokens);

    for learned in session.close() {
        eprintln!("{learned}");
    }
    Ok(())
}
