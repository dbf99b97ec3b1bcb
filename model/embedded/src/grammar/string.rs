//! Rewrites a schema's `pattern`, which matches a string's characters, to match their escaped form in JSON.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};
use serde_json::Value;

/// `None` unless the pattern is anchored at both ends and looks nowhere else.
pub fn content(pattern: &str) -> Option<String> {
    let parsed = regex_syntax::parse(pattern).ok()?;
    let HirKind::Concat(parts) = parsed.kind() else { return None };
    let [first, inner @ .., last] = parts.as_slice() else { return None };
    let is_anchored = *first == Hir::look(Look::Start) && *last == Hir::look(Look::End);
    Some(format!("(?:{})", Hir::concat(all_as_json(inner).filter(|_| is_anchored)?)))
}

fn all_as_json(parts: &[Hir]) -> Option<Vec<Hir>> {
    parts.iter().map(as_json).collect()
}

fn as_json(part: &Hir) -> Option<Hir> {
    Some(match part.kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) => escaped(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(Class::Unicode(class)) => class_as_json(class),
        HirKind::Repetition(times) => Hir::repetition(Repetition { sub: as_json(&times.sub)?.into(), ..times.clone() }),
        HirKind::Capture(group) => as_json(&group.sub)?,
        HirKind::Concat(parts) => Hir::concat(all_as_json(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(all_as_json(parts)?),
        HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) => return None,
    })
}

fn class_as_json(class: &ClassUnicode) -> Hir {
    let mut plain = class.clone();
    let special = [('\0', '\x1f'), ('"', '"'), ('\\', '\\')];
    plain.difference(&ClassUnicode::new(special.map(|(start, end)| ClassUnicodeRange::new(start, end))));
    let has = |letter: &char| class.iter().any(|range| (range.start()..=range.end()).contains(letter));
    let escapes = "\"\\\n\r\t".chars().filter(has).map(|letter| escaped(&letter.to_string()));
    Hir::alternation(escapes.chain([Hir::class(Class::Unicode(plain))]).collect())
}

fn escaped(text: &str) -> Hir {
    let quoted = Value::from(text).to_string().into_bytes();
    Hir::literal(&quoted[1..quoted.len() - 1])
}
