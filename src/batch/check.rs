//! Telling whether a task's work is right.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::journal::Session;
use habitus_sandbox::{Confined, Sandbox, TempFolder};

use crate::home::OpenHome;
use crate::workers::{Assignment, Check, blocking};

pub const SKILL_CHECK: &str = "scripts/check";
const OUTPUT_KEPT: usize = 800;

/// What is wrong with the work, if anything. An error means that the check could not be run.
pub async fn fault(home: &OpenHome, session: &Session, work: &Assignment, answer: &str) -> Result<Option<String>> {
    if let Some(expected) = work.expect.as_ref().filter(|expected| !has_words(answer, expected)) {
        return Ok(Some(format!("the answer does not have `{}`", clip::line(expected, 200))));
    }
    match &work.check {
        Some(check) => run(home, session, check, answer).await,
        None => Ok(None),
    }
}

/// In any letter case and spacing, but not as a part of a longer word or number.
fn has_words(answer: &str, expected: &str) -> bool {
    let [answer, expected] =
        [answer, expected].map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase());
    // Scripts from U+0E00 on are mostly written without spaces.
    let is_in_word = |c: char| c.is_alphanumeric() && c < '\u{e00}';
    let runs_on = |edge: Option<char>, next: Option<char>, beyond: Option<char>| match (edge, next) {
        (Some(edge), Some('.' | ',')) => edge.is_ascii_digit() && beyond.is_some_and(|c| c.is_ascii_digit()),
        (Some(edge), Some(next)) => is_in_word(edge) && is_in_word(next),
        _ => false,
    };
    answer.match_indices(&expected).any(|(at, _)| {
        let mut before = answer[..at].chars().rev();
        let mut after = answer[at + expected.len()..].chars();
        let first = expected.chars().next();
        let previous = before.next();
        let earlier = before.next();
        let is_negated =
            previous == Some('-') && first.is_some_and(|c| c.is_ascii_digit()) && !earlier.is_some_and(is_in_word);
        !is_negated
            && !runs_on(first, previous, earlier)
            && !runs_on(expected.chars().next_back(), after.next(), after.next())
    })
}

async fn run(home: &OpenHome, session: &Session, check: &Check, answer: &str) -> Result<Option<String>> {
    let scratch = TempFolder::new(&home.config.paths)?;
    let script = scratch.path().join(SKILL_CHECK);
    let place = scratch.path().to_owned();
    let own = check.clone();
    blocking(move || {
        own.skill.map_or(Ok(()), |skill| skill.unpack(&place))?;
        fs::create_dir_all(place.join("scripts"))?;
        // What came in the pack may be a link, which must not be written through.
        let _ = fs::remove_file(place.join(SKILL_CHECK));
        anyhow::ensure!(!place.join("scripts").is_symlink(), "the skill's scripts are a link");
        Ok(fs::write(place.join(SKILL_CHECK), own.script)?)
    })
    .await?;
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
