//! diagram.

use super::{Helper, world};

const NOTE: &str = "---\r\ntags: [work]\r\n---\r\nBuild, then test. See [[Plan]].";

fn saving(source: &str) -> String {
    format!("save steps --note notes/release.md --png <<'END'\n{source}\nEND")
}

#[test]
fn a_codebase_is_mapped_from_its_imports() {
    let world = world();
    let diagram = Helper::of(&world, "diagram", "diagram.py");
    world.write("app/cli.py", "import os, app.store\nfrom .web import routes\n");
    world.write("app/store/db.py", "from .. import cli\n");
    world.write("app/web/main.ts", "import x from '../store/db.js'\nimport y from 'react'\n");
    world.write("src/a.rs", "use crate::{b::{c, D}, e};\n// crate::c\n");
    for file in ["src/b/mod.rs", "src/c.rs", "src/e.rs"] {
        world.write(file, "");
    }
    let edges = |folder: &str| {
        let graph = diagram.run(&format!("imports {folder}"));
        graph
            .lines()
            .filter(|line| line.contains("->"))
            .map(|line| line.split(';').next().unwrap().trim().replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(edges("app"), ["cli -> store", "cli -> web", "store -> cli", "web -> store"]);
    assert_eq!(edges("src"), ["a -> b", "a -> e"]);
    world.write("diagrams/fake.dot", "digraph { a -> }");
    world.write("diagrams/fake.svg", "<svg/>");
    diagram.rejects("Diagram: diagrams/fake.svg", "was not rendered from the source");
}

#[test]
#[ignore = "needs Graphviz"]
fn dot_is_saved_only_once_it_renders() {
    let world = world();
    let diagram = Helper::of(&world, "diagram", "diagram.py");
    world.write("notes/release.md", NOTE);
    diagram.refuses(&saving("digraph { Build -> }"), "syntax error in line 1");
    assert!(world.read("notes/release.md") == NOTE && !world.work().join("notes/diagrams").exists());

    diagram.run(&saving("digraph { Build -> Test }"));
    let answer = diagram.run(&saving("digraph { Build -> Test -> Ship }"));
    let block = "<!-- diagram: steps -->\r\n\r\n![steps](diagrams/steps.svg)\r\n\r\n<!-- end of diagram: steps -->";
    assert_eq!(world.read("notes/release.md"), format!("{NOTE}\r\n\r\n{block}\r\n"));
    assert!(
        world.read("notes/diagrams/steps.svg").contains(">Ship<") && answer.ends_with("MEDIA:notes/diagrams/steps.png")
    );
    diagram.accepts(&answer);
    world.write("notes/diagrams/steps.dot", "digraph { Build -> }");
    diagram.rejects(&answer, "was not rendered from the source");
}

#[test]
#[ignore = "needs mermaid-cli and Chromium"]
fn mermaid_is_saved_only_once_it_renders() {
    let world = world();
    let diagram = Helper::of(&world, "diagram", "diagram.py");
    world.write("notes/release.md", NOTE);
    diagram.refuses(&saving("graph TD\n  A[Build (all)] --> B"), "Parse error on line 2");
    assert_eq!(world.read("notes/release.md"), NOTE);
    let answer = diagram.run(&saving("graph TD\n  A[\"Build (all)\"] --> B").replace("--png", ""));
    assert!(world.read("notes/release.md").contains("```mermaid\r\ngraph TD\r\n"));
    diagram.accepts(&answer);
}
