//! The words by which an answer says that there is no result to deliver.

/// Whether an answer asks for nothing to be sent.
pub fn is_silent(answer: &str) -> bool {
    let answer = answer.trim().to_uppercase();
    let is_marker =
        |line: &str| matches!(line.trim_matches([' ', '*', '`', '.']), "[SILENT]" | "SILENT" | "NO_REPLY" | "NO REPLY");
    answer.starts_with("[SILENT]") || answer.lines().take(1).chain(answer.lines().last()).any(is_marker)
}

/// The reason, if an answer says that the work could not be done.
pub fn failure_in(answer: &str) -> Option<&str> {
    Some(answer.trim_start().strip_prefix("[FAILED]")?.trim_start_matches([' ', ':', '\n']))
}
