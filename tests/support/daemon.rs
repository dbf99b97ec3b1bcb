use std::process::{Child, Stdio};

use serde_json::Value;

use super::{World, wait_until};

/// `habitus daemon run`, killed when dropped.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(world: &World) -> Self {
        let mut daemon = Self(world.command(&["daemon", "run"]).stderr(Stdio::null()).spawn().unwrap());
        wait_until("the daemon is up", || {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "the daemon has exited");
            world.status()["daemon"]["pid"] == daemon.0.id()
        });
        daemon
    }

    /// Sets the world's clock, and starts a daemon at that time.
    pub fn at(world: &mut World, time: &str) -> Self {
        world.set_env("HABITUS_NOW", time);
        Self::start(world)
    }

    /// Ends it as `kill -9` does.
    pub fn kill(self) {}

    pub fn stop(mut self, world: &World) {
        world.habitus(&["daemon", "stop"]).ok();
        assert!(self.0.wait().unwrap().success());
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl World {
    pub fn status(&self) -> Value {
        self.json(&["status"])
    }

    /// Every standing failure, as `subject: message`.
    pub fn failures(&self) -> String {
        let line =
            |fault: &Value| format!("{}: {}\n", fault["subject"].as_str().unwrap(), fault["message"].as_str().unwrap());
        self.status()["failures"].as_array().unwrap().iter().map(line).collect()
    }

    /// A job's runs that have ended, oldest first.
    pub fn runs(&self, job: &str) -> Vec<Value> {
        let history = self.json(&["job", "history", job]);
        history.as_array().unwrap().iter().rev().filter(|run| !run["ended"].is_null()).cloned().collect()
    }

    #[track_caller]
    pub fn wait_for_runs(&self, job: &str, count: usize) -> Vec<Value> {
        wait_until(&format!("{job} has run {count} times"), || self.runs(job).len() >= count);
        self.runs(job)
    }
}
