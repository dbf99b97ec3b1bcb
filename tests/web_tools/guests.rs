//! What a guest can be granted.

use super::offered;
use crate::support::World;

#[test]
fn only_a_guest_who_was_granted_the_browser_is_offered_it() {
    let world = World::with_config("browser: {command: /bin/true}\ngateways: {irc: {grants: {ana: [browser]}}}");
    let has_browser =
        |person| offered(&world, &["--person", person]).iter().any(|tool| tool["function"]["name"] == "browser");
    assert!(has_browser("ana") && !has_browser("ben"));
}
