//! SKILL.md as people save it, and as it is written.

use std::process::Command;

use habitus_skills::format::normalize;
use habitus_skills::{Document, Origin};

use super::*;

const AWKWARD: [&str; 6] = [
    "Deploy: staging first",
    "Post to #general --- then \"tell\" O'Neil",
    "[beta] {braces} & *stars*, 100%",
    "部署：先到预发布环境 🙂",
    "no",
    "C:\\temp\\new",
];

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let world = World::new();
    let clean = |name: &str| text(name, "Café: naïve 报告", "Step one\nStep two");
    let utf16: Vec<u8> = format!("\u{feff}{}", clean("d")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    world.write_home("skills/a/SKILL.md", clean("a"));
    world.write_home("skills/b/SKILL.md", format!("\u{feff}\n\n{}", clean("b")));
    world.write_home("skills/c/SKILL.md", clean("c").replace('\n', "\r\n"));
    world.write_home("skills/d/SKILL.md", utf16);
    world.write_home("skills/e/skill.md", clean("e").replace("description", "Description").replace("---", "---  "));
    world.write_home("skills/f/SKILL.md", clean("f").replace("one", "o\0ne"));
    assert_eq!(column(&world.json(&["skill", "list"]), "description"), ["Café: naïve 报告"; 6]);
    for name in ["b", "c", "d", "e", "f"] {
        assert!(world.json(&["skill", "show", name])["text"].as_str().unwrap().ends_with("Step one\nStep two\n"));
    }
}

/// Saves each awkward description as the review would, under a header that the specification does not allow.
fn save_awkward(world: &World) -> Vec<PathBuf> {
    let library = library(world);
    let extras =
        "version: 1.0\ntags: [a, b]\nallowed-tools: [Read, Bash]\nmetadata: {hermes: {tags: [x], config: [{key: k}]}}";
    let save = |(number, description): (usize, &str)| {
        let name = format!("saved-{number}");
        let written = normalize(&text("Some Name", &format!("{description}\n{extras}"), "Go"), &name).unwrap();
        library.create(&name, "", Origin::Learned, &learned(&[("SKILL.md", &written)])).unwrap().path
    };
    AWKWARD.into_iter().enumerate().map(save).collect()
}

#[test]
fn a_description_with_a_colon_survives_saving_and_importing() {
    let world = World::new();
    save_awkward(&world);
    assert_eq!(column(&world.json(&["skill", "list"]), "description"), AWKWARD);
    world.write("import/SKILL.md", text("deploy", AWKWARD[0], "Go"));
    assert_eq!(column(&world.json(&["skill", "add", "import"]), "description"), [AWKWARD[0]]);
}

#[test]
fn a_header_made_to_be_costly_is_read_or_refused() {
    let aliases: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    for header in [format!("a0: &a0 x\n{aliases}"), format!("deep: {}\n", "[".repeat(5_000))] {
        assert_eq!(Document::parse(&format!("---\n{header}description: d\n---\nGo")).unwrap().description, "d");
    }
    let error = Document::parse(&format!("---\n{}\n---\n", "a: b\n".repeat(10_000))).unwrap_err();
    assert!(error.to_string().contains("larger than the limit"));
}

#[test]
#[ignore = "needs agentskills, the reference validator"]
fn what_is_written_passes_the_reference_validator() {
    let world = World::new();
    let program = std::env::var("HABITUS_TEST_AGENTSKILLS").unwrap();
    let run = |command: &str, folder: &PathBuf| Command::new(&program).arg(command).arg(folder).output().unwrap();
    for (folder, description) in save_awkward(&world).iter().zip(AWKWARD) {
        let output = run("validate", folder);
        assert!(output.status.success(), "{output:?}");
        let read: Value = serde_json::from_slice(&run("read-properties", folder).stdout).unwrap();
        assert_eq!(read["description"], description);
    }
    let unwritten = write(&world, "by-hand", "Fine\nversion: 1", "Go");
    assert!(!run("validate", &unwritten.parent().unwrap().to_owned()).status.success());
}
