//! A small web site on loopback that remembers what it was asked.

use std::io::{BufReader, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::model::http::{self, Incoming, Listener};

pub struct Site {
    listener: Listener,
    connections: Arc<AtomicUsize>,
    requests: Arc<Mutex<Vec<Arc<Incoming>>>>,
}

/// A whole HTTP response, which ends when the connection does. `headers` are lines.
pub fn response(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.lines().map(|line| format!("{line}\r\n")).collect();
    [format!("HTTP/1.1 {status} .\r\nconnection: close\r\n{headers}\r\n").as_bytes(), body.as_ref()].concat()
}

pub fn typed(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    response(200, &format!("content-type: {content_type}"), body)
}

pub fn html(body: impl AsRef<[u8]>) -> Vec<u8> {
    typed("text/html; charset=utf-8", body)
}

pub fn redirect(to: &str) -> Vec<u8> {
    response(302, &format!("location: {to}"), "")
}

impl Site {
    /// `/go?URL` always redirects to that URL, and `/hang` never answers.
    pub fn start(answer: impl Fn(&Incoming) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let connections = Arc::<AtomicUsize>::default();
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let count = connections.clone();
        let log = requests.clone();
        let listener = Listener::start(move |mut stream| {
            count.fetch_add(1, Ordering::SeqCst);
            let mut reader = BufReader::new(stream.try_clone()?);
            let Some(request) = http::read(&mut reader)?.map(Arc::new) else { return Ok(()) };
            log.lock().unwrap().push(request.clone());
            match request.target.strip_prefix("/go?") {
                Some(url) => stream.write_all(&redirect(url)),
                None if request.target == "/hang" => http::read(&mut reader).map(drop),
                None => stream.write_all(&answer(&request)),
            }
        });
        Self { listener, connections, requests }
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.listener.address.to_string()
    }

    pub fn port(&self) -> u16 {
        self.listener.address.port()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host())
    }

    /// The setting that lets the agent reach this site and no other on loopback. Indented lines may follow.
    pub fn allowed(&self) -> String {
        format!("web:\n  allow_private: ['{}']\n", self.host())
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> Vec<Arc<Incoming>> {
        self.requests.lock().unwrap().clone()
    }
}
