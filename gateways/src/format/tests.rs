use super::*;

const DIALECTS: [Dialect; 7] = [
    Dialect::Plain,
    Dialect::Markdown,
    Dialect::Html,
    Dialect::Telegram,
    Dialect::Slack,
    Dialect::WhatsApp,
    Dialect::Irc,
];

fn bytes(size: usize) -> Layout {
    Layout { dialect: Dialect::Markdown, size, unit: Unit::Bytes }
}

fn noise(random: &mut fastrand::Rng, length: usize) -> String {
    let pieces = [
        "word ",
        "字",
        "👨‍👩‍👧",
        "é\u{301}",
        "\n",
        "\n\n",
        "**",
        "*",
        "`",
        "\n```rust\n",
        "\n```\n",
        "\n~~~\n",
        "<",
        "&",
        ">",
        "[a](https://a.test/\"x)",
        "![",
        "](",
        ")",
        "\n- ",
        "\n    ",
        "\n1. ",
        "\n> ",
        "\n# ",
        "|a|b|\n|-|-|\n|1|2|\n",
        "\r",
        "@",
        "everyone ",
        "<at user_id=\"all\">",
        "<!channel>",
        "<script>",
        "&#13;",
        "&#64;",
        "&lt;",
        "\\",
        "\0",
    ];
    (0..length).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn each_platform_gets_its_own_markup() {
    let source =
        "# Sales\n\n**up** by _3_ & `a<b`, see [it](https://a.test/?a=1&b=2)\n\n- one\n- two\n\n```sh\nls <x\n```";
    let expected = [
        (Dialect::Plain, "Sales\n\nup by 3 & a<b, see it (https://a.test/?a=1&b=2)\n\n• one\n• two\n\nls <x"),
        (Dialect::Markdown, source),
        (
            Dialect::Telegram,
            "<b>Sales</b>\n\n<b>up</b> by <i>3</i> &amp; <code>a&lt;b</code>, see \
             <a href=\"https://a.test/?a=1&amp;b=2\">it</a>\n\n• one\n• two\n\n<pre><code>ls &lt;x</code></pre>",
        ),
        (
            Dialect::Slack,
            "*Sales*\n\n*up* by _3_ &amp; `a&lt;b`, see <https://a.test/?a=1&amp;b=2|it>\n\n• one\n• two\n\n```\nls &lt;x\n```",
        ),
    ];
    for (dialect, text) in expected {
        assert_eq!(render(source, dialect), text, "{dialect:?}");
    }
}

#[test]
fn a_table_is_aligned_by_the_width_of_its_characters() {
    assert_eq!(render("|地区|sum|\n|-|-|\n|N|12|", Dialect::Markdown), "```\n地区  sum\nN     12\n```");
}

#[test]
fn styles_are_given_as_ranges_of_plain_text() {
    let (text, spans) = styled("一 **二**");
    assert_eq!((&text[spans[0].range.clone()], spans[0].style), ("二", Style::Bold));
}

#[test]
fn a_script_link_and_a_remote_image_are_only_shown() {
    assert_eq!(render("[a](javascript:x)", Dialect::Html), "a (javascript:x)");
    assert_eq!(
        render("[a](app:x) [b]\n\n[b]: app:y", Dialect::Markdown),
        "[a]\u{200b}(app:x) [b]\n\n[b]\u{200b}: app:y"
    );
    assert_eq!(render("!![a](https://a.test/i)", Dialect::Markdown), "[a](https://a.test/i)");
}

#[test]
fn no_text_becomes_a_tag_a_command_or_a_mass_mention() {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..1500 {
        let source = noise(&mut random, 25);
        for dialect in DIALECTS {
            let text = render(&source, dialect);
            let forbidden: &[&str] = match dialect {
                Dialect::Html | Dialect::Telegram | Dialect::Slack => &["<script", "<at ", "<!", "<@", "\"x"],
                Dialect::Markdown => &["<at ", "<@", "@everyone "],
                _ => &[],
            };
            let is_shown = |found: &&&str| **found == "\"x" && !text.contains("href=\"https://a.test/\"x");
            let found = forbidden.iter().chain(&["\r", "\0"]).find(|part| text.contains(**part) && !is_shown(part));
            assert_eq!(found, None, "{dialect:?} {source:?} {text:?}");
        }
    }
}

#[test]
fn every_piece_fits_and_no_word_is_lost() {
    let mut random = fastrand::Rng::with_seed(11);
    for round in 0..350 {
        let source = noise(&mut random, 120);
        let unit = if random.bool() { Unit::Bytes } else { Unit::Utf16 };
        let layout = Layout { dialect: DIALECTS[round % DIALECTS.len()], size: random.usize(100..300), unit };
        let pieces = split(&source, &layout);
        assert!(pieces.iter().all(|piece| layout.fits(piece)), "{layout:?} {source:?}");
        for whole in ["字", "👨‍👩‍👧", "é\u{301}"] {
            let count = |text: &str| text.matches(whole).count();
            assert!(pieces.iter().map(|piece| count(piece)).sum::<usize>() >= count(&source), "{source:?}");
        }
    }
}

#[test]
fn a_code_block_moves_whole_to_the_next_message() {
    let code = format!("```py\n{}```", "print(1)\n".repeat(8));
    assert_eq!(
        split(&format!("Run this, as it is written here:\n{code}"), &bytes(100)),
        ["Run this, as it is written here:", &code]
    );
}

#[test]
fn a_long_code_block_is_closed_and_opened_again() {
    let pieces = split(&format!("```py\n{}```", "    print(1)\n".repeat(40)), &bytes(100));
    assert!(
        pieces.iter().all(|piece| piece.starts_with("```py\n    print(1)\n") && piece.ends_with("(1)\n```")),
        "{pieces:?}"
    );
    assert_eq!(pieces.concat().matches("print(1)").count(), 40);
}

#[test]
fn one_character_larger_than_a_message_is_still_sent() {
    let source = format!("a{}", "\u{301}".repeat(300));
    assert_eq!(split(&source, &bytes(100)).concat(), source);
}
