//! The one source of the current time.

use std::ffi::OsString;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};

/// `HABITUS_NOW` starts the process's clock at another time, so that months can be tested in seconds.
static OFFSET: LazyLock<SignedDuration> = LazyLock::new(|| {
    let start = std::env::var("HABITUS_NOW").ok().and_then(|time| time.parse::<Timestamp>().ok());
    start.map_or(SignedDuration::ZERO, |start| start.duration_since(Timestamp::now()))
});

/// `HABITUS_CLOCK_FILE` names a file of seconds to add, so that the clock of a running daemon can jump.
static JUMPS: LazyLock<Option<OsString>> = LazyLock::new(|| std::env::var_os("HABITUS_CLOCK_FILE"));

pub fn now() -> Timestamp {
    let jump = JUMPS.as_ref().and_then(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    let offset = OFFSET.saturating_add(SignedDuration::from_secs(jump.unwrap_or(0)));
    Timestamp::now().checked_add(offset).unwrap_or(Timestamp::MAX)
}

/// The current time as the database stores it: milliseconds since 1970.
pub fn now_ms() -> i64 {
    now().as_millisecond()
}

pub fn from_ms(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

/// Describes a `Timestamp`, which schemars does not know. Use it as `#[schemars(with = "TimestampSchema")]`.
pub struct TimestampSchema;

impl schemars::JsonSchema for TimestampSchema {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "format": "date-time"})
    }
}
