//! Wire formats, faults, proxies, the choice of model, `setup` and `doctor`.

mod choosing;
mod faults;
mod formats;
mod llama_server;
mod proxies;
mod setup;

use std::net::SocketAddr;

use serde_json::json;

use crate::support::{Step, World};

const FORMATS: [&str; 3] = ["chat_completions", "responses", "anthropic_messages"];

/// A world for each wire format, with more lines of config.
fn in_each_format(lines: &str) -> impl Iterator<Item = World> {
    FORMATS.into_iter().map(move |api| {
        println!("in {api}");
        World::with_config(&format!("  api: {api}\n{lines}"))
    })
}

/// A call whose result says `item`.
fn plan(item: &str) -> Step {
    Step::call("todo", json!({"todos": [{"id": "1", "content": item, "status": "pending"}]}))
}

/// A loopback port that refuses connections, and that nothing else can take while the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
