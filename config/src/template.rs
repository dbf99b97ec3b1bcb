//! Prompts as Markdown files with `{name}` slots.

/// Puts values in a template's `{name}` slots. A value is never searched for slots itself.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.trim().split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((name, rest)) = piece.split_once('}')
            && let Some((_, value)) = values.iter().find(|(slot, _)| *slot == name)
        {
            filled.extend([*value, rest]);
        } else {
            filled.extend(["{", piece]);
        }
    }
    filled
}

/// The part of a Markdown file under the heading `## name`, so that short related prompts can share a file.
pub fn section(markdown: &'static str, name: &str) -> &'static str {
    let mut sections = markdown.split("\n## ").filter_map(|section| section.split_once('\n'));
    sections.find(|(heading, _)| *heading == name).expect("a bundled prompt has this section").1.trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_never_taken_for_a_slot() {
        assert_eq!(fill("{a} {\"b\": {b}} {c}", &[("a", "{b}"), ("b", "2")]), "{b} {\"b\": 2} {c}");
    }
}
