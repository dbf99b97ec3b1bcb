//! LaTeX as MathML.

use dom_query::{Document, NodeRef};
use pulldown_latex::config::DisplayMode;
use pulldown_latex::{Parser, RenderConfig, Storage, push_mathml};
use serde_json::{Value, json};

use super::DEEPEST;

const LONGEST: usize = 4_000;
/// Commands that define others. One that is defined as itself would be expanded for ever.
const DEFINING: [&str; 6] = ["def", "let", "futurelet", "newcommand", "renewcommand", "providecommand"];
const TAGS: &str = "math mi mn mo mtext mspace mrow mfrac msqrt mroot msub msup msubsup munder mover munderover \
    mtable mtr mtd mstyle mpadded mphantom mmultiscripts mprescripts";
const ATTRIBUTES: &str = "class display displaystyle scriptlevel mathvariant stretchy symmetric largeop movablelimits \
    minsize maxsize linethickness accent accentunder form lspace rspace width height depth";

/// A formula that cannot be typeset is shown as it was written.
pub fn tree(source: &str, display_mode: DisplayMode) -> Value {
    let typeset = || {
        let document = Document::from(mathml(source, display_mode)?);
        node(document.select("math").nodes().first()?, 0)
    };
    std::panic::catch_unwind(typeset).ok().flatten().unwrap_or_else(|| json!(["code", {}, source]))
}

fn mathml(source: &str, display_mode: DisplayMode) -> Option<String> {
    let mut commands =
        source.split('\\').skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
    if source.len() > LONGEST || commands.any(|command| DEFINING.contains(&command)) {
        return None;
    }
    let storage = Storage::new();
    let mut markup = String::new();
    let events = Parser::new(source, &storage).collect::<Result<Vec<_>, _>>().ok()?;
    let events = events.into_iter().map(Ok::<_, std::convert::Infallible>);
    push_mathml(&mut markup, events, RenderConfig { display_mode, ..RenderConfig::default() }).ok()?;
    Some(markup)
}

fn node(element: &NodeRef, depth: usize) -> Option<Value> {
    if element.is_text() {
        return Some(element.text().to_string().into());
    }
    let is_among = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    let tag = element.node_name().filter(|tag| depth < DEEPEST && is_among(TAGS, tag))?;
    let attributes = element.attrs().into_iter().filter(|attribute| is_among(ATTRIBUTES, &attribute.name.local));
    let attributes = Value::from_iter(attributes.map(|it| (it.name.local.to_string(), it.value.to_string())));
    let mut parts = vec![tag.to_string().into(), attributes];
    for child in element.children_it(false) {
        parts.push(node(&child, depth + 1)?);
    }
    Some(parts.into())
}
