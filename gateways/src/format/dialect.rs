//! How each platform writes a style, a link and a plain character.

use super::Style;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    /// Markdown as written, less its tags, images and mentions.
    Markdown,
    /// Lines end in `<br>`, as Matrix and mail need.
    Html,
    /// The few tags that Telegram takes.
    Telegram,
    Slack,
    WhatsApp,
    Irc,
}

impl Dialect {
    /// What opens and what closes a style.
    pub(super) fn marks(self, style: Style) -> (&'static str, &'static str) {
        match (self, style) {
            (Self::Html | Self::Telegram, Style::Bold) => ("<b>", "</b>"),
            (Self::Html | Self::Telegram, Style::Italic) => ("<i>", "</i>"),
            (Self::Html | Self::Telegram, Style::Struck) => ("<s>", "</s>"),
            (Self::Html | Self::Telegram, Style::Code) => ("<code>", "</code>"),
            (Self::Html | Self::Telegram, Style::Block) => ("<pre><code>", "</code></pre>"),
            (Self::Slack | Self::WhatsApp, Style::Bold) => ("*", "*"),
            (Self::Slack | Self::WhatsApp, Style::Italic) => ("_", "_"),
            (Self::Slack | Self::WhatsApp, Style::Struck) => ("~", "~"),
            (Self::Slack | Self::WhatsApp, Style::Code) => ("`", "`"),
            (Self::Slack | Self::WhatsApp, Style::Block) => ("```\n", "\n```"),
            (Self::Irc, Style::Bold) => ("\x02", "\x02"),
            (Self::Irc, Style::Italic) => ("\x1d", "\x1d"),
            _ => ("", ""),
        }
    }

    /// What stands before and after a link's label. `None` if the address has to be shown.
    pub(super) fn link(self, address: &str) -> Option<(String, &'static str)> {
        let is_safe = super::defuse::is_safe_address(address);
        let address = self.escape(&address.replace('"', "%22").replace('|', "%7C").replace(' ', "%20"));
        match self {
            Self::Html | Self::Telegram if is_safe => Some((format!("<a href=\"{address}\">"), "</a>")),
            Self::Slack if is_safe => Some((format!("<{address}|"), ">")),
            _ => None,
        }
    }

    pub(super) fn escape(self, text: &str) -> String {
        match self {
            Self::Html | Self::Telegram | Self::Slack => {
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            }
            _ => text.to_owned(),
        }
    }

    pub(super) fn line_end(self) -> &'static str {
        if self == Self::Html { "<br>\n" } else { "\n" }
    }
}
