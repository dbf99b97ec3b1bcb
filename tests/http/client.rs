//! A client that sends exactly the headers it is given. It speaks HTTP/1.0, so a body ends with its connection.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use super::schemas;
use crate::support::World;

#[derive(Clone)]
pub struct Client {
    pub address: String,
    pub key: String,
    headers: BTreeMap<String, String>,
}

pub struct Reply {
    method: String,
    path: String,
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    body: BufReader<TcpStream>,
}

impl Client {
    pub fn of(world: &World) -> Self {
        let address = world.status()["daemon"]["http"].as_str().unwrap().replace("http://", "");
        let variables = world.read_home(".env");
        let key = variables.lines().find_map(|line| line.strip_prefix("HABITUS_API_KEY=")).unwrap().to_owned();
        let headers = [("host".into(), address.clone()), ("authorization".into(), format!("Bearer {key}"))].into();
        Self { address, key, headers }
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(name.into(), value.into());
        client
    }

    pub fn keyless(&self) -> Self {
        self.with("authorization", "")
    }

    /// Sends a request, and reads nothing.
    pub fn begin(&self, method: &str, path: &str, body: &str) -> std::io::Result<TcpStream> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        let headers = self.headers.iter().map(|(name, value)| [name, ": ", value, "\r\n"].concat()).collect::<String>();
        let request = format!("{method} {path} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }

    /// `None` if the connection broke.
    pub fn attempt(&self, method: &str, path: &str, body: &str) -> Option<Reply> {
        let mut body = BufReader::new(self.begin(method, path, body).ok()?);
        let mut lines = body.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let status = lines.next()?.split(' ').nth(1)?.parse().ok()?;
        let headers = lines.filter_map(|line| line.split_once(':').map(|(k, v)| (k.into(), v.trim().into()))).collect();
        Some(Reply { method: method.to_owned(), path: path.to_owned(), status, headers, body })
    }

    pub fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        self.attempt(method, path, body).unwrap()
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, "").json(200)
    }

    /// Gives the new session's path.
    pub fn new_session(&self) -> String {
        format!("/v1/sessions/{}", self.send("POST", "/v1/sessions", "").json(201)["id"].as_str().unwrap())
    }
}

impl Reply {
    #[track_caller]
    pub fn text(mut self, status: u16) -> String {
        let mut text = String::new();
        self.body.read_to_string(&mut text).unwrap();
        assert_eq!(self.status, status, "{text}");
        text
    }

    /// Also checks it against its schema.
    #[track_caller]
    pub fn json(self, status: u16) -> Value {
        let method = self.method.clone();
        let path = self.path.clone();
        let answer = serde_json::from_str(&self.text(status)).unwrap();
        schemas::check_answer(&method, &path, status, &answer);
        answer
    }

    #[track_caller]
    pub fn refused(self, status: u16, cause: &str) {
        let error = self.json(status)["error"].take();
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(error["status"] == status && error["type"].is_string(), "{error}");
    }

    /// The data of its server-sent events, up to `[DONE]`.
    pub fn events(&mut self) -> impl Iterator<Item = Value> {
        let data =
            self.body.by_ref().lines().filter_map(|line| line.unwrap().strip_prefix("data: ").map(str::to_owned));
        data.take_while(|data| data != "[DONE]").map(|data| serde_json::from_str(&data).unwrap())
    }

    pub fn next_event(&mut self, kind: &str) -> Value {
        self.events().find(|event| event["type"] == kind).unwrap()
    }
}
