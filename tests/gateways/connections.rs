//! Downtime, crashes, silence and changed settings.

use super::*;

#[test]
fn messages_sent_during_downtime_are_each_handled_once_in_order() {
    let app = Platform::start();
    let world = world_with(&app, "", NO_LEARNING);
    let ids: Vec<_> = (1..=6).map(|number| app.say("me", &format!("message {number}"))).collect();
    assert_eq!(state_of(&world, "app"), "stopped");
    has(&world.failures(), "no chat is answered");
    let _daemon = Daemon::start(&world);
    app.wait_for("me", 6);
    app.event(json!({"id": ids[2], "sender": "me", "text": "message 3"}));
    app.ask("me", "message 7");
    assert_eq!(app.texts("me"), (1..=7).map(|number| format!("Re: message {number}")).collect::<Vec<_>>());
    assert_eq!(app.messages("me")[1]["answers"], ids[1]);
    let requests = world.model.requests();
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_eq!((state_of(&world, "app"), world.failures()), (json!("connected"), String::new()));
}

#[test]
fn a_kill_during_a_turn_loses_neither_its_answer_nor_what_waited() {
    let Scene { _daemon: daemon, world, app } = scene("");
    app.ask("me", "zero");
    world.replies([Step::hang()]);
    for text in ["one", "two", "three"] {
        app.say("me", text);
    }
    app.wait_for_acknowledgements();
    wait_until("the turn has begun", || world.model.requests().len() == 2);
    daemon.kill();
    let _daemon = Daemon::start(&world);
    app.wait_for("me", 4);
    settle(&world);
    assert_eq!(app.texts("me"), ["Re: zero", "Re: one", "Re: two", "Re: three"]);
}

#[test]
fn an_answer_that_a_crash_kept_from_the_outbox_is_sent_without_asking_again() {
    let Scene { _daemon: daemon, world, app } = scene("");
    app.ask("me", "one");
    app.ask("me", "two");
    settle(&world);
    daemon.kill();
    let rewind = "UPDATE gateway_chats SET working = 1, answered = answered - 1";
    database(&world).execute(rewind, []).unwrap();
    let _daemon = Daemon::start(&world);
    app.wait_for("me", 3);
    settle(&world);
    assert_eq!((app.texts("me").join("|"), world.model.requests().len()), ("Re: one|Re: two|Re: two".to_owned(), 2));
}

#[test]
fn kills_at_any_moment_lose_and_double_nothing() {
    let Scene { _daemon: mut daemon, world, app } = scene("");
    let mut random = fastrand::Rng::with_seed(41);
    for round in 0..8 {
        for number in 0..4 {
            app.say("me", &format!("m{}", round * 4 + number));
        }
        app.wait_for("me", round * 4 + 1);
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        daemon.kill();
        daemon = Daemon::start(&world);
    }
    app.wait_for("me", 32);
    settle(&world);
    assert_eq!(app.texts("me"), (0..32).map(|number| format!("Re: m{number}")).collect::<Vec<_>>());
}

#[cfg(target_os = "linux")]
#[test]
fn what_a_full_disk_held_up_is_answered_once_there_is_room() {
    let Scene { _daemon: daemon, world, app } = scene("");
    let limit_file_size = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: `limit` is a valid `rlimit`, and the process is this test's own child.
        assert_eq!(unsafe { libc::prlimit(daemon.pid() as i32, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) }, 0);
    };
    let (lost, release) = held(Step::text("This cannot be written"));
    world.replies([lost]);
    app.say("me", "one");
    app.say("me", "two");
    app.wait_for_acknowledgements();
    wait_until("the turn has begun", || world.model.requests().len() == 1);
    limit_file_size(0);
    release.store(true, Ordering::SeqCst);
    // Long enough for one more try, which must not cost a model call.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!((app.texts("me").len(), world.model.requests().len()), (0, 1));
    limit_file_size(libc::RLIM_INFINITY);
    app.wait_for("me", 2);
    settle(&world);
    assert_eq!(app.texts("me"), ["Re: one", "Re: two"]);
}

#[test]
fn a_silent_connection_shows_in_status_and_is_restored_while_another_works() {
    let app = Platform::start();
    let other = Platform::start();
    let lines = format!("{}  broken: {{platform: pigeon}}\n{NO_LEARNING}", other.entry("other", "owner: me"));
    let Scene { _daemon, world, app } = scene_on(app, "silence: 3", &lines);
    app.ask("me", "before");
    app.intercept(|_| Some(Value::Null));
    wait_until("the silence is noticed", || {
        world.failures().contains("gateway app: the connection was silent for 3 s")
    });
    assert_eq!((state_of(&world, "app"), state_of(&world, "broken")), (json!("failing"), json!("failing")));
    assert_eq!(other.ask("me", "meanwhile"), "Re: meanwhile");
    app.intercept(|_| None);
    assert_eq!(app.ask("me", "after"), "Re: after");
    wait_until("it is well again", || state_of(&world, "app") == "connected");
    has(&world.habitus(&["status"]).stdout, "`pigeon` is not a platform");
    assert_eq!(other.connections(), 1);
}

#[test]
fn gateways_follow_the_settings_and_only_a_changed_one_reconnects() {
    let Scene { _daemon, world, app } = scene("");
    let other = Platform::start();
    app.ask("me", "hello");
    let unchanged = app.entry("app", "owner: me");
    world.configure(&format!("gateways:\n{unchanged}{}{NO_LEARNING}", other.entry("other", "owner: me")));
    assert_eq!((other.ask("me", "new"), app.connections()), ("Re: new".to_owned(), 1));
    world.configure(&format!("gateways:\n{}{NO_LEARNING}", other.entry("other", "owner: me, allow: [ann]")));
    wait_until("it is reopened", || other.connections() == 2);
    assert_eq!(other.ask("ann", "hi"), "Re: hi");
    assert_eq!((state_of(&world, "app"), world.failures()), (Value::Null, String::new()));
}
