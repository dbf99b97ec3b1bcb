use serde_json::json;

use super::{add_skill, serving};
use crate::support::Step;

#[test]
fn memory_is_written_searched_and_kept_apart_by_person() {
    let (world, _daemon, api) = serving("");
    let added = api.post("/v1/memory", json!({"text": "The boat is moored at Falmouth"})).json(201);
    let path = format!("/v1/memory/{}", added["fact"]["id"]);
    assert_eq!(api.get("/v1/search?q=boat+moored")[0]["fact"], added["fact"]["id"]);
    assert_eq!(api.get("/v1/search?q=boat&person=guest"), json!([]));
    api.send("DELETE", &format!("{path}?person=guest"), "").refused(404, "no fact");
    api.send("PATCH", &path, r#"{"text": "The boat is moored at Fowey"}"#).json(200);
    assert!(world.read_home("memories/MEMORY.md").contains("Fowey"));
    let entry = api.get("/v1/memory")["memory"]["entries"][0]["id"].take();
    api.send("DELETE", &format!("/v1/memory/{entry}"), "").json(200);
    assert_eq!(api.get("/v1/memory")["memory"]["entries"], json!([]));
}

#[test]
fn skills_are_found_read_pinned_and_removed() {
    let (world, _daemon, api) = serving("");
    add_skill(&world);
    let path = "/v1/skills/rotate-logs";
    assert_eq!(api.get("/v1/skills?q=nginx+logs")[0]["name"], "rotate-logs");
    assert!(api.get(path)["text"].as_str().unwrap().contains("Run logrotate."));
    assert_eq!(api.send("GET", &format!("{path}?file=../../.env"), "").status, 404);
    assert_eq!(api.send("PATCH", path, r#"{"pinned": true}"#).json(200)["pinned"], true);
    assert_eq!(api.get(&format!("{path}/history")).as_array().unwrap().len(), 1);
    api.send("DELETE", path, "").json(200);
    assert_eq!(api.get("/v1/skills"), json!([]));
}

#[test]
fn proposals_are_approved_with_an_edit_or_rejected() {
    let (world, _daemon, api) = serving("learning: {approval: all}");
    let save = |content| Step::call("memory", json!({"action": "add", "target": "memory", "content": content}));
    world.model.script([save("The printer is upstairs"), save("Invoices go out on Fridays"), Step::text("Noted.")]);
    api.post("/v1/chat/completions", json!({"messages": [{"role": "user", "content": "Go"}]})).json(200);
    let waiting = api.get("/v1/proposals");
    let path = |at: usize, verb| format!("/v1/proposals/{}/{verb}", waiting[at]["id"].as_str().unwrap());
    api.post(&path(0, "approve"), json!({"text": "The printer is in the attic"})).json(200);
    api.send("POST", &path(1, "reject"), "").json(200);
    api.send("POST", &path(1, "approve"), "").refused(404, "no proposal");
    let kept = world.read_home("memories/MEMORY.md");
    assert!(kept.contains("attic") && !kept.contains("Invoices"), "{kept}");
}
