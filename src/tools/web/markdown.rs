//! HTML as Markdown for a model to read: text is not escaped, so that figures and names can be copied as they are.

use dom_query::NodeRef;
use url::Url;

/// Below this depth only the text is kept, so that time stays in proportion to size.
const DEEPEST: usize = 256;
const WIDEST_SPAN: usize = 100;

pub fn convert(root: &NodeRef, base: &Url) -> String {
    Writer { base, depth: 0, text: String::new() }.inside(root)
}

struct Writer<'a> {
    base: &'a Url,
    depth: usize,
    text: String,
}

impl Writer<'_> {
    /// A node's children, converted apart from what has been written.
    fn inside(&self, node: &NodeRef) -> String {
        let mut inner = Writer { base: self.base, depth: self.depth, text: String::new() };
        inner.children(node);
        inner.text.trim().to_owned()
    }

    fn children(&mut self, node: &NodeRef) {
        if self.depth >= DEEPEST {
            return self.words(&node.text());
        }
        self.depth += 1;
        node.children_it(false).for_each(|child| self.node(&child));
        self.depth -= 1;
    }

    fn node(&mut self, node: &NodeRef) {
        if node.is_text() {
            return self.words(&node.text());
        }
        let Some(name) = node.node_name() else { return };
        match &*name {
            "head" | "noscript" | "select" | "datalist" => {}
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                let level = name.trim_start_matches('h').parse().unwrap_or(1);
                let title = one_line(&self.inside(node));
                if !title.is_empty() {
                    self.block(&format!("{} {title}", "#".repeat(level)));
                }
            }
            "br" => self.text.push('\n'),
            "hr" => self.block("---"),
            "pre" => self.block(&fenced(node)),
            "blockquote" => self.block(&prefixed(&self.inside(node), "> ", "> ")),
            "ul" | "ol" | "menu" => self.list(node, &*name == "ol"),
            "table" => self.table(node),
            "a" => self.link(node),
            "img" => self.image(node),
            "b" | "strong" => self.wrap(node, "**", "**"),
            "i" | "em" => self.wrap(node, "*", "*"),
            "s" | "del" | "strike" => self.wrap(node, "~~", "~~"),
            "sup" => self.wrap(node, "^", ""),
            "code" | "kbd" | "samp" => self.inline(node, &one_line(&node.text()), "`", "`"),
            "button" | "label" => {
                self.words(" ");
                self.children(node);
                self.words(" ");
            }
            "p" | "div" | "section" | "article" | "main" | "header" | "footer" | "aside" | "nav" | "figure"
            | "form" | "figcaption" | "details" | "summary" | "dl" | "dt" | "dd" | "li" | "address" | "fieldset"
            | "center" | "tr" | "td" | "th" | "caption" => {
                self.end_paragraph();
                self.children(node);
                self.end_paragraph();
            }
            _ => self.children(node),
        }
    }

    fn words(&mut self, text: &str) {
        for c in text.chars() {
            if !c.is_whitespace() {
                self.text.push(c);
            } else if !self.text.ends_with([' ', '\n']) {
                self.text.push(' ');
            }
        }
    }

    fn end_paragraph(&mut self) {
        self.text.truncate(self.text.trim_end().len());
        self.text.push_str("\n\n");
    }

    fn block(&mut self, text: &str) {
        self.end_paragraph();
        self.text.push_str(text);
        self.end_paragraph();
    }

    fn wrap(&mut self, node: &NodeRef, open: &str, close: &str) {
        self.inline(node, &self.inside(node), open, close);
    }

    /// White space at the ends of an element goes outside its marks.
    fn inline(&mut self, node: &NodeRef, content: &str, open: &str, close: &str) {
        let source = node.text();
        self.words(if source.starts_with(char::is_whitespace) { " " } else { "" });
        if !content.is_empty() {
            self.text.extend([open, content, close]);
        }
        self.words(if source.ends_with(char::is_whitespace) { " " } else { "" });
    }

    fn target(&self, node: &NodeRef, attribute: &str) -> Option<String> {
        let reference = node.attr(attribute).filter(|reference| !reference.starts_with('#'))?;
        let url = self.base.join(&reference).ok().filter(|url| !matches!(url.scheme(), "javascript" | "data"))?;
        Some(url.as_str().replace('(', "%28").replace(')', "%29"))
    }

    fn link(&mut self, node: &NodeRef) {
        match self.target(node, "href") {
            Some(url) => self.inline(node, &one_line(&self.inside(node)), "[", &format!("]({url})")),
            // The mark beside a heading that links to it.
            None if matches!(node.text().trim(), "§" | "¶" | "#") => {}
            None => self.children(node),
        }
    }

    fn image(&mut self, node: &NodeRef) {
        let description = one_line(&node.attr_or("alt", ""));
        match self.target(node, "src") {
            Some(url) if !description.is_empty() => self.text += &format!("![{description}]({url})"),
            _ => self.words(&description),
        }
    }

    fn list(&mut self, node: &NodeRef, numbered: bool) {
        let mut number = node.attr("start").and_then(|start| start.parse::<i32>().ok()).map_or(1, i64::from);
        let mut items = Vec::new();
        for child in node.children_it(false) {
            let mut item = Writer { base: self.base, depth: self.depth + 1, text: String::new() };
            if !child.has_name("li") {
                if item.depth < DEEPEST {
                    item.node(&child)
                } else {
                    item.words(&child.text())
                }
                items.push(prefixed(item.text.trim(), "  ", "  "));
                continue;
            }
            let marker = if numbered { format!("{number}. ") } else { "- ".to_owned() };
            let content = item.inside(&child);
            let tight = if content.contains("```") { content } else { content.replace("\n\n", "\n") };
            items.push(prefixed(&tight, &marker, &" ".repeat(marker.len())));
            number += 1;
        }
        items.retain(|item| !item.is_empty());
        self.block(&items.join("\n"));
    }

    fn table(&mut self, node: &NodeRef) {
        let parts = node.element_children();
        let rows: Vec<_> = parts.iter().flat_map(NodeRef::element_children).filter(|row| row.has_name("tr")).collect();
        let cells: Vec<_> = rows.iter().map(NodeRef::element_children).collect();
        let holds_blocks = node.descendants_it().any(|inner| inner.has_name("table") || inner.has_name("pre"));
        if holds_blocks || cells.iter().all(|row| row.len() < 2) {
            // It is there for layout.
            return self.children(node);
        }
        parts.iter().filter(|part| part.has_name("caption")).for_each(|caption| self.node(caption));
        let grid = self.grid(&cells);
        let width = grid.iter().map(Vec::len).max().unwrap_or_default();
        let line = |row: &Vec<String>| format!("| {} |{}", row.join(" | "), " |".repeat(width - row.len()));
        let mut lines: Vec<_> = grid.iter().map(line).collect();
        lines.insert(1, format!("|{}", "---|".repeat(width)));
        self.block(&lines.join("\n"));
    }

    /// A merged cell is repeated down its rows and padded across its columns, so each figure stays under its heading.
    fn grid(&self, rows: &[Vec<NodeRef>]) -> Vec<Vec<String>> {
        let mut grid: Vec<Vec<Option<String>>> = vec![Vec::new(); rows.len()];
        for (top, cells) in rows.iter().enumerate() {
            let mut left = 0;
            for cell in cells {
                let span = |name| cell.attr(name).and_then(|n| n.parse().ok()).unwrap_or(1).clamp(1, WIDEST_SPAN);
                let across = span("colspan");
                let text = one_line(&self.inside(cell)).replace('|', "\\|");
                left += grid[top].iter().skip(left).take_while(|place| place.is_some()).count();
                for row in grid.iter_mut().skip(top).take(span("rowspan")) {
                    row.resize(row.len().max(left + across), None);
                    row[left..left + across].fill(Some(String::new()));
                    row[left] = Some(text.clone());
                }
                left += across;
            }
        }
        grid.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect()
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn prefixed(text: &str, first: &str, rest: &str) -> String {
    let line = |(at, line)| format!("{}{line}", if at == 0 { first } else { rest }).trim_end().to_owned();
    text.lines().enumerate().map(line).collect::<Vec<_>>().join("\n")
}

fn fenced(node: &NodeRef) -> String {
    let mut code = String::new();
    for inner in node.descendants_it() {
        if inner.is_text() {
            code += &inner.text();
        } else if inner.has_name("br") || (inner.has_name("div") && !code.ends_with('\n')) {
            code.push('\n');
        }
    }
    let classes = [Some(*node), node.first_element_child()].map(|node| node.and_then(|node| node.class()));
    let mut classes = classes.iter().flatten().flat_map(|classes| classes.split_whitespace());
    let language = classes.find_map(|class| class.strip_prefix("language-")).unwrap_or_default();
    let fence = "`".repeat(code.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", code.trim_matches('\n'))
}

#[cfg(test)]
mod tests {
    use dom_query::Document;

    use super::*;

    fn markdown(html: &str) -> String {
        convert(&Document::from(html).root(), &"https://example.org/a/b".parse().unwrap())
    }

    #[test]
    fn structure_is_kept() {
        for (html, expected) in [
            (
                "<h2>Cost <a href='#c'>¶</a></h2><p>1.5 *<b> net </b>of\n <s>9</s> 10<sup>3</sup>",
                "## Cost\n\n1.5 * **net** of ~~9~~ 10^3",
            ),
            ("<a href='../c(1)'>go</a> <a href='javascript:x'>no</a>", "[go](https://example.org/c%281%29) no"),
            ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n   - b\n4. c"),
            ("<pre><code class=language-sh>a\n  ```b</code></pre>", "````sh\na\n  ```b\n````"),
            ("<blockquote><p>a<p>b</blockquote>", "> a\n>\n> b"),
            (
                "<table><tr><th colspan=2>A<th>B<tr><td rowspan=2>x|y<td>1<td>2<tr><td>3<td>4</table>",
                "| A |  | B |\n|---|---|---|\n| x\\|y | 1 | 2 |\n| x\\|y | 3 | 4 |",
            ),
        ] {
            assert_eq!(markdown(html), expected);
        }
    }

    #[test]
    fn no_word_is_lost_whatever_the_nesting() {
        let tags = [
            "p",
            "div",
            "b",
            "a href=x",
            "ul",
            "ol",
            "li",
            "table",
            "tr",
            "td rowspan=2",
            "th colspan=3",
            "pre",
            "h1",
            "code",
            "caption",
        ];
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..300 {
            let words = random.usize(1..30);
            let piece = |n| format!("<{}{}>w{n};", ["", "", "/"][random.usize(..3)], tags[random.usize(..tags.len())]);
            let html: String = (0..words).map(piece).collect();
            let text = markdown(&html);
            (0..words).for_each(|n| assert!(text.contains(&format!("w{n};")), "{html}\n{text}"));
        }
    }
}
