//! Sleeping until a time on the wall clock, through suspend and changes of the clock.

use std::time::Duration;

use habitus_config::clock;
use jiff::Timestamp;

/// Without a kernel timer on the wall clock, this is how late a suspend can make an alarm.
const LONGEST_BLIND_SLEEP: Duration = Duration::from_secs(30);

/// Returns at `at`, or sooner if the clock was set, so the caller must look at the time again. `None` is never.
pub async fn until(at: Option<Timestamp>) {
    let Some(at) = at else { return std::future::pending().await };
    let Ok(wait) = Duration::try_from(at.duration_since(clock::now())) else { return };
    #[cfg(target_os = "linux")]
    if wall_clock_timer(wait).await.is_ok() {
        return;
    }
    tokio::time::sleep(wait.min(LONGEST_BLIND_SLEEP)).await;
}

/// Ordinary timers stop during suspend, and take no notice when the clock is set.
#[cfg(target_os = "linux")]
async fn wall_clock_timer(wait: Duration) -> std::io::Result<()> {
    use std::io::Error;
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    let deadline = std::time::UNIX_EPOCH.elapsed().map_err(Error::other)? + wait;
    let seconds = deadline.as_secs().try_into().map_err(Error::other)?;
    let setting = libc::itimerspec {
        it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
        it_value: libc::timespec { tv_sec: seconds, tv_nsec: deadline.subsec_nanos() as _ },
    };
    // SAFETY: the descriptor is new and checked before it is owned, and `setting` outlives the call that reads it.
    let timer = unsafe {
        let descriptor = libc::timerfd_create(libc::CLOCK_REALTIME, libc::TFD_NONBLOCK | libc::TFD_CLOEXEC);
        if descriptor < 0 {
            return Err(Error::last_os_error());
        }
        let timer = OwnedFd::from_raw_fd(descriptor);
        let flags = libc::TFD_TIMER_ABSTIME | libc::TFD_TIMER_CANCEL_ON_SET;
        if libc::timerfd_settime(timer.as_raw_fd(), flags, &setting, std::ptr::null_mut()) < 0 {
            return Err(Error::last_os_error());
        }
        timer
    };
    // SAFETY: the descriptor is owned, so it stays open and the same for as long as it is registered.
    unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?.readable().await.map(drop)
}
