//! Finding and starting Chromium, or reaching one that is already running.

use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use habitus_config::atomic::Lock;
use habitus_config::settings::BrowserSettings;
use habitus_config::{Config, expand_tilde};
use habitus_net as net;
use habitus_sandbox::StderrTail;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::cdp::{BROWSER, Cdp, Events};
use super::relay;
use crate::tools::web::guard::Guard;

const PROGRAMS: [&str; 6] =
    ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge", "brave-browser"];
const MAC_PROGRAMS: [&str; 2] = [
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
const FLAGS: [&str; 16] = [
    // A port would let any local program, a sandboxed command included, drive the browser and read its cookies.
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--window-size=1280,900",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    // Nothing may go round the relay: not loopback, and nothing over UDP.
    "--proxy-bypass-list=<-loopback>",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
];
/// All that it gets of our environment.
const VARIABLES: [&str; 10] =
    ["PATH", "HOME", "TMPDIR", "TZ", "LANG", "LC_ALL", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"];
/// A profile serves one browser at a time, so this many sessions can browse at once.
const PROFILES: usize = 4;

/// Our own Chromium. It is never killed, which would lose its newest cookies: it saves its profile and exits when
/// its pipe closes, even if we were killed.
pub struct Launched {
    _claim: Lock,
    /// 1 for the main profile.
    pub profile: usize,
}

pub fn find_program(settings: &BrowserSettings) -> Option<PathBuf> {
    if let Some(command) = &settings.command {
        return Some(expand_tilde(command));
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    // On WSL, a look into the Windows folders on the path takes milliseconds.
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute() && !folder.starts_with("/mnt"));
    let on_path = folders.flat_map(|folder| PROGRAMS.map(|name| folder.join(name)));
    on_path.chain(MAC_PROGRAMS.map(PathBuf::from)).find(|program| program.is_file())
}

pub async fn launch(
    config: &Config,
    guard: Guard,
    guest: Option<&str>,
    tasks: &mut JoinSet<()>,
) -> Result<(Cdp, Events, Launched)> {
    let settings = &config.settings.browser;
    let program = find_program(settings).context("install Chromium, or set `browser.command`")?;
    let (profile, claim) = claim_profile(config, if guest.is_some() { "guest-browser" } else { "browser" })?;
    let name = guest.map_or_else(|| format!("profile-{profile}"), |guest| format!("guest-{guest}-{profile}"));
    let folder = config.paths.root().join("browser").join(name);
    let in_use = wait_until_free(&folder).await?;

    let mut command = tokio::process::Command::new(&program);
    command.env_clear().envs(VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.args(FLAGS).arg(format!("--user-data-dir={}", folder.display()));
    command.arg(format!("--proxy-server=socks5://127.0.0.1:{}", relay::start(guard, tasks).await?));
    if settings.headless {
        command.args(["--headless", "--disable-gpu"]);
    }
    // SAFETY: it takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        // Chromium does not start as root otherwise.
        command.arg("--no-sandbox");
    }
    command.args(&settings.args).current_dir(&folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // Ctrl-C stops a turn, not the browser.
    command.process_group(0);
    let (ours, theirs) = UnixStream::pair()?;
    let inherited = [theirs.as_raw_fd(), theirs.as_raw_fd(), in_use.as_raw_fd()];
    // SAFETY: between fork and exec this makes only async-signal-safe calls.
    unsafe { command.pre_exec(move || pass_on(inherited)) };
    let started =
        command.spawn().with_context(|| format!("cannot start {}; check `browser.command`", program.display()));
    let stderr_tail = StderrTail::of(started?.stderr.take(), config.secrets.clone());
    drop((theirs, in_use));

    ours.set_nonblocking(true)?;
    let (cdp, events) = Cdp::over_pipe(tokio::net::UnixStream::from_std(ours)?, tasks);
    // A download would be a write outside the sandbox.
    if cdp.call(BROWSER, "Browser.setDownloadBehavior", json!({"behavior": "deny"})).await.is_err() {
        bail!("the browser did not start{}", stderr_tail.quote().await);
    }
    Ok((cdp, events, Launched { _claim: claim, profile }))
}

/// Makes these the descriptors 3, 4 and 5. They are moved out of the way first, since they may be among those.
fn pass_on(descriptors: [RawFd; 3]) -> std::io::Result<()> {
    // SAFETY: neither call touches memory, and the descriptors are open.
    let moved = descriptors.map(|descriptor| unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 6) });
    let placed = moved.into_iter().zip(3..).all(|(from, to)| unsafe { libc::dup2(from, to) } == to);
    if placed { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Guests draw on a pool of their own, so that none keeps the owner from the main profile.
fn claim_profile(config: &Config, pool: &str) -> Result<(usize, Lock)> {
    for profile in 1..=PROFILES {
        if let Some(claim) = Lock::try_acquire(&config.paths.locks().join(format!("{pool}-{profile}")))? {
            return Ok((profile, claim));
        }
    }
    bail!("{PROFILES} other sessions are using the browser; try again later")
}

/// Chromium inherits this lock, so getting it means that the last one has finished saving the profile.
async fn wait_until_free(folder: &Path) -> Result<File> {
    let created = std::fs::create_dir_all(folder).and_then(|()| File::create(folder.with_extension("lock")));
    let lock = created.with_context(|| format!("cannot create {}", folder.display()))?;
    while let Err(std::fs::TryLockError::WouldBlock) = lock.try_lock() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(lock)
}

/// `address` is the browser's debugging port, or its WebSocket.
pub async fn attach(address: &str, tasks: &mut JoinSet<()>) -> Result<(Cdp, Events)> {
    let address = if address.parse::<u16>().is_ok() { &format!("127.0.0.1:{address}") } else { address };
    let url = net::parse_address(address).context("it is not an address such as 127.0.0.1:9222")?;
    ensure!(matches!(url.scheme(), "http" | "ws"), "only http:// and ws:// addresses work");
    if url.scheme() == "ws" {
        return Cdp::over_websocket(url.as_str(), tasks).await;
    }
    let answer = net::client_for(&url, None)?.get(url.join("/json/version")?).send().await;
    let version: Value = answer.map_err(|error| anyhow::anyhow!(net::describe(&error)))?.json().await?;
    Cdp::over_websocket(version["webSocketDebuggerUrl"].as_str().context("it is not a browser")?, tasks).await
}
