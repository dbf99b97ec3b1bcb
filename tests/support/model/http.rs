//! Just enough HTTP/1.1 to serve, and to fail in the ways that real connections do.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Serves each connection to a loopback port in a thread of its own, until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self { address: socket.local_addr().unwrap(), closed: Arc::default() };
        let closed = listener.closed.clone();
        let serve = Arc::new(serve);
        std::thread::spawn(move || {
            for stream in socket.incoming().flatten().take_while(|_| !closed.load(Ordering::SeqCst)) {
                let serve = serve.clone();
                std::thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the thread that is waiting to accept.
        let _ = TcpStream::connect(self.address);
    }
}

pub struct Incoming {
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// `None` once the client has closed the connection.
pub fn read(reader: &mut impl BufRead) -> io::Result<Option<Incoming>> {
    let mut lines = reader.lines();
    let Some(first) = lines.next().transpose()? else { return Ok(None) };
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next().transpose()?.as_ref().and_then(|line| line.split_once(':')) {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let target = first.split(' ').nth(1).unwrap_or_default().to_owned();
    Ok(Some(Incoming { target, headers, body: String::from_utf8(body).expect("a request is valid UTF-8") }))
}

pub fn respond(stream: &mut TcpStream, status: u16, headers: &[(String, String)], body: &str) -> io::Result<()> {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("HTTP/1.1 {status} \r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len()).as_bytes())
}

pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/// An empty one ends the stream.
pub fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}
