use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Daemon, World};

/// Stops a daemon that is not the test's own child.
struct StopOnDrop<'a>(&'a World);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.command(&["daemon", "stop"]).output();
    }
}

#[test]
fn start_and_stop_keep_one_daemon_for_a_home() {
    let world = World::new();
    let _stop = StopOnDrop(&world);
    let started = world.json(&["daemon", "start"]);
    assert_eq!(world.json(&["daemon", "start"])["pid"], started["pid"]);
    world.habitus(&["daemon", "run"]).status(1).says("already running");
    assert_eq!(world.home().join("daemon.sock").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.ask("hello");
    let status = world.status();
    assert_eq!(
        (&status["model"], &status["sessions"], &status["today"]["calls"]),
        (&json!("scripted"), &json!(1), &json!(1))
    );
    assert_eq!(world.json(&["daemon", "stop"])["stopped"], true);
    assert_eq!((world.json(&["daemon", "stop"]), &world.status()["daemon"]), (json!({"stopped": false}), &json!(null)));
}

#[test]
fn a_broken_home_is_reported_by_start() {
    let world = World::with_config("budgit: {}");
    world.habitus(&["daemon", "start"]).status(1).says("did you mean `budget`");
}

#[test]
#[cfg(target_os = "linux")]
fn a_home_may_lie_deeper_than_a_socket_path_can_be_long() {
    let mut world = World::new();
    let deep = world.user().join("d".repeat(120));
    std::fs::rename(world.home(), &deep).unwrap();
    world.set_env("HABITUS_HOME", deep.to_str().unwrap());
    let daemon = Daemon::start(&world);
    assert_eq!(world.ask("hello")["answer"], "done");
    daemon.stop(&world);
}

#[test]
#[cfg(target_os = "linux")]
fn install_writes_a_unit_and_turns_it_on() {
    let mut world = World::new();
    let odd = world.user().join("50% \"mine\"");
    world.set_env("HABITUS_HOME", odd.to_str().unwrap());
    let systemctl = world.write("bin/systemctl", "#!/bin/sh\necho \"$@\" >> calls\n");
    std::fs::set_permissions(&systemctl, PermissionsExt::from_mode(0o755)).unwrap();
    world.set_env("PATH", systemctl.parent().unwrap().to_str().unwrap());
    let installed = world.json(&["daemon", "install"]);
    let path = std::path::Path::new(installed["path"].as_str().unwrap());
    let unit = std::fs::read_to_string(path).unwrap();
    assert!(unit.contains("habitus\" daemon run\n") && unit.contains(r#"/50%% \"mine\"" "PATH="#), "{unit}");
    assert_eq!(
        world.read("calls"),
        format!("--user daemon-reload\n--user enable --now {}\n", path.file_name().unwrap().display())
    );
}

#[test]
fn logs_follows_new_lines() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    let mut follower = world.spawn(&["logs", "-f"]);
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("daemon started")));
    let session = world.ask("hello")["session"].as_str().unwrap().to_owned();
    assert!(lines.any(|line| line.contains("turn ended") && line.contains(&session)));
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(world.json(&["logs", "-n", "1"]).as_array().unwrap().len(), 1);
}
