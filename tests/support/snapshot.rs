//! Comparing text with a file in `tests/snapshots/`.

use std::path::Path;

use similar::TextDiff;

/// With `UPDATE_SNAPSHOTS=1`, writes the file first.
#[track_caller]
pub fn assert_snapshot(name: &str, today: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots").join(name);
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, today).unwrap();
    }
    let saved = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(
        saved == today,
        "{name} has changed. If that is meant, run the test with UPDATE_SNAPSHOTS=1. \
         A line that goes needs an upgrade step in CHANGELOG.md.\n{}",
        TextDiff::from_lines(saved.as_str(), today).unified_diff().context_radius(1)
    );
}
