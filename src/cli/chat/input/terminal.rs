//! The terminal's raw mode, and the thread that reads keys from it.

use std::io::{self, Read, Write};
use std::mem::MaybeUninit;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::keys::{Decoder, Key};

const MARK_PASTES: &str = "\x1b[?2004h";
const STOP_MARKING_PASTES: &str = "\x1b[?2004l";
/// The rest of an escape sequence comes within this many milliseconds.
const ESCAPE_PATIENCE: i32 = 100;

/// Keys arrive one by one, unechoed and without signals, until this is dropped.
pub struct RawMode {
    original: libc::termios,
}

impl RawMode {
    pub fn enter() -> Result<Self> {
        let mut original = MaybeUninit::uninit();
        // SAFETY: `tcgetattr` fills the whole struct when it succeeds, and only then is the struct read.
        let original = unsafe {
            check(libc::tcgetattr(libc::STDIN_FILENO, original.as_mut_ptr())).map(|()| original.assume_init())
        };
        let mode = Self { original: original.context("cannot read the terminal's settings")? };
        mode.apply().context("cannot set up the terminal")?;
        Ok(mode)
    }

    /// What Ctrl-Z does in any other program. Returns when the shell brings the chat back.
    pub fn suspend(&self) -> io::Result<()> {
        self.restore()?;
        // SAFETY: sending a signal touches no memory.
        check(unsafe { libc::kill(0, libc::SIGTSTP) })?;
        self.apply()
    }

    fn apply(&self) -> io::Result<()> {
        let mut raw = self.original;
        raw.c_lflag &= !(libc::ICANON | libc::ECHO | libc::ISIG | libc::IEXTEN);
        raw.c_iflag &= !(libc::ICRNL | libc::INLCR | libc::IXON);
        raw.c_cc[libc::VMIN] = 1;
        raw.c_cc[libc::VTIME] = 0;
        set(&raw, MARK_PASTES)
    }

    fn restore(&self) -> io::Result<()> {
        set(&self.original, STOP_MARKING_PASTES)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}

fn set(settings: &libc::termios, code: &str) -> io::Result<()> {
    // SAFETY: `settings` is a valid `termios`, and outlives the call.
    check(unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, settings) })?;
    io::stdout().write_all(code.as_bytes())?;
    io::stdout().flush()
}

fn check(status: i32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// The channel closes when the terminal does.
pub fn read_keys() -> mpsc::UnboundedReceiver<Key> {
    let (sender, keys) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // Larger than stdin's own buffer, so that no byte waits there unseen by `poll`.
        let mut decoder = Decoder::default();
        let mut bytes = vec![0; 1 << 16];
        loop {
            let count = match io::stdin().read(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => return,
                Ok(count) => count,
            };
            if bytes[..count].iter().filter_map(|byte| decoder.feed(*byte)).any(|key| sender.send(key).is_err()) {
                return;
            }
            if decoder.may_be_escape() && !more_follows() {
                decoder = Decoder::default();
            }
        }
    });
    keys
}

fn more_follows() -> bool {
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLIN, revents: 0 };
    // SAFETY: `input` is one valid `pollfd`, and outlives the call.
    unsafe { libc::poll(&mut input, 1, ESCAPE_PATIENCE) != 0 }
}
