//! The dashboard's files, served from inside the binary.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::call::Call;
use super::failure::{Failure, Outcome};

/// Nothing inline, nothing from another host, and no way for a script to turn text into HTML.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($(($folder, $name, include_str!(concat!("../../web/", $folder, "/", $name))),)*)*]
    };
}

/// Each file's folder, name and text.
static FILES: &[(&str, &str, &str)] = files! {
    "core": "api.js" "dom.js" "format.js" "i18n.js" "live.js" "main.js" "shell.js";
    "locales": "zh.js";
    "pages": "chat.js" "graph.js" "home.js" "job.js" "jobs.js" "memory.js" "review.js" "session.js" "sessions.js"
        "skill.js" "skills.js";
    "styles": "base.css" "cards.css" "charts.css" "chat.css" "controls.css" "dialogs.css" "evidence.css" "icon.svg"
        "messages.css" "narrow.css" "pages.css" "prose.css" "trace.css";
    "widgets": "approval.js" "basics.js" "chart.js" "composer.js" "dialogs.js" "diff.js" "evidence.js" "graph_canvas.js"
        "graph_layout.js" "graph_painting.js" "icons.js" "job_form.js" "live_turn.js" "markdown.js" "messages.js"
        "skill_editor.js" "terms.js" "timeline.js";
};

pub fn page(status: StatusCode) -> Response {
    let headers = [(header::CONTENT_TYPE, "text/html; charset=utf-8"), (header::CONTENT_SECURITY_POLICY, POLICY)];
    (status, headers, include_str!("../../web/index.html")).into_response()
}

pub fn file(call: &Call) -> Outcome<Response> {
    let found = FILES.iter().find(|(folder, name, _)| call.path == [*folder, *name]);
    let (_, name, text) = found.ok_or_else(|| Failure::missing("the dashboard has no such file"))?;
    let media_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *text).into_response())
}
