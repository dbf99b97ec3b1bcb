//! Tells the tests whether this machine has a sandbox, so that those which need one show as ignored where it has not.
//! The program itself finds that out when it runs.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(machine_has_sandbox)");
    if has_sandbox() {
        println!("cargo::rustc-cfg=machine_has_sandbox");
    }
}

#[cfg(target_os = "linux")]
fn has_sandbox() -> bool {
    const ASK_VERSION: libc::c_uint = 1;
    /// From this version on, Landlock is enough without a mount namespace.
    const ENOUGH: libc::c_long = 3;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, ASK_VERSION) >= ENOUGH }
}

#[cfg(not(target_os = "linux"))]
fn has_sandbox() -> bool {
    std::path::Path::new("/usr/bin/sandbox-exec").exists()
}
