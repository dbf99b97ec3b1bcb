//! Three-way merging of a skill's files, line by line.

use diffy::{ConflictStyle, MergeOptions};
use habitus_config::text;

use crate::files::{File, Files};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Local,
    Upstream,
}

/// The merged files, or the paths that conflict.
pub fn merge_files(base: &Files, local: &Files, upstream: &Files, prefer: Option<Side>) -> Result<Files, Vec<String>> {
    let mut merged = local.clone();
    let mut conflicts = Vec::new();
    for path in base.changed(upstream) {
        let [base, local, upstream] = [base, local, upstream].map(|files| files.0.get(path));
        let file = if local == base || local == upstream {
            upstream.cloned()
        } else if let (Some(base), Some(local), Some(upstream)) = (base, local, upstream)
            && let Some(file) = merge_file(base, local, upstream, prefer)
        {
            Some(file)
        } else {
            match prefer {
                Some(Side::Local) => local.cloned(),
                Some(Side::Upstream) => upstream.cloned(),
                None => {
                    conflicts.push(path.to_owned());
                    continue;
                }
            }
        };
        match file {
            Some(file) => merged.0.insert(path.to_owned(), file),
            None => merged.0.remove(path),
        };
    }
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts) }
}

/// `None` if there is a conflict, or if one of them is not text.
fn merge_file(base: &File, local: &File, upstream: &File, prefer: Option<Side>) -> Option<File> {
    let executable = if local.executable == base.executable { upstream.executable } else { local.executable };
    let base = text::decode(&base.bytes).ok()?;
    let local = text::decode(&local.bytes).ok()?;
    let upstream = text::decode(&upstream.bytes).ok()?;
    let merged = merge_text(&base.text, &local.text, &upstream.text, prefer)?;
    Some(File { bytes: upstream.form.encode(&merged).ok()?, executable })
}

/// As in git, changes to neighbouring lines conflict.
fn merge_text(base: &str, local: &str, upstream: &str, prefer: Option<Side>) -> Option<String> {
    // A last line without a line end would differ from the same line with more after it.
    let with_line_ends = |text: &str| text.lines().flat_map(|line| [line, "\n"]).collect::<String>();
    let texts = [base, local, upstream].map(with_line_ends);
    // Markers that are longer than any line cannot be confused with the text.
    let longest_line = texts.iter().flat_map(|text| text.lines()).map(str::len).max().unwrap_or(0);
    let marker_length = longest_line + 1;
    let mut options = MergeOptions::new();
    options.set_conflict_style(ConflictStyle::Merge).set_conflict_marker_length(marker_length);
    let [base, local, upstream] = &texts;
    match options.merge(base, local, upstream) {
        Ok(merged) => Some(merged),
        Err(with_markers) => Some(resolve_conflicts(&with_markers, marker_length, prefer?)),
    }
}

/// Keeps one side of each conflict.
fn resolve_conflicts(with_markers: &str, marker_length: usize, winner: Side) -> String {
    let mut resolved = String::new();
    let mut side = None;
    for line in with_markers.lines() {
        let is_marker = line.len() >= marker_length;
        if is_marker {
            side = match line.as_bytes()[0] {
                b'<' => Some(Side::Local),
                b'=' => Some(Side::Upstream),
                _ => None,
            };
        } else if side.is_none_or(|side| side == winner) {
            resolved.extend([line, "\n"]);
        }
    }
    resolved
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
            assert_eq!(merge_text(&base, &ours, &base, None).as_ref(), Some(&ours));
            assert_eq!(merge_text(&base, &theirs, &theirs, None).as_ref(), Some(&theirs));
            assert!(keeps(&merge_text(&base, &ours, &theirs, Some(Side::Local)).unwrap(), &ours));
            if let Some(merged) = merge_text(&base, &ours, &theirs, None) {
                assert!(keeps(&merged, &ours) && keeps(&merged, &theirs), "{base:?} {ours:?} {theirs:?} {merged:?}");
                clean += 1;
            }
        }
        assert!((500..1_900).contains(&clean), "{clean}");
    }

    #[test]
    fn the_preferred_side_wins_only_the_conflicts_and_text_like_a_marker_stays() {
        let base = "Title\n=======\none\n\ntwo";
        let local = "Title\n=======\nmine\n\ntwo";
        let upstream = "Title\n=======\ntheirs\n\ntwo\nthree\n";
        let merge = |prefer| merge_text(base, local, upstream, prefer);
        assert_eq!(merge(None), None);
        assert_eq!(merge(Some(Side::Local)).unwrap(), "Title\n=======\nmine\n\ntwo\nthree\n");
        assert_eq!(merge(Some(Side::Upstream)).unwrap(), upstream);
    }
}
