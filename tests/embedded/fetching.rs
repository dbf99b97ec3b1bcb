//! Getting a model: from the hub, its clients' cache or a path, and what happens when that goes wrong.

use std::fs;
use std::path::Path;

use super::embedded_world;
use super::hub::Hub;
use super::running::agreeable;
use crate::support::{Run, World};

const NAME: &str = "acme/tiny";
const PREFERRED: &str = "Qwen/Qwen3-4B-GGUF";
const FALLBACK: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

fn served() -> (World, Hub) {
    let mut world = embedded_world(&format!("  name: {NAME}"));
    let hub = Hub::start(&mut world, NAME, agreeable().files());
    (world, hub)
}

fn run(world: &World) -> Run {
    world.habitus(&["run", "--no-learn", "hello"])
}

/// Every file under `folder` but the locks.
fn files_in(folder: &Path) -> Vec<String> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let names = entries.filter(|entry| entry.path().is_file()).map(|entry| entry.file_name().display().to_string());
    names.filter(|name| !name.ends_with(".lock")).collect()
}

fn stored(world: &World) -> Vec<String> {
    files_in(&world.home().join("cache/models"))
}

fn tiny_gguf() -> Vec<u8> {
    let (world, _hub) = served();
    run(&world).ok();
    fs::read(world.home().join("cache/models/acme--tiny.gguf")).unwrap()
}

#[test]
fn safetensors_are_fetched_and_quantised_once() {
    let (mut world, hub) = served();
    world.set_env("HF_TOKEN", "hf_secret");
    assert_eq!(run(&world).ok().says("Downloading acme/tiny (1 MB)").says("Quantising").stdout.trim(), "ok");
    assert_eq!(stored(&world), ["acme--tiny.gguf"]);
    assert!(hub.state().requests.drain(..).all(|request| request.headers["authorization"] == "Bearer hf_secret"));

    assert!(!run(&world).ok().stderr.contains("Quantising"));
    assert!(hub.state().requests.is_empty());
}

#[test]
fn two_first_runs_share_one_download() {
    let (world, hub) = served();
    for child in [(); 2].map(|()| world.spawn(&["run", "--no-learn", "hello"])) {
        world.finish(child).ok();
    }
    assert_eq!(hub.ranges(), [None]);
}

#[test]
fn a_cut_download_is_resumed_with_or_without_ranges() {
    for ignores_ranges in [false, true] {
        let (world, hub) = served();
        hub.state().cut_at = Some(100_000);
        run(&world).status(1).says("cut off").says("run again to resume");
        assert!(stored(&world).iter().all(|name| !name.ends_with(".gguf") && !name.ends_with(".safetensors")));

        let mut state = hub.state();
        state.cut_at = None;
        state.ignores_ranges = ignores_ranges;
        state.requests = Vec::new();
        drop(state);
        run(&world).ok();
        assert_eq!(hub.ranges(), [Some("bytes=100000-".to_owned())]);
        assert_eq!(stored(&world), ["acme--tiny.gguf"]);
    }
}

#[test]
fn a_corrupt_download_is_discarded() {
    let (world, hub) = served();
    hub.state().corrupts = true;
    run(&world).status(1).says("checksum is wrong");
    assert_eq!(stored(&world), [""; 0]);
    hub.state().corrupts = false;
    run(&world).ok();
}

#[test]
fn another_architecture_is_refused_before_its_weights_are_fetched() {
    let mut world = embedded_world(&format!("  name: {NAME}"));
    let mut model = agreeable();
    model.architecture = "mamba";
    let hub = Hub::start(&mut world, NAME, model.files());
    run(&world).status(1).says("the `mamba` architecture, only Llama and Qwen3");
    assert_eq!((hub.ranges(), stored(&world)), (vec![], vec![]));
}

#[test]
fn the_default_is_qwen3() {
    let mut world = embedded_world("");
    let files = [("Qwen3-4B-Q8_0.gguf".into(), b"not this one".into()), ("Qwen3-4B-Q4_K_M.gguf".into(), tiny_gguf())];
    let _hub = Hub::start(&mut world, PREFERRED, files.into());
    run(&world).ok().says(&format!("Downloading {PREFERRED}"));
}

#[test]
fn the_default_falls_back_saying_so_and_then_stays_offline() {
    let mut world = embedded_world("");
    let hub = Hub::start(&mut world, FALLBACK, agreeable().files());
    run(&world).ok().says(&format!("Falling back to {FALLBACK}")).says("403");
    hub.state().requests.clear();
    run(&world).ok().says(&format!("Using {FALLBACK}"));
    assert!(hub.state().requests.is_empty());
}

#[test]
fn a_named_model_never_falls_back() {
    let mut world = embedded_world(&format!("  name: {PREFERRED}"));
    let hub = Hub::start(&mut world, FALLBACK, agreeable().files());
    run(&world).status(1).says("403").says("HF_TOKEN");
    assert_eq!(hub.state().requests.len(), 1);
}

#[test]
fn too_little_memory_is_found_before_the_download_and_before_loading() {
    let mut world = embedded_world("embedded: {max_memory_mb: 100}");
    let hub = Hub::start(&mut world, FALLBACK, agreeable().files());
    run(&world).status(1).says("needs 2.0 GB of memory and 100 MB is available");
    assert!(hub.state().requests.is_empty());

    let world = embedded_world("  name: ./tiny.gguf\nembedded: {max_memory_mb: 100}");
    world.write("tiny.gguf", tiny_gguf());
    run(&world).status(1).says("100 MB is available");
}

#[test]
fn offline_uses_the_cache_of_other_clients_and_nothing_else() {
    let (mut world, hub) = served();
    let elsewhere = world.user().join("hf");
    world.set_env("HF_HOME", elsewhere.to_str().unwrap());
    world.habitus(&["run", "--offline", "hello"]).status(1).says("forbids a download");
    world.set_env("HF_HUB_OFFLINE", "1");
    run(&world).status(1).says("HF_HUB_OFFLINE");

    let cached = elsewhere.join("hub/models--acme--tiny");
    agreeable().save(&cached.join("snapshots/abc"));
    fs::create_dir(cached.join("refs")).unwrap();
    fs::write(cached.join("refs/main"), "abc").unwrap();
    run(&world).ok();
    assert_eq!(files_in(&elsewhere.join("assets")), ["acme--tiny.gguf"]);
    assert!(hub.state().requests.is_empty());
}

#[test]
fn a_bad_path_or_file_gets_a_clear_error_and_leaves_no_cache() {
    embedded_world("  name: ./absent.gguf").habitus(&["run", "hello"]).status(1).says("neither a path that exists");

    let world = embedded_world("  name: ./cut.gguf");
    world.write("cut.gguf", &tiny_gguf()[..100_000]);
    run(&world).status(1).says("cut.gguf is not a usable model: it is cut off");

    let world = embedded_world("  name: ./model");
    world.write("model/README.md", "");
    run(&world).status(1).says("model.safetensors is missing");
    agreeable().save(&world.work().join("model"));
    world.write("model/model.safetensors", &agreeable().files()["model.safetensors"][..100_000]);
    run(&world).status(1).says("model.safetensors is not a usable model: it is cut off");
    assert_eq!(stored(&world), [""; 0]);
}
