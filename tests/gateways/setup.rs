//! `setup --gateway`, and `doctor`.

use super::*;

fn setup(world: &World, app: &Platform, options: &[&str]) -> crate::support::Run {
    world
        .habitus(&[&["setup", "--gateway", "bridge", "--set", &format!("command={}", app.command())], options].concat())
}

fn finding(world: &World, name: &str) -> Value {
    let report = world.habitus(&["doctor", "--json"]).json();
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap().clone()
}

#[test]
fn setup_proves_a_platform_and_sends_a_test_message_and_keeps_what_came_meanwhile() {
    let world = World::with_config(NO_LEARNING);
    let app = Platform::with(json!({"name": "Robo"}));
    app.say("0042", "early");
    has(&setup(&world, &app, &["--owner", "0042"]).ok().stdout, "as Robo.\nA test message was sent.");
    has(&app.texts("0042")[0], "Habitus is connected");
    world.model.script_for("doctor", [Step::text("ok")]);
    assert_eq!(finding(&world, "gateway bridge")["detail"], "it accepts the bot Robo");

    world.replies([Step::text("Hello.")]);
    let _daemon = Daemon::start(&world);
    let second = Platform::start();
    assert_eq!(app.wait_for("0042", 2)[1], "Hello.");
    setup(&world, &second, &["--name", "second", "--owner", "-7"]).ok();
    has(&second.texts("-7")[0], "Habitus is connected");
}

#[test]
fn setup_saves_nothing_that_the_platform_refuses_and_gives_a_code_when_there_is_no_owner() {
    let world = World::with_config(NO_LEARNING);
    let app = Platform::start();
    app.intercept(|_| Some(error("setup", "the token is wrong")));
    setup(&world, &app, &[]).status(1).says("nothing was saved").says("the token is wrong");
    setup(&world, &app, &["--set", "onwer=me"]).status(2).says("`owner`");
    setup(&world, &app, &["--name", "local"]).status(2).says("cannot name a gateway");
    world.habitus(&["setup", "--gateway", "pigeon"]).status(2).says("telegram");
    world.habitus(&["setup", "--gateway", "bridge"]).status(2).says("--set command=");
    world.habitus(&["pair"]).status(2).says("no chat platform is set up");
    assert!(!world.read_home("config.yaml").contains("gateways"));

    app.intercept(|_| None);
    let code = setup(&world, &app, &["--json"]).ok().json()["code"].as_str().unwrap().to_owned();
    world.model.script_for("doctor", [Step::text("ok")]);
    has(finding(&world, "gateway bridge")["detail"].as_str().unwrap(), "nobody may talk to it");
    let _daemon = Daemon::start(&world);
    has(&app.ask("me", &format!("/pair {code}")), "as my owner");
}

#[test]
fn secrets_go_into_the_env_file_and_a_second_gateway_gets_its_own_variable() {
    let world = World::new();
    let reply_url = format!("reply_url={}", world.model.nowhere());
    let options = ["setup", "--gateway", "webhook", "--set", &reply_url, "--key-stdin", "--no-test", "--owner", "me"];
    world.habitus(&options[..5]).status(2).says("set WEBHOOK_SECRET, or pipe it in");
    world.piped(&options, "\u{feff}\"first-secret-0123456789\"\r\n").ok();
    world.piped(&[&options[..], &["--name", "work"]].concat(), "second-secret-0123456789").ok();
    assert_eq!(
        world.read_home(".env"),
        "WEBHOOK_SECRET=first-secret-0123456789\nWEBHOOK_SECRET_WORK=second-secret-0123456789\n"
    );
    assert!(!world.read_home("config.yaml").contains("0123456789"));
}

#[test]
fn a_platform_with_no_standing_connection_is_sent_to_without_a_daemon_and_through_its_own_proxy() {
    let world = World::new();
    let proxy = super::posts::Posts::start();
    let address = proxy.url();
    let entry = format!("{{reply_url: '{}', proxy: '{address}', owner: me}}", world.model.nowhere());
    world.configure(&format!("gateways: {{webhook: {entry}}}"));
    world.write_home(".env", "WEBHOOK_SECRET=first-secret-0123456789\n");
    world.habitus(&["send", "webhook", "By hand"]).ok();
    world.json(&["job", "add", "tea", "Kettle on", "--reminder", "--schedule", "@yearly", "--deliver", "webhook:me"]);
    world.json(&["job", "run", "tea"]);
    assert_eq!(
        (proxy.messages(), world.model.probes().len()),
        (vec!["me: By hand".to_owned(), "me: Kettle on".to_owned()], 0)
    );
}
