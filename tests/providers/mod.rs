use serde_json::json;

use crate::support::World;

#[test]
fn a_call_and_an_answer_are_streamed() {
    let world = World::new();
    assert!(world.call("no_such_tool", json!({"a": "记住 🙂"})).contains("no_such_tool"));
    let requests = world.model.requests();
    assert!(requests[1].extends(&requests[0]));
}
