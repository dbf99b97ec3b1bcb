//! repo-digest.

use std::process::Command;

use super::{Helper, script, world};
use crate::support::World;

fn git(world: &World, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    git.current_dir(world.user()).env("HOME", world.user()).args([
        "-c",
        "user.name=Tester",
        "-c",
        "user.email=t@example.org",
    ]);
    let output = git.args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Adds a line to ~/code/app.txt, and gives the commit's hash.
fn commit(world: &World, message: &str) -> String {
    git(world, &["init", "-q", "code"]);
    let file = world.user().join("code/app.txt");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap_or_default() + "line\n").unwrap();
    git(world, &["-C", "code", "add", "."]);
    git(world, &["-C", "code", "commit", "-qm", message]);
    git(world, &["-C", "code", "log", "-1", "--format=%h"])
}

#[test]
#[ignore = "needs git"]
fn commits_are_told_by_kind_and_an_invented_one_fails_the_check() {
    let world = world();
    let digest = Helper::of(&world, "repo-digest", "commits.py");
    commit(&world, "Start");
    git(&world, &["-C", "code", "tag", "v1"]);
    let new = commit(&world, "feat: add export");
    let breaking = commit(&world, "Fix login\n\nBREAKING CHANGE: tokens");
    git(&world, &["-C", "code", "tag", "v2"]);
    let answer = digest.run("~/code --since v1");
    let expected = format!(
        "code, since v1**\n2 commits by 1 author; 1 file changed, +2 −0 lines.\nTags: v2\n\n\
         **Breaking**\n- Fix login ({breaking}, Tester)\n\n**New**\n- feat: add export ({new}, Tester)\n\n\
         Authors: Tester (2)\nMost changed: app.txt (2)\nRepository: "
    );
    assert!(answer.contains(&expected), "{answer}");
    digest.accepts(&answer);
    digest.rejects(&answer.replace(&new, "abc1234"), "has no commit abc1234");
    assert_eq!(digest.run("~/code --until 2020-01-01"), "[SILENT]");
    digest.refuses("~/code --since=--output=x", "has no revision");
    digest.refuses(".", "not a git repository");
}

#[test]
#[ignore = "needs git"]
fn as_a_jobs_script_it_tells_each_commit_once_with_no_model() {
    let world = world();
    let command = format!("python3 {} ~/code", script(&world, "repo-digest/scripts/commits.py"));
    world.json(&["job", "add", "job", "--schedule", "@daily", "--script", &command]);
    let run = || world.json(&["job", "run", "job"])["answer"].to_string();
    for subject in ["Add one", "Add two"] {
        commit(&world, subject);
        let answer = run();
        assert!(answer.contains(subject) && answer.contains("1 commit by"), "{answer}");
    }
    assert!(!run().contains("commit") && world.model.requests().is_empty());
}
