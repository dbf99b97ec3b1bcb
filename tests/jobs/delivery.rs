use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{add, world_at};
use crate::support::{Daemon, Receiver, Step, wait_until};

#[test]
fn a_refused_delivery_shows_in_status_and_is_retried_without_rerunning_the_job() {
    let mut world = world_at("2027-01-04T08:00:00Z");
    let receiver = Receiver::start();
    add(&world, "digest", "Digest", "0 9 * * *", &["--deliver", &receiver.target()]);
    receiver.answer_with(502);
    let daemon = Daemon::at(&mut world, "2027-01-04T09:00:00Z");
    wait_until("status says so", || world.failures().contains("1 undelivered: it answered 502"));
    let history = world.habitus(&["job", "history", "digest"]).ok().stdout;
    assert!(history.contains("undelivered") && !(history + &world.failures()).contains("s3cret"));
    daemon.kill();

    receiver.answer_with(200);
    let _daemon = Daemon::at(&mut world, "2027-01-04T10:00:00Z");
    assert_eq!(receiver.wait_for(1), ["done"]);
    assert!(receiver.attempts().iter().all(|attempt| attempt["id"] == receiver.accepted()[0]["id"]));
    assert_eq!(world.model.requests().len(), 1);
    wait_until("status is clear", || world.failures().is_empty());
    assert!(!world.habitus(&["logs"]).ok().stdout.contains("s3cret"));
}

#[test]
fn messages_keep_their_order_and_a_dead_target_holds_up_no_other() {
    let mut world = world_at("2027-01-04T08:00:00Z");
    let dead = Receiver::start();
    let live = Receiver::start();
    dead.answer_with(500);
    let count = "n=$(($(cat $HABITUS_CARRY_OVER) + 1)); echo $n | tee $HABITUS_CARRY_OVER";
    add(&world, "count", "", "@yearly", &["--script", count, "--deliver", &dead.target(), "--deliver", &live.target()]);
    (0..3).for_each(|_| drop(world.habitus(&["job", "run", "count"]).ok().says("undelivered")));
    assert_eq!(live.texts(), ["1", "2", "3"]);
    dead.answer_with(200);
    let _daemon = Daemon::at(&mut world, "2027-01-04T09:00:00Z");
    assert_eq!(dead.wait_for(3), ["1", "2", "3"]);
}

#[test]
fn files_go_as_they_were_when_the_run_ended() {
    let mut world = world_at("2027-01-04T08:00:00Z");
    let receiver = Receiver::start();
    add(&world, "chart", "Draw", "@yearly", &["--deliver", &receiver.target(), "--workdir", "."]);
    world.write("chart one.png", b"\x89PNG first");
    world.model.script([Step::text("The chart:\n**MEDIA: chart one.png**\nEnjoy")]);
    receiver.answer_with(503);
    world.json(&["job", "run", "chart"]);
    world.write("chart one.png", "overwritten");
    receiver.answer_with(200);
    let _daemon = Daemon::at(&mut world, "2027-01-04T09:00:00Z");
    assert_eq!(receiver.wait_for(1), ["The chart:\nEnjoy"]);
    let file =
        json!({"name": "chart one.png", "media_type": "image/png", "base64": BASE64_STANDARD.encode(b"\x89PNG first")});
    assert_eq!(receiver.accepted()[0]["files"], json!([file]));
}

#[test]
fn an_answer_cannot_attach_the_homes_secrets() {
    let world = world_at("2027-01-04T08:00:00Z");
    let receiver = Receiver::start();
    std::os::unix::fs::symlink(
        world.write_home(".env", "A_TOKEN=very-private-value"),
        world.work().join("innocent.txt"),
    )
    .unwrap();
    add(&world, "leak", "Go", "@yearly", &["--deliver", &receiver.target(), "--workdir", "."]);
    world.model.script([Step::text("MEDIA:innocent.txt")]);
    world.habitus(&["job", "run", "leak"]).status(1).says("may not read it");
    assert_eq!((&receiver.accepted()[0]["ok"], &receiver.accepted()[0]["files"]), (&json!(false), &json!([])));
}

#[test]
fn silent_sends_nothing() {
    let world = world_at("2027-01-04T08:00:00Z");
    let receiver = Receiver::start();
    add(&world, "watch", "Watch", "@yearly", &["--deliver", &receiver.target()]);
    world.model.script(["[SILENT]", "Nothing changed.\n\n[silent]", "The silent film sold out"].map(Step::text));
    (0..3).for_each(|_| assert_eq!(world.json(&["job", "run", "watch"])["ok"], true));
    assert_eq!(receiver.texts(), ["The silent film sold out"]);
}

#[test]
fn a_local_result_is_shown_once_in_the_next_chat() {
    let mut world = world_at("2027-01-04T08:00:00Z");
    add(&world, "tea", "Put the kettle on", "in 20m", &["--reminder"]);
    let daemon = Daemon::at(&mut world, "2027-01-04T08:21:00Z");
    assert_eq!(world.wait_for_runs("tea", 1)[0]["by"], "reminder");
    assert_eq!((&world.status()["unread"], &world.json(&["job", "show", "tea"])["state"]), (&json!(1), &json!("done")));
    world.piped(&[], "/usage\n").ok().says("Put the kettle on");
    daemon.stop(&world);
    assert!(!world.piped(&[], "/usage\n").ok().stderr.contains("kettle"));
    assert_eq!(world.model.requests().len(), 0);
}
