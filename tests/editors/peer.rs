//! The other end of a JSON-RPC conversation on the binary's stdin and stdout.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::World;

pub struct Peer {
    child: Child,
    lines: Receiver<String>,
    last_id: u64,
    /// Every session update so far.
    pub updates: Vec<Value>,
    /// Every request for permission so far, and the option that they get.
    pub asked: Vec<Value>,
    pub choice: &'static str,
}

impl Peer {
    pub fn start(world: &World, arguments: &[&str]) -> Self {
        let mut child = world.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = channel();
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, last_id: 0, updates: Vec::new(), asked: Vec::new(), choice: "deny" }
    }

    pub fn editor(world: &World, options: &[&str]) -> Self {
        let mut editor = Self::start(world, &[&["acp", "--no-learn"], options].concat());
        assert_eq!(editor.call("initialize", json!({"protocolVersion": 1}))["protocolVersion"], 1);
        editor
    }

    pub fn mcp_client(world: &World, options: &[&str]) -> Self {
        let mut client = Self::start(world, &[&["mcp"], options].concat());
        let us = json!({"name": "test", "version": "1"});
        client.call("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us}));
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn write(&mut self, line: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// Reads up to the first message that is `wanted`. Every line must be JSON.
    #[track_caller]
    pub fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(60));
            let message: Value =
                line.unwrap_or_else(|error| panic!("{error}, after {:#?}", self.updates)).parse().unwrap();
            if wanted(&message) {
                return message;
            } else if message["method"] == "session/update" {
                self.updates.push(message["params"]["update"].clone());
            } else if message["method"] == "session/request_permission" {
                self.asked.push(message["params"].clone());
                let outcome = json!({"outcome": {"outcome": "selected", "optionId": self.choice}});
                self.write(json!({"jsonrpc": "2.0", "id": message["id"], "result": outcome}));
            }
        }
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.until(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.response(id);
        assert!(response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    /// The error of a request that must fail.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let response = self.response(id);
        assert!(response["error"].is_object(), "{response}");
        response["error"].clone()
    }

    #[track_caller]
    pub fn new_session(&mut self, folder: &Path) -> Value {
        self.call("session/new", json!({"cwd": folder, "mcpServers": []}))["sessionId"].clone()
    }

    /// Forgets earlier updates, and gives the stop reason.
    #[track_caller]
    pub fn prompt(&mut self, session: &Value, text: &str) -> Value {
        self.updates.clear();
        self.call("session/prompt", prompt(session, text))["stopReason"].clone()
    }

    pub fn updates_of(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn said(&self) -> String {
        self.updates_of("agent_message_chunk").iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// The calls as the editor shows them now.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls: Vec<Value> = self.updates_of("tool_call").into_iter().cloned().collect();
        for update in self.updates_of("tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]).expect("a known call");
            call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }

    /// Closes its input, after which it must end in good order.
    pub fn leave(mut self) {
        self.child.stdin = None;
        crate::support::wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}
