use serde_json::json;

use super::Scene;
use crate::conformance::suite::conforms;
use crate::support::{Daemon, Step, World, wait_until};

#[test]
fn conformance() {
    conforms("bridge");
}

#[test]
fn the_example_answers_a_file_that_is_moved_into_its_folder() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/gateways/examples/folder.py");
    let gateway = json!({"platform": "bridge", "command": ["python3", example, "~/work/notes"], "owner": "me"});
    let world = World::with_config(&format!("gateways: {{notes: {gateway}}}\nlearning: {{enabled: false}}"));
    world
        .model
        .respond("turn", |request| Step::text(&format!("Heard {}", request.user_texts().concat().contains("你好"))));
    let question = world.write("notes/in/a.txt", "\u{feff}你好");
    let _daemon = Daemon::start(&world);
    wait_until("it is answered", || {
        let mut answers = std::fs::read_dir(world.work().join("notes/out")).into_iter().flatten().flatten();
        !question.exists() && answers.any(|file| std::fs::read(file.path()).unwrap() == b"Heard true")
    });
}

#[test]
fn a_bad_line_is_rejected_with_its_cause_and_the_next_is_taken() {
    let scene = Scene::new("bridge");
    scene.stage.call("print", json!({"line": "debugging output"}));
    scene.wait_for_warning("not JSON");
    for (event, cause) in [
        (json!({"type": "message", "id": "a", "text": "«bad»"}), "missing field `sender`"),
        (json!({"type": "message", "id": "", "sender": "owner"}), "an id is"),
        (json!({"type": "message", "id": "b", "sender": "owner", "group": true}), "needs a `chat`"),
        (json!({"type": "message", "id": "c", "sender": "owner", "files": [{"name": "x"}]}), "`base64` or `locator`"),
    ] {
        scene.stage.call("print", json!({"line": event}));
        scene.wait(cause, || {
            let rejected = scene.list("requests").into_iter().filter(|request| request["type"] == "rejected");
            rejected.into_iter().any(|it| it["id"] == event["id"] && it["message"].as_str().unwrap().contains(cause))
        });
    }
    scene.stage.call("print", json!({"line": {"type": "from a later version"}}));
    scene.exchange("fine");
    assert!(!scene.seen_by_the_model().contains("«bad»"));
}

#[test]
fn the_program_gets_its_own_secret_and_no_other() {
    let mut scene = Scene::stopped("bridge");
    scene.world.set_env("OPENAI_API_KEY", "sk-not-for-the-bridge");
    scene.world.set_env("PLAIN_SETTING", "plain");
    scene.start();
    let variables = scene.stage.get("variables");
    assert!(variables["BRIDGE_TOKEN"].is_string() && variables["PLAIN_SETTING"] == "plain");
    assert!(variables["OPENAI_API_KEY"].is_null());
}

#[test]
fn a_program_that_fails_says_why_in_status_without_its_secret() {
    let scene = Scene::stopped("bridge");
    scene.configure(json!({"command": ["sh", "-c", "echo first >&2; echo bad token $BRIDGE_TOKEN >&2; exit 3"]}));
    assert!(!scene.fails_with("(exit status: 3): bad token").contains("bridge-token-0123456789"));
    scene.configure(json!({"command": ["no-such-program"]}));
    scene.fails_with("cannot start no-such-program");
    scene.configure(json!({"command": ["sh", "-c", "echo hello; cat >/dev/null"]}));
    scene.fails_with("first line is not `ready`");
}

#[test]
fn a_program_is_pinged_and_its_buttons_thumbs_and_private_chats_work() {
    let mut scene = Scene::stopped("bridge");
    scene.configure(json!({"silence": 9}));
    scene.start();
    scene.send("unasked");
    scene.stage.say("ask me");
    scene.wait_for_text("Which one?");
    let sent = |text: &str| {
        let mut requests = scene.list("requests").into_iter();
        requests.find(|request| request["text"].as_str().is_some_and(|sent| sent.contains(text))).unwrap()
    };
    assert_eq!(sent("unasked")["chat"], "with-owner");
    scene.stage.call("emit", json!({"type": "press", "data": sent("Which one?")["buttons"][0]["data"]}));
    scene.wait_for_text("Chosen: ");
    scene.use_a_skill();
    assert!(sent("Chosen: ")["text"].as_str().unwrap().contains("tea"));
    scene.stage.call("emit", json!({"type": "thumb", "up": false, "on": sent("«work»")["key"]}));
    scene.wait_for_feedback("failure");
    scene.wait("it is pinged", || scene.list("requests").iter().any(|request| request["type"] == "ping"));
}
