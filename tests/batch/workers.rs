//! Batches on workers, through a real NATS server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::nats::{Nats, Running};
use super::*;
use crate::support::wait_until;

/// Holds back the replies to these orders, until the switch is set.
fn hold(world: &World, is_held: impl Fn(&str) -> bool + Send + 'static) -> Arc<AtomicBool> {
    let open = Arc::new(AtomicBool::new(false));
    let gate = open.clone();
    world.model.respond("turn", move |request| {
        let gate = gate.clone();
        let is_free = !is_held(&order(request));
        obey(request).after(move || is_free || gate.load(Ordering::SeqCst))
    });
    open
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_carries_its_skills_and_files_and_everything_comes_home() {
    let nats = Nats::start();
    let home = nats.world("");
    let away = nats.world("");
    away.configure(&format!("  api_key_env: OWN_KEY\nworkers: {{url: '{}'}}", nats.url()));
    away.write_home(".env", "OWN_KEY=the-workers-key-1\n");
    away.json(&["memory", "add", "The worker's cat is called Biscuit."]);
    away.model.respond("turn", follow_skill);
    add_skill(&home, "copy", "Run ${SKILL_DIR}/scripts/copy now.");
    home.write_home("skills/copy/scripts/copy", "mv big.bin moved.bin; echo copied");
    // Past the server's limit for one message, both ways.
    let mut big = vec![0; 1_500_000];
    fastrand::Rng::with_seed(1).fill(&mut big);
    home.write("seed/big.bin", &big);
    let carrying =
        json!({"id": "a", "prompt": "follow it", "skills": ["copy"], "folder": "seed", "check": "test -f moved.bin"});
    write_tasks(&home, counting(5).chain([carrying]));

    let batch = Running::batch(&home, &[]);
    let worker = Running::worker(&away, "far", 2);
    assert_eq!(batch.finish(&home).ok().json()["success"], 6);
    assert_eq!(column(&results(&home), "worker"), ["far"; 6]);
    assert!(std::fs::read(home.work().join("tasks.batch/work/a/moved.bin")).unwrap() == big);
    assert!(!home.work().join("tasks.batch/work/a/big.bin").exists());
    let trajectories = parse_lines(&home.habitus(&["batch", "export", "tasks.jsonl"]).ok().stdout);
    assert!(trajectories.len() == 6 && trajectories[5].to_string().contains("copied"));

    let request = away.model.last_request();
    assert!(home.model.requests().is_empty() && !request.raw.contains("Biscuit"));
    assert_eq!(request.headers["authorization"], "Bearer the-workers-key-1");
    worker.signal(libc::SIGTERM);
    assert_eq!(worker.finish(&away).ok().json()["tasks"], 6);
    assert_eq!((away.json(&["skill", "list"]), away.json(&["session", "list"])), (json!([]), json!([])));
}

#[test]
#[ignore = "needs nats-server"]
fn a_slow_worker_keeps_its_claim_and_a_dead_ones_task_goes_to_another() {
    let nats = Nats::start();
    let [home, first, second] = [(); 3].map(|()| nats.world("claim_seconds: 5"));
    write_tasks(&home, counting(1));
    hold(&first, |_| true);
    let batch = Running::batch(&home, &[]);
    let doomed = Running::worker(&first, "first", 1);
    wait_until("the first worker has the task", || asked(&first).len() == 1);
    let claimed = Instant::now();
    let _heir = Running::worker(&second, "second", 1);
    wait_until("a claim would have run out", || claimed.elapsed() > Duration::from_secs(7));
    assert_eq!(asked(&second).len(), 0);
    drop(doomed);
    batch.finish(&home).ok();
    assert_eq!(column(&results(&home), "worker"), ["second"]);
}

#[test]
#[ignore = "needs nats-server"]
fn of_two_workers_that_finish_one_task_the_first_counts() {
    let nats = Nats::start();
    let [home, first, second] = [(); 3].map(|()| nats.world("claim_seconds: 1, attempts: 100"));
    write_tasks(&home, counting(1));
    let open = hold(&first, |_| true);
    let batch = Running::batch(&home, &[]);
    let frozen = Running::worker(&first, "first", 1);
    wait_until("the first worker has the task", || asked(&first).len() == 1);
    frozen.signal(libc::SIGSTOP);
    batch.signal(libc::SIGSTOP);
    let heir = Running::worker(&second, "second", 1);
    wait_until("the second worker has the task", || asked(&second).len() == 1);
    heir.signal(libc::SIGTERM);
    heir.finish(&second).ok();
    open.store(true, Ordering::SeqCst);
    [libc::SIGCONT, libc::SIGTERM].into_iter().for_each(|number| frozen.signal(number));
    frozen.finish(&first).ok();
    batch.signal(libc::SIGCONT);
    batch.finish(&home).ok();
    assert_eq!(column(&results(&home), "worker"), ["second"]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_task_that_keeps_failing_or_killing_its_worker_is_set_aside_with_its_error() {
    let nats = Nats::start();
    let home = nats.world("");
    let away = nats.world("attempts: 2");
    write_tasks(&home, [json!({"prompt": "outage"})].into_iter().chain(counting(2)));
    let worker = Running::worker(&away, "w", 2);
    let report =
        Running::batch(&home, &[]).finish(&home).status(1).says("set aside after attempt 2").says("overloaded").json();
    assert_eq!((&report["error"], &report["success"], asked(&away).len()), (&json!(1), &json!(2), 4));
    worker.signal(libc::SIGTERM);
    worker.finish(&away).ok();

    let away = nats.world("attempts: 1, claim_seconds: 1");
    write_tasks(&home, [json!({"prompt": "hang"})]);
    let worker = Running::worker(&away, "w", 1);
    let batch = Running::batch(&home, &[]);
    wait_until("the worker has the task", || asked(&away).len() == 1);
    drop(worker);
    let _next = Running::worker(&away, "next", 1);
    batch.finish(&home).status(1).says("its worker died");
    assert_eq!(asked(&away).len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_restarts_with_or_without_its_data_loses_and_doubles_nothing() {
    for keeps_data in [true, false] {
        let mut nats = Nats::start();
        let [home, away] = [(); 2].map(|()| nats.world("claim_seconds: 2, attempts: 100"));
        write_tasks(&home, counting(30));
        let answered = AtomicU32::new(0);
        let open = hold(&away, move |_| answered.fetch_add(1, Ordering::SeqCst) >= 10);
        let batch = Running::batch(&home, &["-j", "16"]);
        let _worker = Running::worker(&away, "w", 4);
        wait_until("it is under way", || finished(&home) > 0);
        nats.kill();
        open.store(true, Ordering::SeqCst);
        if !keeps_data {
            std::fs::remove_dir_all(nats.data()).unwrap();
        }
        nats.up();
        assert_eq!(batch.finish(&home).ok().json()["success"], 30);
        assert_eq!(column(&results(&home), "answer"), (0..30).map(|number| number.to_string()).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs nats-server"]
fn what_workers_finish_while_the_home_is_down_is_not_done_again() {
    let nats = Nats::start();
    let [home, away] = [(); 2].map(|()| nats.world(""));
    write_tasks(&home, counting(8));
    let open = hold(&away, |_| true);
    let batch = Running::batch(&home, &["-j", "4"]);
    let _worker = Running::worker(&away, "w", 4);
    wait_until("four tasks are in hand", || asked(&away).len() == 4);
    drop(batch);
    open.store(true, Ordering::SeqCst);
    assert_eq!(Running::batch(&home, &[]).finish(&home).ok().json()["success"], 8);
    assert_eq!(asked(&away).len(), 8);
}

#[test]
#[ignore = "needs nats-server"]
fn an_interrupt_withdraws_the_batchs_tasks_and_a_leaving_worker_gives_its_own_back() {
    let nats = Nats::start();
    let [home, away] = [(); 2].map(|()| nats.world("claim_seconds: 600"));
    write_tasks(&home, counting(2));
    let open = hold(&away, |order| order != "say other");
    let batch = Running::batch(&home, &[]);
    let worker = Running::worker(&away, "w", 1);
    wait_until("a task is in hand", || asked(&away).len() == 1);
    batch.signal(libc::SIGINT);
    batch.finish(&home).status(130);
    // The worker's one slot comes free only if it drops the withdrawn tasks.
    home.write("other.jsonl", r#"{"prompt": "say other"}"#);
    Running(Some(home.spawn(&["batch", "other.jsonl", "--workers"]))).finish(&home).ok();
    assert_eq!(asked(&away).len(), 2);

    let batch = Running::batch(&home, &[]);
    wait_until("a task is in hand again", || asked(&away).len() == 3);
    worker.signal(libc::SIGINT);
    wait_until("the worker is closing", || away.read("w.log").contains("Interrupt again"));
    worker.signal(libc::SIGINT);
    worker.finish(&away).ok();
    open.store(true, Ordering::SeqCst);
    let _next = Running::worker(&away, "next", 1);
    assert_eq!(batch.finish(&home).ok().json()["success"], 2);
}
