//! The address guard and bound secrets. The "private" host is always a second server of the test's own.

use serde_json::json;

use super::site::{Site, html, typed};
use super::{has, lacks, results};
use crate::support::{Step, World};

const TOKEN: &str = "tok/7f3a+9c1e5b20d4";

fn read(world: &World, urls: impl IntoIterator<Item = String>) -> Vec<String> {
    results(world, "web_extract", urls.into_iter().map(|url| json!({"urls": [url]})))
}

#[test]
fn an_unlisted_address_is_refused_however_it_is_written_or_reached() {
    let open = Site::start(|_| html("open"));
    let private = Site::start(|_| html("private"));
    let world = World::with_config(&open.allowed());
    let hosts = ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "x@127.1"];
    let direct = hosts.map(|host| format!("http://{host}:{}/", private.port()));
    let redirected = direct.clone().map(|url| open.url(&format!("/go?{url}")));
    for text in read(&world, direct.into_iter().chain(redirected)) {
        has(&text, &["is a loopback address", "web.allow_private"]);
    }
    assert_eq!((open.connections(), private.connections()), (hosts.len(), 0));
}

#[test]
fn only_web_urls_are_read() {
    let site = Site::start(|_| html("open"));
    let world = World::with_config(&site.allowed());
    let file = format!("file://{}", world.write("note.txt", "mine").display());
    for text in read(&world, [site.url(&format!("/go?{file}")), file]) {
        has(&text, &["only http and https"]);
    }
}

#[test]
fn the_owner_can_list_a_name_or_a_range_and_narrow_the_web_to_some_hosts() {
    let site = Site::start(|_| html("reached"));
    let other = Site::start(|_| html("reached"));
    let world = World::with_config("web: {allow_private: LocalHost}");
    has(&read(&world, [format!("http://localhost:{}/", site.port())])[0], &["reached"]);
    world.configure(&format!("web: {{allow_private: 127.0.0.0/8, only: '{}'}}", site.host()));
    let texts = read(&world, [site.url("/"), site.url(&format!("/go?{}", other.url("/")))]);
    has(&texts[0], &["reached"]);
    has(&texts[1], &["not among the hosts in `web.only`"]);
    assert_eq!(other.connections(), 0);

    world.configure("web: {allow_private: ['http://nas.lan/']}");
    assert!(world.habitus(&["run", "hi"]).says("line 5").says("is not a host").status != Some(0));
}

#[test]
fn a_proxy_is_used_and_is_no_way_round_the_guard() {
    let proxy = Site::start(|_| html("by proxy"));
    let site = Site::start(|_| html(""));
    let private = Site::start(|_| html(""));
    let mut world = World::with_config(&format!("proxy: {}\n{}", proxy.url(""), site.allowed()));
    // The model is reached directly.
    world.set_env("NO_PROXY", world.model.url().trim_start_matches("http://").trim_end_matches("/v1"));
    let texts = read(&world, [site.url("/a"), private.url("/"), format!("http://localhost:{}/", private.port())]);
    has(&texts[0], &["by proxy"]);
    texts[1..].iter().for_each(|text| has(text, &["is a loopback address"]));
    assert_eq!(proxy.requests().iter().map(|request| &request.target).collect::<Vec<_>>(), [&site.url("/a")]);
    assert_eq!(site.connections() + private.connections(), 0);
}

#[test]
fn a_guest_cannot_reach_what_the_owner_listed() {
    let site = Site::start(|_| html("private"));
    let world = World::with_config(&site.allowed());
    world.model.script([Step::call("web_extract", json!({"urls": [site.url("/")]}))]);
    world.json(&["run", "--no-learn", "--person", "sam", "go"]);
    has(&world.model.last_request().results()[0], &["refused"]);
    assert_eq!(site.connections(), 0);
}

#[test]
fn a_bound_secret_goes_to_its_host_alone_and_is_never_seen() {
    let echo = || {
        Site::start(|request| {
            let sent = request.headers.get("authorization").cloned().unwrap_or_default();
            typed("text/plain", format!("{sent} {} {}", sent.replace('/', "\\/"), sent.replace('+', "%2B")))
        })
    };
    let api = echo();
    let other = echo();
    let secrets =
        format!("[{{host: '{0}', token_env: MINE}}, {{host: '{0}', token_env: MINE, header: X-Key}}]", api.host());
    let world = World::with_config(&format!("web: {{allow_private: 127.0.0.1, secrets: {secrets}}}"));
    world.write_home(".env", format!("MINE={TOKEN}\n"));
    let away_and_back = api.url(&format!("/go?{}", other.url(&format!("/go?{}", api.url("/back")))));
    let texts = read(&world, [api.url("/go?/same"), other.url("/"), away_and_back]);
    has(&texts[0], &["Bearer [secret:MINE] Bearer [secret:MINE] Bearer [secret:MINE]"]);

    let sent = |site: &Site| -> Vec<_> {
        let headers =
            |name| site.requests().iter().map(|request| request.headers.get(name).cloned()).collect::<Vec<_>>();
        headers("authorization").into_iter().zip(headers("x-key")).collect()
    };
    let with = (Some(format!("Bearer {TOKEN}")), Some(TOKEN.to_owned()));
    let without = (None, None);
    assert_eq!(sent(&api), [with.clone(), with.clone(), with, without.clone()]);
    assert_eq!(sent(&other), [without.clone(), without]);
    world.model.requests().iter().for_each(|request| lacks(&request.raw, &["7f3a", "9c1e5b20d4"]));

    world.write_home(".env", "");
    has(&read(&world, [api.url("/")])[0], &["MINE", "not set"]);
}
