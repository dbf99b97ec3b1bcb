use serde_json::json;

use super::Scene;
use crate::conformance::suite::conforms;

#[test]
fn conformance() {
    conforms("webhook");
}

#[test]
fn only_a_fresh_post_with_the_right_signature_is_taken_and_only_once() {
    let scene = Scene::new("webhook");
    let body = |text: &str| json!({"sender": "owner", "text": format!("«{text}»")}).to_string();
    for (arguments, status) in [
        (json!({"body": body("forged"), "key": "another key, long enough"}), 401),
        (json!({"body": body("forged"), "changed": {"webhook-signature": ""}}), 401),
        (json!({"body": body("forged"), "changed": {"webhook-id": "another"}}), 401),
        (json!({"body": body("forged"), "age": 900}), 401),
        (json!({"body": body("forged"), "age": -900}), 401),
        (json!({"body": "[1]"}), 400),
        (json!({"body": "{\"text\": \"no sender\"}"}), 400),
        (json!({"body": format!("\u{feff}{}\r\n", body("once"))}), 202),
        (json!({"body": format!("\u{feff}{}\r\n", body("once"))}), 202),
    ] {
        assert_eq!(scene.stage.call("post", arguments.clone())[0], status, "{arguments}");
    }
    scene.exchange("last");
    assert_eq!(scene.stage.messages(), ["Heard: «once»", "Heard: «last»"]);
    assert_eq!(scene.stage.get("reflect")[0], 400, "the bot's own post is no message");
}

#[test]
fn a_redirect_is_not_taken_for_a_delivery() {
    let scene = Scene::stopped("webhook");
    scene.stage.call("move", json!({"moved": true}));
    scene.world.habitus(&["send", "webhook", "hello"]).status(1).says("reply_url redirects");
}

#[test]
fn a_weak_secret_or_a_bad_address_is_named() {
    let scene = Scene::stopped("webhook");
    scene.configure(json!({"listen": "8644"}));
    scene.fails_with("set gateways.webhook.listen to an address such as");
    scene.configure(json!({}));
    scene.world.write_home(".env", "WEBHOOK_SECRET=short\n");
    scene.fails_with("fewer than 16 bytes");
}
