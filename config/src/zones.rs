//! Time zones. jiff lists every zone on the machine before it reads one, which a short command would notice.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

const FOLDER: &str = "/usr/share/zoneinfo";
/// A process that lives longer than this follows a machine that travels.
const SHORT_LIFE: Duration = Duration::from_secs(60);

pub fn of_this_machine() -> TimeZone {
    static FIRST_LOOK: LazyLock<(Instant, Option<TimeZone>)> = LazyLock::new(|| {
        let link = std::fs::read_link("/etc/localtime").ok().filter(|_| std::env::var_os("TZ").is_none());
        (Instant::now(), link.and_then(|link| read(link.to_str()?.split_once("zoneinfo/")?.1)))
    });
    let (at, zone) = &*FIRST_LOOK;
    zone.clone().filter(|_| at.elapsed() < SHORT_LIFE).unwrap_or_else(TimeZone::system)
}

pub fn named(name: &str) -> Option<TimeZone> {
    read(name).or_else(|| TimeZone::get(name).ok())
}

/// Only a name in its exact spelling, from the usual folder.
fn read(name: &str) -> Option<TimeZone> {
    let is_plain = name.split('/').all(|part| part.starts_with(|c: char| c.is_ascii_uppercase()));
    let is_usual = is_plain && cfg!(target_os = "linux") && std::env::var_os("TZDIR").is_none();
    TimeZone::tzif(name, &is_usual.then(|| std::fs::read(Path::new(FOLDER).join(name)))?.ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_the_one_that_jiff_finds() {
        let summer = jiff::Timestamp::constant(1_814_400_000, 0);
        let facts = |zone: TimeZone| (zone.iana_name().map(str::to_owned), zone.to_offset(summer));
        for name in ["Europe/Berlin", "america/new_york", "UTC", "Europe", "../zoneinfo/UTC", "/etc/passwd", ""] {
            assert_eq!(named(name).map(facts), TimeZone::get(name).ok().map(facts), "{name}");
        }
        assert_eq!(of_this_machine().to_offset(summer), TimeZone::system().to_offset(summer));
    }
}
