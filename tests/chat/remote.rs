//! The chat, with its session in a daemon elsewhere.

use serde_json::json;

use super::pty::Terminal;
use crate::editors::remote::{Machines, machines};
use crate::support::Step;

#[test]
fn it_names_the_daemon_recaps_completes_and_passes_approvals_on() {
    let Machines { daemon: _daemon, server, laptop, url } = &machines();
    let write = Step::call("write_file", json!({"path": "~/b.txt", "content": "x"}));
    server.model.script([Step::text("Said on the server."), write, Step::text("Written.")]);
    let id = server.ask("Hello")["session"].as_str().unwrap().to_owned();

    let mut chat = Terminal::start(laptop, &["-c", "--no-learn"], 160).ready();
    chat.sees(url)
        .sees("Said on the server.")
        .keys("Write it\r")
        .sees("y once")
        .keys("y")
        .keys("\r")
        .rests_after("Written.");
    assert!(server.user().join("b.txt").exists());
    chat.keys("/us").sees("/usage").keys("\t").keys("\r").sees("Today").keys("/quit\r");
    assert_eq!(chat.wait_for_exit(), Some(0));
    chat.sees(&format!("To continue: habitus --remote {url} --session {id}"));
}
