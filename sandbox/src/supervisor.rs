//! The helper process between us and each child: this same binary, started again.
//!
//! It confines the program, adopts whatever the program orphans, and ends them all when its socket to us closes,
//! which it does even when we are killed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use libc::pid_t;
use serde::{Deserialize, Serialize};

use super::{Policy, Report, system};

pub const FLAG: &str = "--supervise";
/// Asks only whether a mount namespace can be set up.
pub const PROBE_FLAG: &str = "--probe-sandbox";
/// Between asking processes to end and killing them.
const GRACE: Duration = Duration::from_millis(200);
/// What ends this soon after the program was only finishing its work.
const SETTLING: Duration = Duration::from_millis(150);

/// What a supervisor is to run. It is the first line on its socket.
#[derive(Deserialize, Serialize)]
pub struct Assignment {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub folder: OsString,
    pub confinement: Option<Confinement>,
}

#[derive(Deserialize, Serialize)]
pub struct Confinement {
    pub policy: Policy,
    /// Whether to use a mount namespace.
    pub mounts: bool,
}

/// On Linux this still works after an upgrade has replaced the file.
pub fn executable() -> io::Result<PathBuf> {
    let running = Path::new("/proc/self/exe");
    if running.exists() { Ok(running.to_owned()) } else { std::env::current_exe() }
}

/// The result of a system call, or its error.
pub fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Runs first in `main`, before any thread starts. `Some` if this process is only a helper of the sandbox.
pub fn run_helper_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let worked = match arguments.next()?.to_str()? {
        PROBE_FLAG => system::try_mounts().is_ok(),
        FLAG => {
            let descriptor = arguments.next()?.to_str()?.parse().ok()?;
            // SAFETY: the descriptor was passed for our use alone, and `fcntl` shows that it is open.
            let lifeline = unsafe {
                checked(libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC)).ok()?;
                Arc::new(UnixStream::from_raw_fd(descriptor))
            };
            supervise(&lifeline).inspect_err(|error| report(&lifeline, &Report::Failed(format!("{error:#}")))).is_ok()
        }
        _ => return None,
    };
    Some(if worked { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn report(mut lifeline: &UnixStream, report: &Report) {
    // If nobody listens any more, the tree is being ended anyway.
    let _ = lifeline.write_all((serde_json::to_string(report).unwrap_or_default() + "\n").as_bytes());
}

fn supervise(lifeline: &Arc<UnixStream>) -> Result<()> {
    // Leaves the user's terminal, so that the program can neither read it nor be hit by its Ctrl-C.
    // SAFETY: it takes no arguments.
    checked(unsafe { libc::setsid() })?;
    let mut line = String::new();
    BufReader::new(&**lifeline).read_line(&mut line)?;
    let assignment: Assignment = serde_json::from_str(&line)?;
    let (mut command, network_watch) = system::prepare(&assignment)?;
    let folder = Path::new(&assignment.folder);
    anyhow::ensure!(folder.is_dir(), "the folder {} does not exist, or the sandbox hides it", folder.display());
    let program = command.current_dir(folder).process_group(0).spawn()?.id() as pid_t;
    let is_offline = assignment.confinement.as_ref().is_some_and(|confinement| !confinement.policy.network);
    report(lifeline, &Report::Started { network_known: is_offline || network_watch.is_some() });
    release_standard_streams()?;

    end_tree_on_signal(program);
    let line = lifeline.clone();
    thread::spawn(move || {
        let _ = io::copy(&mut &*line, &mut io::sink());
        end_tree(program)
    });
    if let Some(watch) = network_watch {
        let line = lifeline.clone();
        thread::spawn(move || watch(&|| report(&line, &Report::UsedNetwork)));
    }
    reap(program, lifeline);
    // Where orphans cannot be adopted, the program's group is all that is left to go by.
    if cfg!(not(target_os = "linux")) {
        signal(-program, libc::SIGKILL);
    }
    Ok(())
}

/// The program as it is, with no confinement.
pub fn plain_command(assignment: &Assignment) -> Command {
    let mut command = Command::new(&assignment.program);
    command.args(&assignment.arguments);
    command
}

/// Whoever reads the program's output must see it end when the program closes it.
fn release_standard_streams() -> io::Result<()> {
    let nothing = File::open("/dev/null")?;
    // SAFETY: both descriptors are open, and nothing here uses the standard streams.
    (0..3).try_for_each(|stream| checked(unsafe { libc::dup2(nothing.as_raw_fd(), stream) }).map(drop))
}

/// Returns when no child is left.
fn reap(program: pid_t, lifeline: &Arc<UnixStream>) {
    loop {
        let mut raw = 0;
        // SAFETY: `raw` outlives the call.
        match checked(unsafe { libc::waitpid(-1, &mut raw, 0) }) {
            Ok(ended) if ended == program => {
                let status = ExitStatus::from_raw(raw);
                report(lifeline, &Report::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or(0))));
                let line = lifeline.clone();
                thread::spawn(move || {
                    thread::sleep(SETTLING);
                    if !descendants().is_empty() {
                        report(&line, &Report::Lingering);
                    }
                });
            }
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return,
            _ => {}
        }
    }
}

fn end_tree_on_signal(program: pid_t) {
    // SAFETY: the set is initialised before it is read. Threads started from here on inherit the mask.
    unsafe {
        let mut endings = std::mem::zeroed();
        libc::sigemptyset(&mut endings);
        for ending in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
            libc::sigaddset(&mut endings, ending);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &endings, std::ptr::null_mut());
        thread::spawn(move || {
            libc::sigwait(&endings, &mut 0);
            end_tree(program)
        });
    }
}

/// Goes on until [`reap`] finds nothing left and the process exits.
fn end_tree(program: pid_t) {
    descendants().into_iter().for_each(|process| signal(process, libc::SIGTERM));
    thread::sleep(GRACE);
    signal(-program, libc::SIGKILL);
    for _ in 0..200 {
        descendants().into_iter().for_each(|process| signal(process, libc::SIGKILL));
        thread::sleep(Duration::from_millis(10));
    }
    // What remains belongs to another user, or is stuck in the kernel.
    std::process::exit(1)
}

fn signal(target: pid_t, signal: i32) {
    // SAFETY: it takes no pointers.
    unsafe { libc::kill(target, signal) };
}

fn descendants() -> Vec<pid_t> {
    let mut children: HashMap<pid_t, Vec<pid_t>> = HashMap::new();
    system::processes().into_iter().for_each(|(process, parent)| children.entry(parent).or_default().push(process));
    let mut found = children.remove(&(std::process::id() as pid_t)).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        let more = children.remove(process).unwrap_or_default();
        found.extend(more);
        next += 1;
    }
    found
}

/// Blocks, and calls its argument when the program first opens a network socket.
pub type NetworkWatch = Box<dyn FnOnce(&dyn Fn()) + Send>;
