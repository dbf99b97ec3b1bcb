//! Three-way merging of a skill's files, line by line.

use std::ops::Range;
use std::time::{Duration, Instant};

use habitus_config::text;
use similar::{Algorithm, DiffTag};

use crate::{File, Files};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Local,
    Upstream,
}

/// The merged files, or the paths that conflict.
pub fn files(base: &Files, ours: &Files, theirs: &Files, prefer: Option<Side>) -> Result<Files, Vec<String>> {
    let mut merged = ours.clone();
    let mut conflicts = Vec::new();
    for path in base.changed(theirs) {
        let [base, ours, theirs] = [base, ours, theirs].map(|files| files.0.get(path));
        let by_lines = || file(base?, ours?, theirs?, prefer).map(Some);
        let whole = || prefer.map(|side| if side == Side::Local { ours } else { theirs }.cloned());
        match if ours == base || ours == theirs { Some(theirs.cloned()) } else { by_lines().or_else(whole) } {
            Some(Some(file)) => drop(merged.0.insert(path.to_owned(), file)),
            Some(None) => drop(merged.0.remove(path)),
            None => conflicts.push(path.to_owned()),
        }
    }
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) }
}

fn file(base: &File, ours: &File, theirs: &File, prefer: Option<Side>) -> Option<File> {
    let [Ok(old), Ok(local), Ok(new)] = [base, ours, theirs].map(|file| text::decode(&file.bytes)) else { return None };
    let bytes = new.form.encode(&lines(&old.text, &local.text, &new.text, prefer)?).ok()?;
    Some(File { bytes, executable: if ours.executable == base.executable { theirs } else { ours }.executable })
}

/// Lines of the base, and what one side has in their place.
struct Edit<'a> {
    side: Side,
    replaced: Range<usize>,
    with: Vec<&'a str>,
}

fn lines(base: &str, ours: &str, theirs: &str, prefer: Option<Side>) -> Option<String> {
    let base: Vec<&str> = base.lines().collect();
    let mut edits = Vec::new();
    for (side, text) in [(Side::Local, ours), (Side::Upstream, theirs)] {
        let new = text.lines().collect::<Vec<_>>();
        let deadline = Instant::now() + Duration::from_secs(2);
        let mut at = 0;
        for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &base, &new, Some(deadline)) {
            let replaced = at..at + step.old_range().len();
            at = replaced.end;
            if step.tag() != DiffTag::Equal {
                edits.push(Edit { side, replaced, with: new[step.new_range()].to_vec() });
            }
        }
    }
    edits.sort_by_key(|edit| (edit.replaced.start, edit.replaced.end));

    let mut merged = Vec::new();
    let mut done = 0;
    let mut rest = edits.as_slice();
    while let Some(first) = rest.first() {
        // Edits belong together if they share a line, or start at the same place.
        let mut span = first.replaced.clone();
        let mut count = 1;
        while let Some(next) = rest.get(count).filter(|next| next.replaced.start < span.end.max(span.start + 1)) {
            span.end = span.end.max(next.replaced.end);
            count = count + 1;
        }
        let group;
        (group, rest) = rest.split_at(count);
        let [local, upstream] = [Side::Local, Side::Upstream].map(|side| version(&base, &span, group, side));
        let old = &base[span.clone()];
        merged.extend(&base[done..span.start]);
        merged.extend(match () {
            () if local == old || local == upstream => upstream,
            () if upstream == old || prefer? == Side::Local => local,
            () => upstream,
        });
        done = span.end;
    }
    merged.extend(&base[done..]);
    Some(merged.into_iter().flat_map(|line: &str| [line, "\n"]).collect())
}

/// A span of the base with one side's edits made.
fn version<'a>(base: &[&'a str], span: &Range<usize>, edits: &[Edit<'a>], side: Side) -> Vec<&'a str> {
    let mut lines = Vec::new();
    let mut done = span.start;
    for edit in edits.iter().filter(|edit| edit.side == side) {
        lines.extend(base[done..edit.replaced.start].iter().chain(&edit.with));
        done = edit.replaced.end;
    }
    lines.extend(&base[done..span.end]);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_each_sides_new_lines_or_reports_a_conflict() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut clean = 0;
        for _ in 0..2_000 {
            let base: String = (0..random.usize(0..12)).map(|_| format!("{}\n", random.u8(..5))).collect();
            let mut edit = |mark: &str| {
                let change = |(number, line): (usize, &str)| match random.u8(..10) {
                    0 => String::new(),
                    1 => format!("{mark}{number}\n"),
                    2 => format!("{line}\n{mark}{number}\n"),
                    _ => format!("{line}\n"),
                };
                base.lines().enumerate().map(change).collect::<String>()
            };
            let ours = edit("ours");
            let theirs = edit("theirs");
            let keeps = |merged: &str, side: &str| {
                side.lines().filter(|line| line.len() > 1).all(|line| merged.lines().any(|kept| kept == line))
            };
            assert_eq!(lines(&base, &ours, &base, None).as_ref(), Some(&ours));
            assert_eq!(lines(&base, &theirs, &theirs, None).as_ref(), Some(&theirs));
            assert!(keeps(&lines(&base, &ours, &theirs, Some(Side::Local)).unwrap(), &ours));
            if let Some(merged) = lines(&base, &ours, &theirs, None) {
                assert!(keeps(&merged, &ours) && keeps(&merged, &theirs), "{base:?} {ours:?} {theirs:?} {merged:?}");
                clean += 1;
            }
        }
        assert!((500..1_900).contains(&clean), "{clean}");
    }
}
