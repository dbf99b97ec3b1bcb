//! Where the webhook gateway posts what the bot says.

use std::io::BufReader;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::model::http::{self, Listener};

pub struct Posts {
    listener: Listener,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Posts {
    pub fn start() -> Self {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let shared = bodies.clone();
        let listener = Listener::start(move |mut stream| {
            let mut reader = BufReader::new(stream.try_clone()?);
            while let Some(request) = http::read(&mut reader)? {
                shared.lock().unwrap().push(serde_json::from_str(&request.body)?);
                http::respond(&mut stream, 200, &[], "{}")?;
            }
            Ok(())
        });
        Self { listener, bodies }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    /// Each message, as `chat: text`.
    pub fn messages(&self) -> Vec<String> {
        let line = |body: &Value| format!("{}: {}", body["chat"].as_str().unwrap(), body["text"].as_str().unwrap());
        self.bodies.lock().unwrap().iter().map(line).collect()
    }
}
