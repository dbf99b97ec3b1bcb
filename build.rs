//! Links the program at a fixed address, where that is safe to ask for.
//!
//! Relocating its tables at every start costs a sixth of a short command's time, and 4 MiB in each process.
//! The heap, the stacks and the system's libraries keep their random addresses. `HABITUS_PIE=1` turns this off.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-env-changed=HABITUS_PIE");
    let is_static = var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static"));
    if var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) && !is_static && var("HABITUS_PIE").is_err() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
