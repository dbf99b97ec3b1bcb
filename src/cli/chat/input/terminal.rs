//! The terminal's raw mode, and the thread that reads keys from it.

use std::io::{self, stdout};
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use crossterm::{execute, terminal};
use tokio::sync::mpsc;

use super::keys::Key;

/// How long crossterm gets to notice input of which it has been reminded.
const REMINDER_WAIT: Duration = Duration::from_millis(100);

/// Held while the terminal's settings are changed, which both threads do.
static SETTINGS: Mutex<()> = Mutex::new(());

/// Keys arrive one by one, unechoed and without signals, and a paste arrives whole, until this is dropped.
pub struct RawMode(());

impl RawMode {
    pub fn enter() -> Result<Self> {
        // Made first, so that a failure half way is undone.
        let mode = Self(());
        enable().context("cannot set up the terminal")?;
        Ok(mode)
    }

    /// What Ctrl-Z does in any other program. Returns when the shell brings the chat back.
    pub fn suspend(&self) -> io::Result<()> {
        disable()?;
        // SAFETY: sending a signal touches no memory.
        check(unsafe { libc::kill(0, libc::SIGTSTP) })?;
        enable()
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = disable();
    }
}

fn enable() -> io::Result<()> {
    let _guard = SETTINGS.lock().unwrap_or_else(PoisonError::into_inner);
    terminal::enable_raw_mode()?;
    execute!(stdout(), EnableBracketedPaste)
}

fn disable() -> io::Result<()> {
    let _guard = SETTINGS.lock().unwrap_or_else(PoisonError::into_inner);
    terminal::disable_raw_mode()?;
    execute!(stdout(), DisableBracketedPaste)
}

/// The channel closes when the terminal does.
pub fn read_keys() -> mpsc::UnboundedReceiver<Key> {
    let (sender, keys) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        while let Ok(event) = next_event() {
            if let Some(key) = Key::from_event(event)
                && sender.send(key).is_err()
            {
                return;
            }
        }
    });
    keys
}

/// The waiting is ours, for two reasons. crossterm spins for ever on a terminal that has closed. And it reads
/// 1,024 bytes each time that input arrives, so the rest of a longer burst would wait for the next key.
fn next_event() -> io::Result<event::Event> {
    while !event::poll(Duration::ZERO)? {
        wait_for_input()?;
        if !event::poll(Duration::ZERO)? {
            announce_unread_input()?;
            event::poll(REMINDER_WAIT)?;
        }
    }
    event::read()
}

/// Fails once the terminal has closed.
fn wait_for_input() -> io::Result<()> {
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: `input` is one valid `pollfd`, and outlives the call. If a signal ends it early, the caller comes back.
    unsafe { libc::poll(&mut input, 1, -1) };
    if input.revents & libc::POLLHUP == 0 { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// Setting the terminal's attributes, even to what they are, wakes those who wait to read from it.
fn announce_unread_input() -> io::Result<()> {
    let _guard = SETTINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut settings = MaybeUninit::uninit();
    // SAFETY: `tcgetattr` fills the whole struct when it succeeds, and only then is the struct read.
    unsafe {
        check(libc::tcgetattr(libc::STDIN_FILENO, settings.as_mut_ptr()))?;
        check(libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings.as_ptr()))
    }
}

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
