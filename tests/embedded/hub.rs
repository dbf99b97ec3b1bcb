//! A stand-in for Hugging Face that can cut or corrupt a download.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::World;
use crate::support::model::http::{self, Incoming, Listener};

#[derive(Default)]
pub struct State {
    repositories: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    /// Nothing of the weights is sent past this byte.
    pub cut_at: Option<usize>,
    pub corrupts: bool,
    pub ignores_ranges: bool,
    pub requests: Vec<Incoming>,
}

pub struct Hub {
    state: Arc<Mutex<State>>,
    _listener: Listener,
}

impl Hub {
    /// Serves `world` one repository, and refuses any other.
    pub fn start(world: &mut World, repository: &str, files: BTreeMap<String, Vec<u8>>) -> Self {
        let state = State { repositories: [(repository.to_owned(), files)].into(), ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let listener = Listener::start(move |mut stream| {
            let Some(request) = http::read(&mut BufReader::new(stream.try_clone()?))? else { return Ok(()) };
            let mut state = shared.lock().unwrap();
            state.requests.push(request);
            state.answer(&mut stream)
        });
        world.set_env("HF_ENDPOINT", &format!("http://{}", listener.address));
        Self { state, _listener: listener }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The `Range` of each request for weights.
    pub fn ranges(&self) -> Vec<Option<String>> {
        let state = self.state();
        let weights = state.requests.iter().filter(|request| is_weights(&request.target));
        weights.map(|request| request.headers.get("range").cloned()).collect()
    }
}

fn is_weights(name: &str) -> bool {
    name.ends_with(".safetensors") || name.ends_with(".gguf")
}

fn entry((name, bytes): (&String, &Vec<u8>)) -> Value {
    let digest: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    json!({"type": "file", "path": name, "size": bytes.len(), "lfs": is_weights(name).then(|| json!({"oid": digest}))})
}

impl State {
    fn answer(&self, stream: &mut TcpStream) -> io::Result<()> {
        let request = self.requests.last().unwrap();
        let close = [("connection".to_owned(), "close".to_owned())];
        let Some((_, files)) = self.repositories.iter().find(|(name, _)| request.target.contains(*name)) else {
            return http::respond(stream, 403, &close, "");
        };
        let Some((_, name)) = request.target.split_once("/resolve/main/") else {
            return http::respond(stream, 200, &close, &files.iter().map(entry).collect::<Value>().to_string());
        };
        let mut bytes = files[name].clone();
        if self.corrupts && is_weights(name) {
            *bytes.last_mut().unwrap() ^= 1;
        }
        let range = request.headers.get("range").filter(|_| !self.ignores_ranges);
        let start = range.map_or(0, |range| range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap());
        let end = self.cut_at.filter(|_| is_weights(name)).unwrap_or(bytes.len());
        let status = if range.is_some() { 206 } else { 200 };
        let length = bytes.len() - start;
        write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")?;
        stream.write_all(&bytes[start..end])
    }
}
