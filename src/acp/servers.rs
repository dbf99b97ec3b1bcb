//! The MCP servers that an editor brings.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::McpServer;
use habitus_config::clip;
use habitus_config::settings::McpServerSettings;
use habitus_net as net;

/// Their settings by name, and a line for each that is left out.
pub fn settings_for(servers: Vec<McpServer>, is_remote: bool) -> (BTreeMap<String, McpServerSettings>, Vec<String>) {
    let mut usable = BTreeMap::new();
    let mut notes = Vec::new();
    for server in servers {
        let (name, settings) = match server {
            McpServer::Stdio(server) => {
                let command = Some(server.command.display().to_string());
                let env = server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
                (server.name, Ok(McpServerSettings { command, args: server.args, env, ..Default::default() }))
            }
            McpServer::Http(server) => {
                let headers = server.headers.into_iter().map(|header| (header.name, header.value)).collect();
                (server.name, Ok(McpServerSettings { url: Some(server.url), headers, ..Default::default() }))
            }
            McpServer::Sse(server) => (server.name, Err("it uses the old SSE transport")),
            _ => continue,
        };
        match settings {
            Ok(settings) if is_remote && is_on_this_machine(&settings) => {
                notes.push(left_out(&name, "it is on this machine, and the agent is on another"));
            }
            Ok(settings) => drop(usable.insert(name, settings)),
            Err(why) => notes.push(left_out(&name, why)),
        }
    }
    (usable, notes)
}

fn is_on_this_machine(settings: &McpServerSettings) -> bool {
    settings.url.as_deref().and_then(net::parse_address).is_none_or(|url| net::is_loopback(&url))
}

fn left_out(name: &str, why: &str) -> String {
    format!("The MCP server {} is left out: {why}.", clip::line(name, 80))
}
