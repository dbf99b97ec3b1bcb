use std::io::BufReader;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::model::http::{self, Listener};
use super::wait_until;

/// The far end of a webhook.
pub struct Receiver {
    listener: Listener,
    status: Arc<AtomicU16>,
    /// Each body, and whether it was accepted.
    posts: Arc<Mutex<Vec<(Value, bool)>>>,
}

impl Receiver {
    pub fn start() -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let posts = Arc::new(Mutex::new(Vec::new()));
        let shared = (status.clone(), posts.clone());
        let listener = Listener::start(move |mut stream| {
            let mut reader = BufReader::new(stream.try_clone()?);
            while let Some(request) = http::read(&mut reader)? {
                let body: Value = request.body.parse().unwrap();
                let status = shared.0.load(Ordering::SeqCst);
                assert_eq!(body["id"], request.headers["idempotency-key"]);
                shared.1.lock().unwrap().push((body, status == 200));
                http::respond(&mut stream, status, &[], "")?;
            }
            Ok(())
        });
        Self { listener, status, posts }
    }

    /// For `--deliver`.
    pub fn target(&self) -> String {
        format!("webhook:http://{}/hook/s3cret-path", self.listener.address)
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn attempts(&self) -> Vec<Value> {
        self.posts.lock().unwrap().iter().map(|(body, _)| body.clone()).collect()
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.posts.lock().unwrap().iter().filter(|(_, accepted)| *accepted).map(|(body, _)| body.clone()).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        self.accepted().iter().map(|body| body["text"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<String> {
        wait_until(&format!("{count} messages have arrived"), || self.accepted().len() >= count);
        self.texts()
    }
}
