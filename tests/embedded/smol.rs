//! The real SmolLM2-135M. It is too weak to be right, so these tests ask only what decoding guarantees.

use super::embedded_world;

#[test]
#[ignore = "needs SmolLM2-135M"]
fn smollm2_calls_a_tool_for_a_named_file_and_the_next_run_starts_from_its_cache() {
    let model = std::env::var("HABITUS_TEST_GGUF").expect("a model's path");
    let world = embedded_world(&format!("  name: {model}\n  max_output: 80\nembedded: {{threads: 1}}"));
    world.write("pets.txt", "Biscuit is a tortoise.\n");
    let report = world.habitus(&["run", "--no-learn", "--json", "What does pets.txt say?"]).json();
    let session = world.habitus(&["session", "export", report["session"].as_str().unwrap()]).ok().stdout;
    assert!(session.contains("read_file") && session.contains("Biscuit is a tortoise."), "{session}");

    let report = world.habitus(&["run", "--no-learn", "--json", "What is the capital of France?"]).json();
    let tokens = |kind: &str| report["usage"][kind].as_u64().unwrap();
    assert!(tokens("cached") > tokens("input") * 8 / 10, "{report}");
}
