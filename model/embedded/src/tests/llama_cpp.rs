//! llama.cpp as a second opinion on our GGUF files and our arithmetic.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::*;

struct Server {
    child: Child,
    socket: PathBuf,
    _folder: TempDir,
}

impl Server {
    fn start(model: &std::path::Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("llama.sock");
        let mut command = Command::new(std::env::var_os("HABITUS_TEST_LLAMA_SERVER").expect("llama-server's path"));
        command.args(["--offline", "--no-ui", "-c", "512", "-np", "1", "-t", "1", "--host"]).arg(&socket);
        let child = command.arg("-m").arg(model).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { child, socket, _folder: folder }
    }

    /// Asks again until the model has loaded.
    fn post(&mut self, path: &str, body: &Value) -> Value {
        let body = body.to_string();
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let mut response = String::new();
            let exchanged = UnixStream::connect(&self.socket).and_then(|mut stream| {
                let length = body.len();
                write!(stream, "POST {path} HTTP/1.1\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")?;
                stream.read_to_string(&mut response)
            });
            if exchanged.is_ok() && response.starts_with("HTTP/1.1 200") {
                return serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
            }
            assert!(self.child.try_wait().unwrap().is_none() && Instant::now() < deadline, "no answer: {response}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Compares the five likeliest next tokens.
fn assert_agrees(server: &mut Server, engine: &mut Engine, tokens: &[Token], tolerance: f32) {
    let reply = server.post("/completion", &json!({"prompt": tokens, "n_predict": 1, "n_probs": 5, "temperature": 0}));
    let likeliest = reply["completion_probabilities"][0]["top_logprobs"].as_array().expect("probabilities");
    let theirs: Vec<f32> = likeliest.iter().map(|token| token["logprob"].as_f64().unwrap() as f32).collect();
    let scores = scores(engine, tokens);
    let total = scores.iter().map(|score| score.exp()).sum::<f32>().ln();
    let ours: Vec<f32> = likeliest.iter().map(|token| scores[token["id"].as_u64().unwrap() as usize] - total).collect();
    assert_eq!(theirs.len(), 5);
    assert_close(&ours, &theirs, tolerance);
}

#[test]
#[ignore = "needs llama-server"]
fn llama_cpp_scores_a_generated_qwen3_alike() {
    let converted = Converted::new(&Tiny::random("qwen3", 56));
    assert_agrees(&mut Server::start(&converted.file()), &mut converted.load().unwrap(), &some_tokens(40), 0.05);
}

#[test]
#[ignore = "needs llama-server and SmolLM2-135M"]
fn llama_cpp_splits_and_scores_real_text_alike() {
    let file = PathBuf::from(std::env::var_os("HABITUS_TEST_GGUF").expect("a model's path"));
    let prefixes = tempfile::tempdir().unwrap();
    let options = Options { window: 512, max_memory: None, threads: Some(1), prefixes: prefixes.path().into() };
    let mut engine = Engine::load("smol", &file, &options, &patient()).unwrap();
    let mut server = Server::start(&file);
    let text = "In 2024,  I'd paid €13.50\n\n\tfor 日本茶 🙂. The capital of France is";
    let mut tokens = Vec::new();
    engine.vocabulary.encode(text, &mut tokens).unwrap();
    assert_eq!(server.post("/tokenize", &json!({"content": text}))["tokens"], json!(tokens));
    assert_agrees(&mut server, &mut engine, &tokens, 0.4);
}
