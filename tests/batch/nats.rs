//! A real NATS server on loopback, and workers that have homes of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{obedient, signal};
use crate::support::{Run, World, wait_until};

pub struct Nats {
    folder: TempDir,
    process: Option<Child>,
    /// -1 has the server choose.
    port: i32,
    lines: String,
}

impl Nats {
    pub fn start() -> Self {
        Self::with("jetstream {store_dir: data}")
    }

    /// With these lines in its settings.
    pub fn with(lines: &str) -> Self {
        let mut nats = Self { folder: TempDir::new().unwrap(), process: None, port: -1, lines: lines.to_owned() };
        nats.up();
        nats
    }

    /// On the port that it had before.
    pub fn up(&mut self) {
        let folder = self.folder.path();
        let log = self.folder.path().join("log");
        fs::write(folder.join("nats.conf"), format!("host: 127.0.0.1\nport: {}\n{}\n", self.port, self.lines)).unwrap();
        let mut command = Command::new(std::env::var("HABITUS_TEST_NATS").expect("run .ci/counterparts/batch.sh"));
        command.args(["-c", "nats.conf"]).current_dir(folder);
        let mut spawn = || command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let process = self.process.insert(spawn());
        let mut said = String::new();
        wait_until("NATS is ready", || {
            // Another test's connection may hold the port for a moment.
            if process.try_wait().unwrap().is_some() {
                let said = fs::read_to_string(&log).unwrap();
                assert!(said.contains("address already in use"), "{said}");
                *process = spawn();
            }
            said = fs::read_to_string(&log).unwrap();
            said.contains("Server is ready")
        });
        let port = said.split_once("client connections on 127.0.0.1:").unwrap().1.lines().next().unwrap();
        self.port = port.parse().unwrap();
    }

    pub fn kill(&mut self) {
        self.process.take().into_iter().for_each(super::kill);
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    /// A machine that knows this server. `more` goes into its `workers` settings.
    pub fn world(&self, more: &str) -> World {
        obedient(&format!("workers: {{url: '{}', {more}}}", self.url()))
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A process that would otherwise run for ever, killed when dropped.
pub struct Running(pub Option<Child>);

impl Running {
    pub fn worker(world: &World, name: &str, parallel: u32) -> Self {
        let mut command = world.command(&["worker", "--json", "--name", name, "-j", &parallel.to_string()]);
        let log = world.work().join(format!("{name}.log"));
        let child = command.stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let mut worker = Self(Some(child));
        wait_until("the worker is up", || {
            assert!(worker.0.as_mut().unwrap().try_wait().unwrap().is_none(), "{}", read(&log));
            read(&log).contains("is taking tasks")
        });
        worker
    }

    pub fn batch(world: &World, options: &[&str]) -> Self {
        Self(Some(super::start(world, &[&["--workers"], options].concat())))
    }

    pub fn signal(&self, number: i32) {
        signal(self.0.as_ref().unwrap(), number);
    }

    pub fn finish(mut self, world: &World) -> Run {
        wait_until("the process has ended", || self.0.as_mut().unwrap().try_wait().unwrap().is_some());
        world.finish(self.0.take().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(super::kill);
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}
