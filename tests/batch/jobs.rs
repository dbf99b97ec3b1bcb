//! Jobs that are marked for a worker.

use super::nats::{Nats, Running};
use super::*;
use crate::support::{Daemon, wait_until};

fn add_job(world: &World, prompt: &str, more: &[&str]) {
    world.json(&[&["job", "add", "far", prompt, "--schedule", "@yearly", "--worker"], more].concat());
}

#[test]
fn without_nats_it_runs_here() {
    let world = obedient("learning: {enabled: false}");
    add_job(&world, "say here", &[]);
    assert_eq!(world.json(&["job", "run", "far"])["answer"], "here");
}

#[test]
#[ignore = "needs nats-server"]
fn its_skills_go_out_and_its_files_carry_over_and_session_come_back() {
    let nats = Nats::start();
    let [home, away] = [(); 2].map(|()| nats.world(""));
    add_skill(&home, "tally", "Add one line.");
    add_job(&home, "Keep the tally", &["--skill", "tally", "--script", "echo from-home"]);
    let _worker = Running::worker(&away, "w", 1);
    for count in ["1", "2"] {
        let calls = [
            ("terminal", json!({"command": "echo x >> tally"})),
            ("carry_over", json!({"state": format!("seen {count}")})),
        ];
        away.model.script([Step::calls(calls), Step::text(count)]);
        let run = home.json(&["job", "run", "far"]);
        assert!(run["answer"] == count && run["by"] == "agent" && run["usage"]["input"].as_u64() > Some(0), "{run}");
        let session = home.json(&["session", "show", run["session"].as_str().unwrap()]);
        assert_eq!(
            column(session["messages"].as_array().unwrap(), "role"),
            ["user", "assistant", "tool", "tool", "assistant"]
        );
    }
    let asked = away.model.last_request().user_texts().remove(0);
    assert!(["Add one line.", "from-home", "seen 1"].iter().all(|text| asked.contains(text)), "{asked}");
    assert_eq!((home.read_home("jobs/1/tally"), home.model.requests().len()), ("x\nx\n".into(), 0));
}

#[test]
#[ignore = "needs nats-server"]
fn a_run_outlives_its_daemon_and_is_not_done_twice() {
    let nats = Nats::start();
    let [home, away] = [(); 2].map(|()| nats.world(""));
    add_job(&home, "say once", &[]);
    let open = away.work().join("open");
    away.model.respond("turn", move |request| {
        let open = open.clone();
        obey(request).after(move || open.exists())
    });
    let (daemon, _worker) = (Daemon::start(&home), Running::worker(&away, "w", 2));
    let waiting = Running(Some(home.spawn(&["job", "run", "far"])));
    wait_until("the worker has the run", || asked(&away).len() == 1);
    drop(waiting);
    daemon.kill();
    away.write("open", "");
    let _daemon = Daemon::start(&home);
    assert_eq!((&home.wait_for_runs("far", 1)[0]["answer"], asked(&away).len()), (&json!("once"), 1));
}
