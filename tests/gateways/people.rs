//! Strangers, pairing, linking and guests.

use super::*;

fn code(world: &World, options: &[&str]) -> String {
    world.json(&[&["pair"], options].concat())["code"].as_str().unwrap().to_owned()
}

#[test]
fn a_stranger_is_told_once_and_nothing_of_theirs_is_kept_or_fetched() {
    let Scene { _daemon, world, app } = scene("");
    has(&app.ask("eve", "hello marker"), "Your id is `eve`");
    app.event(json!({"sender": "eve", "text": "marker", "files": [{"name": "a.txt", "locator": "x"}]}));
    app.event(json!({"sender": "eve", "text": "marker", "chat": "room", "group": true, "addressed": true}));
    app.ask("me", "hi");
    settle(&world);
    assert_eq!((app.texts("eve").len(), app.texts("room").len(), app.requests("download").len()), (1, 0, 0));
    assert!(!all_requests(&world).contains("marker") && count(&world, "gateway_inbox") == 1);

    has(&world.habitus(&["pair", "list"]).ok().stdout, "app:eve  turned away");
    assert_eq!(world.json(&["pair", "approve", "app:eve"])["person"], "app:eve");
    assert_eq!(app.ask("eve", "now?"), "Re: now?");
    world.habitus(&["pair", "remove", "app:eve"]).ok();
    has(&app.ask("eve", "and now?"), "only to people I know");
    world.habitus(&["pair", "remove", "app:eve"]).status(2).says("is not paired");
    world.habitus(&["pair", "approve", "eve"]).status(2).says("GATEWAY:ID");
}

#[test]
fn a_code_works_once_expires_and_cannot_be_guessed_at() {
    let app = Platform::start();
    let mut world = world_with(&app, "", NO_LEARNING);
    world.set_env("HABITUS_NOW", "2027-01-01T09:00:00Z");
    let [old, good, spare] = ["1", "600", "600"].map(|minutes| code(&world, &["--minutes", minutes]));
    let daemon = Daemon::at(&mut world, "2027-01-01T09:05:00Z");
    has(&app.ask("ann", &old), "wrong, used or expired");
    has(&app.ask("ann", &good.to_lowercase()), "Paired");
    assert_eq!(app.ask("ann", "hi"), "Re: hi");
    for guess in [good.as_str(), "AAAA-AAAA", "/pair 1", "/start BBBB-BBBB"] {
        has(&app.ask("eve", guess), "wrong, used or expired");
    }
    has(&app.ask("eve", "CCCC-CCCC"), "too many wrong codes");
    app.say("eve", &spare);
    app.wait_for_acknowledgements();
    settle(&world);
    assert_eq!((app.texts("eve").len(), world.model.requests().len()), (5, 1));
    daemon.stop(&world);
    let _daemon = Daemon::at(&mut world, "2027-01-01T10:10:00Z");
    has(&app.ask("eve", &spare), "Paired");
}

#[test]
fn one_person_keeps_one_memory_on_two_platforms_and_nobody_else_sees_it() {
    let other = Platform::start();
    let lines = format!("{}{NO_LEARNING}", other.entry("other", ""));
    let Scene { _daemon, world, app } = scene_on(Platform::start(), "allow: [ann]", &lines);
    world.habitus(&["memory", "add", "The owner keeps bees"]).ok();
    let remember = json!({"action": "add", "target": "user", "content": "Ann plays the oboe"});
    world.replies([Step::call("memory", remember), Step::text("Noted.")]);
    app.ask("ann", "Remember that Ann plays the oboe");

    let offer = app.ask("ann", "/link");
    has(&other.ask("ann2", offer.split('`').nth(1).unwrap()), "Paired");
    other.ask("ann2", "hi");
    let prompt = world.model.last_request().system();
    assert!(prompt.contains("oboe") && !prompt.contains("bees"), "{prompt}");

    has(&other.ask("me2", &code(&world, &["--owner"])), "as my owner");
    other.ask("me2", "hi");
    let prompt = world.model.last_request().system();
    assert!(!prompt.contains("oboe") && prompt.contains("bees"), "{prompt}");
    world.habitus(&["send", "other", "to the paired owner"]).ok();
    assert_eq!(other.texts("me2").last().unwrap(), "to the paired owner");
}

#[test]
fn a_guest_has_only_the_tools_that_were_granted_and_a_folder_of_their_own() {
    let Scene { _daemon, world, app } = scene("allow: [ann, 42], grants: {42: [files]}");
    let tools = |sender: &str| {
        app.ask(sender, "hi");
        let names = world.model.last_request().tool_names();
        ["terminal", "read_file", "cronjob", "send_message"].map(|tool| names.iter().any(|name| name == tool))
    };
    assert_eq!([tools("me"), tools("ann"), tools("42")], [[true; 4], [false; 4], [false, true, false, false]]);

    let call = |sender: &str, tool: &str, arguments: Value| {
        world.replies([Step::call(tool, arguments), Step::text("done")]);
        app.ask(sender, "go");
        last_result(&world)
    };
    has(&call("me", "write_file", json!({"path": "diary.txt", "content": "mine"})), "Created");
    has(&call("42", "write_file", json!({"path": "notes.txt", "content": "theirs"})), "Created");
    has(&call("42", "read_file", json!({"path": "../owner/diary.txt"})), "refused");
    has(&call("ann", "read_file", json!({"path": "notes.txt"})), "no tool");

    let path = world.write("plans.txt", "the owner's");
    for guest in ["ann", "42"] {
        world.replies([Step::text(&format!("Here.\nMEDIA:{}", path.display()))]);
        assert_eq!(app.ask(guest, "send it"), "Here.\n\n⚠ No file was sent.");
    }
    assert!(app.requests("file").is_empty());
}
