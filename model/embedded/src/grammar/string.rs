//! A schema's `pattern`, which speaks of a string's characters, as one for the way JSON spells them.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look, Repetition};
use serde_json::Value;

/// `None` unless the pattern is anchored at both ends and looks nowhere else.
pub fn content(pattern: &str) -> Option<String> {
    let parsed = regex_syntax::parse(pattern).ok()?;
    let HirKind::Concat(parts) = parsed.kind() else { return None };
    let [first, inner @ .., last] = parts.as_slice() else { return None };
    let is_anchored = *first == Hir::look(Look::Start) && *last == Hir::look(Look::End);
    Some(format!("(?:{})", Hir::concat(spell_all(inner).filter(|_| is_anchored)?)))
}

fn spell_all(parts: &[Hir]) -> Option<Vec<Hir>> {
    parts.iter().map(spell).collect()
}

fn spell(part: &Hir) -> Option<Hir> {
    Some(match part.kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) => escaped(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(Class::Unicode(class)) => spell_class(class),
        HirKind::Repetition(times) => Hir::repetition(Repetition { sub: spell(&times.sub)?.into(), ..times.clone() }),
        HirKind::Capture(group) => spell(&group.sub)?,
        HirKind::Concat(parts) => Hir::concat(spell_all(parts)?),
        HirKind::Alternation(parts) => Hir::alternation(spell_all(parts)?),
        HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) => return None,
    })
}

fn spell_class(class: &ClassUnicode) -> Hir {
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
