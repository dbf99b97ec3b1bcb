use super::*;

fn rows(source: &str, width: usize, styled: bool) -> Vec<Line> {
    let mut markdown = Markdown::new(width, styled);
    [markdown.push(source), markdown.finish()].concat()
}

fn shown(source: &str, width: usize) -> String {
    rows(source, width, true).iter().map(|row| row.render(false)).collect::<Vec<_>>().join("\n")
}

fn random_document(random: &mut fastrand::Rng, with_code: bool) -> String {
    const PIECES: &[&str] = &[
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        " ",
        " ",
        "\t",
        "word",
        "a-very-long-word-that-fits-on-no-narrow-row",
        "记住这个，",
        "👩‍👩‍👧",
        "e\u{301}",
        "**",
        "*",
        "_",
        "~~ ",
        "` ",
        "# ",
        "- ",
        "12. ",
        "> ",
        "    ",
        "---",
        "|",
        "\\|",
        "\n| a | b |\n|:-:|--:|\n",
        "[x](http://a.b)",
        "<b>",
        "\u{1b}[2J",
        "&#27;",
        "\u{9b}",
        "\u{202e}",
        "\u{3000}",
    ];
    let piece = |_| if with_code && random.u8(..30) == 0 { "\n```\n" } else { PIECES[random.usize(..PIECES.len())] };
    (0..60).map(piece).collect()
}

#[test]
fn any_chunking_gives_the_same_rows() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let source = random_document(&mut random, true);
        let width = random.usize(1..100);
        let styled = random.bool();
        let mut markdown = Markdown::new(width, styled);
        let mut streamed = Vec::new();
        let mut rest = source.as_str();
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(rest.ceil_char_boundary(random.usize(1..40)));
            streamed.extend(markdown.push(chunk));
            markdown.preview();
            rest = after;
        }
        streamed.extend(markdown.finish());
        assert_eq!(streamed, rows(&source, width, styled), "seed {seed}");
        assert!(!streamed.iter().any(|row| row.render(false).contains(is_unsafe_for_terminal)), "seed {seed}");
    }
}

#[test]
fn only_code_is_wider_than_the_terminal() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let source = random_document(&mut random, false);
        let width = random.usize(20..100);
        assert!(rows(&source, width, random.bool()).iter().all(|row| row.width() <= width), "seed {seed}");
    }
}

#[test]
fn blocks_are_wrapped_under_their_markers() {
    let source =
        "## Plan\n\n\n1. **Read** the `long` file first\n   - [x] done\n> quoted words that wrap\n\n[docs](http://a.b)";
    let expected =
        "Plan\n\n1. Read the long\n   file first\n   ☑ done\n│ quoted words that\n│ wrap\n\ndocs (http://a.b)";
    assert_eq!(shown(source, 20), expected);
    assert_eq!(shown("你好世界，再见。", 8), "你好世\n界，再\n见。");
    assert_eq!(
        shown("  ```sh\n  ls *a* | wc\n\n  ```\n2 * 3 <T> a_b_c", 40),
        "```sh\nls *a* | wc\n\n```\n2 * 3 <T> a_b_c"
    );
}

#[test]
fn a_table_is_aligned_or_becomes_records() {
    let source = "| Name | Size |\n|---|--:|\n| 日本語 | 7 |\n| a \\| b | 1200 |";
    assert_eq!(shown(source, 40), "Name    Size\n──────  ────\n日本語     7\na | b   1200");
    assert_eq!(shown(source, 11), "Name: 日本\n  語\nSize: 7\n\nName: a | b\nSize: 1200");
}

#[test]
fn unfinished_text_is_previewed_without_its_marks() {
    let mut markdown = Markdown::new(40, true);
    assert_eq!(markdown.push("This is **very imp"), []);
    assert_eq!(markdown.preview()[0].render(false), "This is very imp");
}
