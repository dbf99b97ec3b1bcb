//! The scenarios of pages.py.

use std::process::Command;

#[test]
#[ignore = "needs Chromium and Playwright"]
fn every_page_works_in_chromium() {
    let mut python = Command::new("python3");
    python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard/pages.py"), env!("CARGO_BIN_EXE_habitus")]);
    let output = python.env("PYTHONDONTWRITEBYTECODE", "1").output().unwrap();
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&said));
}
