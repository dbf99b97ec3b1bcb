//! Confinement on Linux, in four layers: a mount namespace hides and write-protects, Landlock grants,
//! capabilities are dropped, and seccomp refuses the calls that lead around the others.

mod filter;
mod mounts;
mod rules;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use libc::pid_t;

use super::status::Strength;
use super::supervisor::{self, Assignment, Confinement, NetworkWatch, checked, plain_command};
use super::{Access, Policy};

/// The first Landlock that can refuse to truncate a file. Before it, only read-only mounts can.
const ABI_WITH_TRUNCATE: i64 = 3;
const ABI_WITH_UNIX_SOCKETS: i64 = 9;
/// The sockets through which the C library looks up hosts and users.
const NAME_SERVICES: [&str; 3] =
    ["/run/nscd/socket", "/var/lib/sss/pipes/nss", "/run/systemd/resolve/io.systemd.Resolve"];

fn landlock_abi() -> i64 {
    const VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, VERSION) as i64 }
}

pub fn strength() -> Strength {
    static FOUND: OnceLock<Strength> = OnceLock::new();
    // Only trying tells: some systems allow a namespace, but no mount in it.
    let can_mount = || {
        let mut probe = Command::new(supervisor::executable()?);
        probe
            .arg(supervisor::PROBE_FLAG)
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
    };
    *FOUND.get_or_init(|| match landlock_abi() {
        ..1 => Strength::None,
        _ if can_mount().is_ok_and(|status| status.success()) => Strength::Whole,
        ABI_WITH_TRUNCATE.. => Strength::GrantsOnly,
        _ => Strength::None,
    })
}

pub fn mechanism() -> String {
    let mounts = if can_replace_folders() { ", a mount namespace" } else { "" };
    format!("Landlock (ABI {}){mounts} and seccomp", landlock_abi())
}

pub fn can_replace_folders() -> bool {
    strength() == Strength::Whole
}

pub fn try_mounts() -> Result<()> {
    let zones = [("/etc", Access::Hidden), ("/etc/passwd", Access::Read)].map(|(path, access)| (path.into(), access));
    mounts::enter(&Policy { zones: zones.into(), ..Policy::default() }).map(drop)
}

/// Makes this process the keeper of its descendants, and gives the command that starts the program.
pub fn prepare(assignment: &Assignment) -> Result<(Command, Option<NetworkWatch>)> {
    let mut command = plain_command(assignment);
    // SAFETY: the name outlives the call, and this process has one thread, so anything may run before exec.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"supervisor".as_ptr());
        checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1_usize))?;
        command.pre_exec(|| checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize)).map(drop));
    }
    let Some(Confinement { policy, mounts }) = &assignment.confinement else { return Ok((command, None)) };
    let private =
        if *mounts { mounts::enter(policy).context("cannot set up the sandbox's mounts")? } else { Vec::new() };
    let mut ruleset = Some(rules::build(policy, *mounts, &private).context("cannot set up Landlock")?);
    let filter = filter::build(policy.network, *mounts || landlock_abi() >= ABI_WITH_UNIX_SOCKETS)?;
    let watch = policy.network.then(filter::watch_network).flatten();
    let confine = move || {
        drop_capabilities()?;
        ruleset.take().map_or(Err(io::ErrorKind::Other.into()), rules::enforce)?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other)
    };
    // A descriptor that our own parent left open would lead past every rule about paths.
    // SAFETY: `close_range` takes no pointers; and as above.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, libc::CLOSE_RANGE_CLOEXEC);
        command.pre_exec(confine);
    }
    Ok((command, watch))
}

/// Root keeps only what working with files and switching user need. With no new privileges, exec restores none.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    // CHOWN, DAC_OVERRIDE, FOWNER, FSETID, SETGID, SETUID and NET_BIND_SERVICE.
    const KEPT: u32 = 1 | 1 << 1 | 1 << 3 | 1 << 4 | 1 << 6 | 1 << 7 | 1 << 10;
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable: first for capabilities 0 to 31, then for the rest.
    let mut sets = [0_u32; 6];
    // SAFETY: both arrays have the layout that version 3 of these calls expects.
    unsafe {
        checked(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        let kept = if libc::geteuid() == 0 { sets[1] & KEPT } else { 0 };
        checked(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), [kept, kept, 0, 0, 0, 0].as_ptr())).map(drop)
    }
}

/// Each process, with its parent.
pub fn processes() -> Vec<(pid_t, pid_t)> {
    let with_parent = |entry: std::fs::DirEntry| {
        let process = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The name before the bracket may hold anything.
        let parent = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((process, parent))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent).collect()
}
