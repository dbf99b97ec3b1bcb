//! A chat platform that the test plays, reached through the bridge.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::model::http::Listener;
use crate::support::wait_until;

type Interceptor = Box<dyn FnMut(&Value) -> Option<Value> + Send>;

pub struct Platform {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    abilities: Value,
    connection: Option<TcpStream>,
    connections: usize,
    /// Offered again on every connection, until the daemon acknowledges them.
    unacknowledged: Vec<Value>,
    events: usize,
    requests: Vec<Value>,
    /// The bot's messages and files as they stand, each with its `id`.
    messages: Vec<Value>,
    interceptor: Option<Interceptor>,
    holds_back_ready: bool,
}

impl Platform {
    pub fn start() -> Self {
        Self::with(json!({"buttons": 4, "upload_limit": 1000}))
    }

    /// `abilities` are the fields of the bridge's `ready`.
    pub fn with(mut abilities: Value) -> Self {
        abilities["type"] = "ready".into();
        let state = Arc::new(Mutex::new(State { abilities, ..State::default() }));
        let shared = state.clone();
        Self { listener: Listener::start(move |stream| serve(&shared, stream)), state }
    }

    pub fn command(&self) -> String {
        format!("python3 {}/tests/gateways/relay.py {}", env!("CARGO_MANIFEST_DIR"), self.listener.address.port())
    }

    /// Its line under `gateways`, with more keys.
    pub fn entry(&self, name: &str, keys: &str) -> String {
        format!(
            "  {name}: {{platform: bridge, command: {}, {keys}}}\n",
            json!(self.command().split(' ').collect::<Vec<_>>())
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Gives the event's id. It is a message unless it has a `type`.
    pub fn event(&self, mut event: Value) -> String {
        let mut state = self.state();
        state.events += 1;
        for (field, usual) in [("id", format!("in{}", state.events)), ("type", "message".to_owned())] {
            if event[field].is_null() {
                event[field] = usual.into();
            }
        }
        state.connection.iter().for_each(|mut connection| drop(writeln!(connection, "{event}")));
        state.unacknowledged.push(event.clone());
        event["id"].as_str().unwrap().to_owned()
    }

    pub fn say(&self, sender: &str, text: &str) -> String {
        self.event(json!({"sender": sender, "text": text}))
    }

    /// Gives the text of the next message to the sender.
    #[track_caller]
    pub fn ask(&self, sender: &str, text: &str) -> String {
        self.exchange(sender, json!({"sender": sender, "text": text}))
    }

    /// Mentions the bot in the group `room`, and gives its next message there.
    #[track_caller]
    pub fn ask_in_group(&self, sender: &str, text: &str) -> String {
        let name = sender.to_uppercase();
        let event = json!({"sender": sender, "sender_name": name, "text": text, "chat": "room", "group": true, "addressed": true});
        self.exchange("room", event)
    }

    #[track_caller]
    pub fn exchange(&self, chat: &str, event: Value) -> String {
        let before = self.texts(chat).len();
        self.event(event);
        self.wait_for(chat, before + 1).swap_remove(before)
    }

    /// Presses the button with this label under the newest message that has one.
    pub fn press(&self, sender: &str, chat: &str, label: &str) -> Value {
        let messages = self.messages(chat);
        let mut buttons = messages.iter().rev().flat_map(|message| message["buttons"].as_array().into_iter().flatten());
        let data = &buttons.find(|button| button["label"] == label).expect("there is such a button")["data"];
        json!({"type": "press", "sender": sender, "chat": chat, "group": chat == "room", "data": data})
    }

    pub fn messages(&self, chat: &str) -> Vec<Value> {
        self.state().messages.iter().filter(|message| message["chat"] == chat).cloned().collect()
    }

    /// A file shows as its name.
    pub fn texts(&self, chat: &str) -> Vec<String> {
        let text = |message: &Value| message["text"].as_str().or(message["name"].as_str()).unwrap().to_owned();
        self.messages(chat).iter().map(text).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, chat: &str, count: usize) -> Vec<String> {
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(50);
        wait_until("messages have come", || self.texts(chat).len() >= count || std::time::Instant::now() > deadline);
        let texts = self.texts(chat);
        assert!(texts.len() >= count, "{chat} has only {texts:#?}");
        texts
    }

    pub fn wait_for_acknowledgements(&self) {
        wait_until("every event is acknowledged", || self.state().unacknowledged.is_empty());
    }

    /// Every request of one type, whether it was taken or not.
    pub fn requests(&self, kind: &str) -> Vec<Value> {
        self.state().requests.iter().filter(|request| request["type"] == kind).cloned().collect()
    }

    pub fn connections(&self) -> usize {
        self.state().connections
    }

    /// While this is set, a new connection is not told `ready`, and so stays in the making.
    pub fn hold_back_ready(&self, holds: bool) {
        self.state().holds_back_ready = holds;
    }

    /// What it gives is sent in place of the usual result. `null` leaves the request unanswered.
    pub fn intercept(&self, interceptor: impl FnMut(&Value) -> Option<Value> + Send + 'static) {
        self.state().interceptor = Some(Box::new(interceptor));
    }
}

fn serve(state: &Mutex<State>, mut stream: TcpStream) -> io::Result<()> {
    for line in BufReader::new(stream.try_clone()?).lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if request["type"] == "hello" {
            wait_until("the connection may be made", || !state.lock().unwrap().holds_back_ready);
        }
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        let intercepted = state.interceptor.as_mut().and_then(|interceptor| interceptor(&request));
        let mut answer = match (intercepted, request["type"].as_str().unwrap()) {
            (Some(Value::Null), _) => continue,
            (Some(answer), _) => answer,
            (None, "hello") => {
                writeln!(stream, "{}", state.abilities)?;
                if request["listen"] == true {
                    state.unacknowledged.iter().try_for_each(|event| writeln!(stream, "{event}"))?;
                    state.connection = Some(stream.try_clone()?);
                    state.connections += 1;
                }
                continue;
            }
            (None, "ack") => {
                state.unacknowledged.retain(|event| event["id"] != request["id"]);
                continue;
            }
            (None, "rejected") => panic!("{request}"),
            (None, _) => json!({"type": "result", "id": state.carry_out(&request)}),
        };
        answer["request"] = request["request"].clone();
        writeln!(stream, "{answer}")?;
    }
    Ok(())
}

impl State {
    /// A key that has been seen makes no second message.
    fn carry_out(&mut self, request: &Value) -> Value {
        let mut message = request.clone();
        let id = json!(format!("out{}", self.messages.len()));
        match request["type"].as_str().unwrap() {
            "send" | "file" if let Some(same) = self.messages.iter().find(|it| it["key"] == request["key"]) => {
                return same["id"].clone();
            }
            "send" | "file" => {
                message["id"] = id.clone();
                self.messages.push(message);
            }
            "edit" => *self.messages.iter_mut().find(|it| it["id"] == request["id"]).unwrap() = message,
            _ => {}
        }
        id
    }
}
