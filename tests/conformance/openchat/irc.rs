use serde_json::json;

use super::Scene;
use crate::conformance::suite::conforms;

#[test]
#[ignore = "needs ngIRCd"]
fn conformance() {
    conforms("irc");
}

fn command(scene: &Scene, who: &str, line: &str) {
    scene.stage.call("command", json!({"who": who, "line": line}));
}

fn heard_by(scene: &Scene, name: &str) -> String {
    scene.stage.call("heard_by", json!({"name": name})).to_string()
}

/// The stranger takes the nick that the owner has left, speaks, and must not get what is sent to the owner.
fn a_stranger_takes_the_owners_nick(scene: &Scene) {
    command(scene, "stranger", "NICK owner");
    scene.stage.call("say", json!({"text": "«impostor»", "stranger": true}));
    scene.wait("they are turned away", || heard_by(scene, "stranger").contains("only to people I know"));
    scene.send("private matter");
}

#[test]
#[ignore = "needs ngIRCd"]
fn without_accounts_a_nick_alone_is_not_the_owner() {
    let mut scene = Scene::new("irc");
    command(&scene, "owner", "NICK away");
    a_stranger_takes_the_owners_nick(&scene);
    scene.wait_for_warning("is not online");
    command(&scene, "stranger", "NICK stranger");
    command(&scene, "owner", "NICK owner");
    scene.wait_for_text("private matter");
    assert!(
        !heard_by(&scene, "stranger").contains("private matter") && !scene.seen_by_the_model().contains("impostor")
    );

    scene.stop();
    scene.configure(json!({"owner": "owner"}));
    scene.fails_with("anyone can take a nick");
}

#[test]
#[ignore = "needs InspIRCd and Anope"]
fn with_accounts_the_owner_is_known_under_any_nick() {
    let mut scene = Scene::stopped("irc_accounts");
    scene.stage.name = "irc".to_owned();
    scene.connect_over_tls("starttls");
    scene.stage.wait_for_bot(&scene.world);
    command(&scene, "owner", "NICK away");
    scene.exchange("from another nick");
    scene.stage.call("arrive", json!({"name": "stranger"}));
    a_stranger_takes_the_owners_nick(&scene);
    scene.wait("the owner has it", || heard_by(&scene, "owner").contains("private matter"));
    assert!(
        !heard_by(&scene, "stranger").contains("private matter") && !scene.seen_by_the_model().contains("impostor")
    );

    scene.stop();
    scene.world.write_home(".env", "IRC_PASSWORD=not-the-password\n");
    scene.fails_with("check `login` and the account's password");
}

#[test]
#[ignore = "needs ngIRCd"]
fn text_cannot_become_a_command_and_notices_get_no_answer() {
    let mut scene = Scene::stopped("irc");
    scene.stage.call("arrive", json!({"name": "bot"}));
    scene.start();
    scene.stage.wait_for_bot(&scene.world);
    scene.send("one\rQUIT :a\ntwo&#13;QUIT :b\n\n\u{1}VERSION\u{1}\n\n| h |\n|---|\n| x&#13;QUIT |");
    scene.send(&"long ".repeat(300));
    command(&scene, "owner", "NOTICE bot_ :«notice»");
    command(&scene, "owner", "PRIVMSG bot_ :\u{1}VERSION «ctcp»\u{1}");
    command(&scene, "owner", "PRIVMSG bot_ :«\u{3}04,01red\u{f}»");
    scene.wait_for_text("Heard: «red»");
    let heard = scene.stage.messages().join("\n");
    assert_eq!((heard.matches("long").count(), heard.matches("Heard").count()), (300, 1), "{heard}");
    assert!(heard.contains("VERSION") && !heard.contains('\u{1}'));
}

#[test]
#[ignore = "needs ngIRCd"]
fn tls_is_verified_and_never_dropped_unasked() {
    let mut scene = Scene::stopped("irc");
    scene.configure(json!({"tls": "starttls"}));
    scene.fails_with("no TLS on this port");
    scene.connect_over_tls("implicit");
    scene.exchange("over TLS");
}
