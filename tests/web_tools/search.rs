//! `web_search`, against mocks of each service.

use serde_json::{Value, json};

use super::site::{Site, response, typed};
use super::{has, lacks};
use crate::support::World;

fn search(site: &Site, provider: &str) -> String {
    let world =
        World::with_config(&format!("web: {{search: {{provider: {provider}, base_url: '{}'}}}}", site.url("/")));
    world.write_home(".env", "BRAVE_API_KEY=brave-key-123\nTAVILY_API_KEY=tavily-key-123\n");
    world.call("web_search", json!({"query": "tea & 茶", "limit": 2}))
}

fn answering(answer: Value) -> Site {
    Site::start(move |_| typed("application/json", answer.to_string()))
}

#[test]
fn each_service_is_asked_in_its_own_way_and_read_alike() {
    let found = |field: &str| -> Value {
        (1..=3)
            .map(|n| json!({"title": format!("T{n}"), "url": format!("https://a.test/{n}"), field: "one\ntwo"}))
            .collect()
    };
    let searxng = answering(json!({"results": found("content")}));
    let brave = answering(json!({"web": {"results": found("description")}}));
    let tavily = answering(json!({"results": found("content")}));
    for (site, provider) in [(&searxng, "searxng"), (&brave, "brave"), (&tavily, "tavily")] {
        let text = search(site, provider);
        has(&text, &["1. T1\nhttps://a.test/1\none two\n\n2. T2"]);
        lacks(&text, &["T3"]);
    }
    assert_eq!(searxng.requests()[0].target, "/search?q=tea+%26+%E8%8C%B6&format=json");
    let brave = &brave.requests()[0];
    let tavily = &tavily.requests()[0];
    assert_eq!(brave.target, "/res/v1/web/search?q=tea+%26+%E8%8C%B6&count=2&text_decorations=false");
    assert_eq!(brave.headers["x-subscription-token"], "brave-key-123");
    assert_eq!((&*tavily.target, &*tavily.headers["authorization"]), ("/search", "Bearer tavily-key-123"));
    assert_eq!(tavily.body.parse::<Value>().unwrap(), json!({"query": "tea & 茶", "max_results": 2}));
}

#[test]
fn failures_name_their_cause() {
    let failing = |status, body: &'static str| Site::start(move |_| response(status, "", body));
    has(&search(&failing(403, ""), "searxng"), &["search.formats"]);
    has(&search(&failing(200, "<html>"), "searxng"), &["not JSON"]);
    has(&search(&failing(401, ""), "brave"), &["check the API key"]);
    has(&search(&failing(432, r#"{"detail": {"error": "Over plan"}}"#), "tavily"), &["quota", "Over plan"]);
    has(&search(&answering(json!({"type": "search"})), "brave"), &["No results"]);
    let down = answering(json!({"results": [], "unresponsive_engines": [["bing", "timeout"]]}));
    has(&search(&down, "searxng"), &["engines failed", "bing"]);
}

#[test]
fn the_key_does_not_follow_a_redirect() {
    let elsewhere = answering(json!({}));
    let location = format!("location: {}", elsewhere.url("/"));
    has(&search(&Site::start(move |_| response(307, &location, "")), "brave"), &["HTTP 307"]);
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn a_missing_key_is_reported_and_the_tool_is_left_out() {
    let world = World::new();
    world.configure(&format!("web: {{search: {{provider: brave, base_url: '{}'}}}}", world.model.nowhere()));
    world.habitus(&["run", "--no-learn", "hi"]).ok().says("add BRAVE_API_KEY");
    assert!(!world.model.last_request().tool_names().contains(&"web_search".to_owned()));
}
