//! Finding a page's main content.

use dom_query::{Document, NodeRef};
use dom_smoothie::Readability;
use url::Url;

use super::markdown;

const NEVER_SHOWN: &str = "script, style, template, svg, canvas, iframe, object, dialog:not([open]), \
    [hidden]:not([hidden=until-found]), [style*='display:none'], [style*='display: none']";
const FURNITURE: &str = "nav, [role=navigation], [role=banner], [role=contentinfo], [role=search], \
    body > header, body > footer, body > aside, [role=complementary]";
/// An article has at least this many characters, and this share of what is left of the page.
const SHORTEST_ARTICLE: usize = 500;
const SMALLEST_ARTICLE_SHARE: f64 = 0.25;

/// The title and main content as Markdown; empty if the page shows no text.
pub fn main_content(html: &str, url: &Url) -> String {
    let document = Document::from(html);
    let title = document.select_single("head title").text().split_whitespace().collect::<Vec<_>>().join(" ");
    let base = document.base_uri().and_then(|base| url.join(&base).ok()).unwrap_or_else(|| url.clone());
    document.select(NEVER_SHOWN).remove();
    if length(&document.root()) > length_of(&document, FURNITURE) + length_of(&document, "head") {
        document.select(FURNITURE).remove();
    }

    let landmarks = document.select("main, [role=main]");
    let content = match landmarks.nodes().iter().max_by_key(|node| length(node)).filter(|node| length(node) > 0) {
        Some(main) => markdown::convert(main, &base),
        None => markdown::convert(&article(&document).as_ref().unwrap_or(&document).root(), &base),
    };
    let has_title = content.lines().take(5).any(|line| line.starts_with('#') && line.contains(&title));
    if has_title || title.is_empty() || content.is_empty() { content } else { format!("Title: {title}\n\n{content}") }
}

/// For a page that does not mark its main content. The guess suits prose, so it is not used if it would lose data.
fn article(document: &Document) -> Option<Document> {
    let mut reader = Readability::with_document(document.clone(), None, None).ok()?;
    if !reader.is_probably_readable() {
        return None;
    }
    let article = Document::from(reader.parse().ok()?.content);
    let kept = length(&article.root());
    let is_most = kept >= SHORTEST_ARTICLE && kept as f64 >= SMALLEST_ARTICLE_SHARE * length(&document.root()) as f64;
    let data = |page: &Document| page.select("td, pre").length();
    (is_most && data(&article) >= data(document)).then_some(article)
}

fn length(node: &NodeRef) -> usize {
    node.text().chars().filter(|c| !c.is_whitespace()).count()
}

fn length_of(document: &Document, selector: &str) -> usize {
    document.select(selector).nodes().iter().map(length).sum()
}
