//! Work that comes before its gateway has connected waits for the connection, and does not fail for want of it.

use super::*;

fn send_dinner() -> Step {
    Step::call("send_message", json!({"target": "app", "message": "Dinner at eight"}))
}

/// Lets the gateway connect only once the daemon has begun to deliver, for which it takes a lock on the target.
fn connect_after_delivery_has_begun(world: &World, app: &Platform, messages: u32) {
    let is_target_lock = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("outbox-");
    wait_until("the message is in the outbox", || count(world, "outbox") == messages);
    wait_until("its delivery has begun", || {
        world.home().join("locks").read_dir().unwrap().flatten().any(is_target_lock)
    });
    assert_eq!(state_of(world, "app"), "connecting");
    assert_eq!(world.failures(), "");
    app.hold_back_ready(false);
}

#[test]
fn a_message_waits_for_the_first_connection_even_behind_one_that_failed_with_no_daemon() {
    let app = Platform::start();
    let world = world_with(&app, "", NO_LEARNING);
    world.habitus(&["send", "app", "Earlier"]).status(1);
    std::fs::remove_dir_all(world.home().join("locks")).unwrap();
    app.hold_back_ready(true);
    let _daemon = Daemon::start(&world);
    world.replies([send_dinner()]);
    let run = world.spawn(&["run", "--no-learn", "go"]);
    connect_after_delivery_has_begun(&world, &app, 2);
    world.finish(run).ok();
    assert_eq!(last_result(&world), "Sent to app.");
    assert_eq!(app.texts("me"), ["Earlier", "Dinner at eight"]);
}

#[test]
fn a_turn_that_is_picked_up_after_a_crash_sends_through_the_new_daemon() {
    let Scene { _daemon: daemon, world, app } = scene("");
    world.replies([Step::hang(), send_dinner()]);
    let run = world.spawn(&["run", "--no-learn", "go"]);
    wait_until("the turn has begun", || world.model.requests().len() == 1);
    daemon.kill();
    world.finish(run);
    app.hold_back_ready(true);
    let _daemon = Daemon::start(&world);
    connect_after_delivery_has_begun(&world, &app, 1);
    wait_until("the call has its result", || world.model.requests().len() == 3);
    assert_eq!(last_result(&world), "Sent to app.");
}

#[test]
fn a_gateway_can_be_sent_to_as_soon_as_it_is_in_the_settings() {
    let world = World::new();
    let _daemon = Daemon::start(&world);
    let app = Platform::start();
    app.hold_back_ready(true);
    world.configure(&format!("gateways:\n{}", app.entry("app", "owner: me")));
    let send = world.spawn(&["send", "app", "Hello"]);
    connect_after_delivery_has_begun(&world, &app, 1);
    world.finish(send).ok();
    assert_eq!(app.texts("me"), ["Hello"]);
}

#[test]
fn a_sender_is_told_when_the_connection_has_failed() {
    let world = World::with_config("gateways: {app: {platform: bridge, command: [/no/such/program], owner: me}}");
    let _daemon = Daemon::start(&world);
    world.habitus(&["send", "app", "Hello"]).status(1).says("only while the daemon is connected");
}
