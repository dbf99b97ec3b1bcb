//! Telling whether a task's work is right.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use habitus_config::clip;
use habitus_memory::journal::Session;
use habitus_sandbox::{Confined, Sandbox, TempFolder};

use crate::home::OpenHome;
use crate::learning::check::CHECK;
use crate::workers::{Assignment, Check, on_blocking_thread};

const OUTPUT_KEPT: usize = 800;

/// What is wrong with the work, if anything. An error means that the check could not be run.
pub async fn fault(
    home: &OpenHome,
    session: &Session,
    assignment: &Assignment,
    answer: &str,
) -> Result<Option<String>> {
    if let Some(expected) = assignment.expect.as_ref().filter(|expected| !has_words(answer, expected)) {
        return Ok(Some(format!("the answer does not have `{}`", clip::line(expected, 200))));
    }
    match &assignment.check {
        Some(check) => run(home, session, check, answer).await,
        None => Ok(None),
    }
}

/// In any letter case and spacing, but not as a part of a longer word or number.
fn has_words(answer: &str, expected: &str) -> bool {
    let answer = normalised(answer);
    let expected = normalised(expected);
    let (Some(first), Some(last)) = (expected.chars().next(), expected.chars().next_back()) else { return true };
    answer.match_indices(&expected).any(|(at, _)| {
        let before = &answer[..at];
        let after = &answer[at + expected.len()..];
        let has_minus_sign = before.strip_suffix('-').is_some_and(|rest| !rest.ends_with(is_in_word));
        let is_negated = first.is_ascii_digit() && has_minus_sign;
        !is_negated && !runs_on(first, before.chars().rev()) && !runs_on(last, after.chars())
    })
}

fn normalised(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Scripts from U+0E00 on are mostly written without spaces.
fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{e00}'
}

/// Whether the word or number that ends in `edge` goes on into the characters `beyond` it.
fn runs_on(edge: char, mut beyond: impl Iterator<Item = char>) -> bool {
    match beyond.next() {
        Some('.' | ',') => edge.is_ascii_digit() && beyond.next().is_some_and(|c| c.is_ascii_digit()),
        Some(next) => is_in_word(edge) && is_in_word(next),
        None => false,
    }
}

/// Writes the check into `folder`, among the files of its skill if it has one.
fn lay_out(check: &Check, folder: &Path) -> Result<()> {
    if let Some(skill) = &check.skill {
        skill.unpack(folder)?;
    }
    fs::create_dir_all(folder.join("scripts"))?;
    // What came in the tarball may be a link, which must not be written through.
    ensure!(!folder.join("scripts").is_symlink(), "the skill's scripts are a link");
    let _ = fs::remove_file(folder.join(CHECK));
    Ok(fs::write(folder.join(CHECK), &check.script)?)
}

async fn run(home: &OpenHome, session: &Session, check: &Check, answer: &str) -> Result<Option<String>> {
    let scratch = TempFolder::new(&home.config.paths)?;
    let script = scratch.path().join(CHECK);
    let folder = scratch.path().to_owned();
    let to_lay_out = check.clone();
    on_blocking_thread(move || lay_out(&to_lay_out, &folder)).await?;
    // Running the file itself can fail with "text file busy" while other tasks start processes.
    let interpreter = check.script.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or("/bin/sh");
    let seconds = home.config.settings.learning.check_seconds.get();
    let confined = Confined {
        arguments: vec!["-c".into(), format!("exec {interpreter} \"$0\"").into(), script.clone().into()],
        stdin: answer.into(),
        timeout: Duration::from_secs(seconds.into()),
        readable: vec![scratch.path().to_owned()],
        ..Confined::new("/bin/sh", &session.workdir)
    };
    let finished = Sandbox::for_session(&home.config, &home.db, session).run(confined).await?;
    let ending = match finished.status {
        Some(0) => return Ok(None),
        Some(status) => format!("its check failed with status {status}"),
        None => format!("its check gave no result in {seconds} s (learning.check_seconds)"),
    };
    let output =
        format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim()).replace(&*script.to_string_lossy(), "check");
    Ok(Some(match clip::tail(output.trim(), OUTPUT_KEPT) {
        "" => ending,
        output => format!("{ending}: {output}"),
    }))
}

#[cfg(test)]
mod tests {
    use super::has_words;

    #[test]
    fn an_expected_text_is_found_whole() {
        for (answer, expected) in [
            ("It is **42**.", "42"),
            ("142, no, 42", "42"),
            ("NEW\n York", "new york"),
            ("是北京市", "北京"),
            ("答案是42。", "42"),
            ("40-42", "42"),
            ("it is -3", "-3"),
        ] {
            assert!(has_words(answer, expected), "{answer}");
        }
        for (answer, expected) in
            [("142", "42"), ("42.5", "42"), ("1,420", "420"), ("0.42", "42"), ("x = -42", "42"), ("nothing", "no")]
        {
            assert!(!has_words(answer, expected), "{answer}");
        }
    }
}
