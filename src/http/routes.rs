//! Every route.

use axum::http::StatusCode;

use super::route::Handler::{Custom, Plain, Waiting};
use super::route::Kind::{Count, Flag, Number, Objects, Text, Texts};
use super::route::Verb::{Delete, Get, Patch, Post};
use super::route::{Access, Field, Route, may, needs};
use super::{
    attachments, changes, chat, dashboard, graph, jobs, login, markdown, memory, openapi, overview, proposals, reports,
    revisions, sessions, skills, trace, webhook,
};

const LIMIT: &[Field] = &[may("limit", Count, "The most to give")];
const PERSON: &[Field] = &[may("person", Text, "Whose; by default the owner's")];

const COMPLETION: &[Field] = &[
    needs("messages", Objects, "The conversation, as OpenAI takes it, ending with the user's message"),
    may("model", Text, "Any name: the configured model answers"),
    may("stream", Flag, "Answer with server-sent events"),
];

const NEW_SESSION: &[Field] = &[
    may("workdir", Text, "Its working folder; by default `http.workdir`"),
    may("model", Text, "A model other than the configured one"),
    may("title", Text, "By default, the start of its first message"),
];

const MESSAGE: &[Field] = &[
    needs("text", Text, "The person's own words"),
    may("context", Text, "Material that comes with them, which counts as outside text"),
    may("images", Texts, "Images, as data: URLs"),
    may("files", Objects, "Files for its tools to read, each with a `name` and its `data` in base64"),
    may("steer", Flag, "Give it to the turn in progress, instead of queueing it"),
];

const SESSION_FILTER: &[Field] =
    &[may("person", Text, "Only this person's"), may("all", Flag, "List subagents and reviews too")];
const BEFORE: &[Field] = &[may("before", Count, "Only messages before the one with this id")];
const COMMAND: &[Field] = &[needs("line", Text, "A slash command, such as `/undo`")];
const ATTACHMENT: &[Field] =
    &[may("image", Count, "One of its images, from 0"), may("path", Text, "A file that it attaches or links to")];

const REPLY: &[Field] = &[
    may("decision", Text, "For an approval: deny, once, session or always"),
    may("text", Text, "For a question: the answer"),
];

const NEW_JOB: &[Field] =
    &[needs("name", Text, "Its name"), needs("schedule", Text, "When it runs, such as `every friday 17:00`")];
const NEW_SCHEDULE: &[Field] = &[may("schedule", Text, "When it runs")];
const JOB: &[Field] = &[
    may("prompt", Text, "What to do"),
    may("script", Text, "A shell command that runs first"),
    may("no_agent", Flag, "Call no model"),
    may("tz", Text, "The schedule's time zone"),
    may("workdir", Text, "Its working folder"),
    may("deliver", Texts, "`local` or `webhook:URL`"),
    may("context_from", Texts, "Jobs whose latest output it is given"),
    may("skills", Texts, "Skills to follow"),
    may("role", Text, "A role from agents/"),
    may("model", Text, "A model other than the configured one"),
    may("max_steps", Count, "Model calls in one run"),
    may("max_tokens", Count, "Tokens in one run"),
    may("max_usd", Number, "Dollars in one run"),
    may("timeout", Count, "Seconds for one run"),
    may("grants", Objects, "Each has one of `variable`, `folder`, `host` and `action`"),
];
const VERSION: &[Field] = &[may("version", Text, "Refuse with 409 unless this is still the job's `version`")];
const SCHEDULE: &[Field] = &[needs("schedule", Text, "Such as `every friday 17:00`"), may("tz", Text, "Its time zone")];
const WAIT: &[Field] = &[may("wait", Flag, "Answer 200 once the run has ended")];

const SKILL_FILTER: &[Field] =
    &[may("q", Text, "A task, to get its skills best first"), may("state", Text, "Only those in this state")];
const SKILL_FILE: &[Field] = &[may("file", Text, "One of its files; by default SKILL.md")];
const SKILL_PIN: &[Field] = &[needs("pinned", Flag, "Keep it in the prompt, and spare it from the sweep")];
const SEEN: &[Field] = &[may("revision", Count, "Refuse with 409 unless the skill is still at this revision")];
const NEW_REVISION: &[Field] = &[
    needs("text", Text, "The whole of the file"),
    needs("revision", Count, "The revision that was edited; 409 if there is a newer one"),
];
const FROM: &[Field] = &[may("from", Count, "The revision to compare it with; by default the one before")];
const UNDO_TO: &[Field] = &[may("to", Count, "Go back to this revision instead")];
const BRIEF: &[Field] = &[may("brief", Flag, "Leave the diffs and evidence of changes to skills empty")];
const EDITED: &[Field] = &[may("text", Text, "A text to use in place of the proposed one")];

const ARCHIVE: &[Field] = &[may("archive", Flag, "List the archive too")];
const PINNED: &[Field] = &[may("pinned", Flag, "Never move it to the archive")];
const NEW_FACT: &[Field] = &[needs("text", Text, "The fact"), may("target", Text, "`memory` (the default) or `user`")];
const NEW_TEXT: &[Field] =
    &[may("text", Text, "Its new text"), may("old_text", Text, "Refuse with 409 unless this is still its text")];
const CHANGE: &[Field] = &[may("change", Count, "Its number in the history; by default the latest")];
const FORGET: &[Field] =
    &[needs("text", Text, "The fact, or a telling part of it"), may("dry_run", Flag, "Only say what would go")];
const QUERY: &[Field] = &[needs("q", Text, "Words, with filters such as `since:2026-03` or `role:user`")];
const PERIOD: &[Field] =
    &[may("days", Count, "Only the last days, today included"), may("session", Text, "Only this session")];

const DAYS: &[Field] = &[may("days", Count, "Days of spending, today included; by default 30")];
const TEXTS: &[Field] = &[needs("texts", Texts, "Markdown, with formulas in LaTeX")];
const TOKEN: &[Field] = &[may("token", Text, "From `habitus web`; it logs in once")];

#[rustfmt::skip]
pub static ALL: &[Route] = &[
    Route::new(Post, "/v1/chat/completions", "Run one turn, as OpenAI's API does", Waiting(|call| Box::pin(chat::complete(call))))
        .taking(&[COMPLETION]).and_more().giving(&["application/json", "text/event-stream"]).open_to(Access::Key),
    Route::new(Get, "/v1/models", "List the agent as a model", Plain(chat::models)).and_more(),
    Route::new(Get, "/v1/models/{name}", "Show the agent as a model", Plain(chat::model)).and_more(),

    Route::new(Get, "/v1/sessions", "List sessions, newest first", Plain(sessions::list)).taking(&[LIMIT, SESSION_FILTER]),
    Route::new(Post, "/v1/sessions", "Start a session", Plain(sessions::create))
        .taking(&[NEW_SESSION]).answering(StatusCode::CREATED),
    Route::new(Get, "/v1/sessions/{id}", "Show a session with its messages", Plain(sessions::show)),
    Route::new(Delete, "/v1/sessions/{id}", "Delete a session for good", Plain(sessions::delete)),
    Route::new(Post, "/v1/sessions/{id}/messages", "Send a message, which is on the disk by the answer", Plain(sessions::post))
        .taking(&[MESSAGE]).answering(StatusCode::ACCEPTED),
    Route::new(Get, "/v1/sessions/{id}/messages/{number}", "Give an image or a file of a message", Custom(attachments::fetch))
        .taking(&[ATTACHMENT]).giving(&["image/*", "application/octet-stream"]),
    Route::new(Post, "/v1/sessions/{id}/commands", "Run a slash command; its output is an event", Plain(sessions::command))
        .taking(&[COMMAND]).answering(StatusCode::ACCEPTED),
    Route::new(Get, "/v1/sessions/{id}/trace", "Give the latest turns, with their steps and costs", Plain(trace::show))
        .taking(&[LIMIT, BEFORE]),
    Route::new(Get, "/v1/sessions/{id}/prompt", "Give the tools and the three tiers, as they were sent", Plain(trace::prompt)),
    Route::new(Get, "/v1/sessions/{id}/events", "Follow a session", Waiting(|call| Box::pin(sessions::events(call))))
        .giving(&["text/event-stream"]),
    Route::new(Post, "/v1/sessions/{id}/stop", "End the turn, and drop what is queued", Plain(sessions::stop))
        .answering(StatusCode::ACCEPTED),
    Route::new(Get, "/v1/remote", "The WebSocket of `habitus --remote`; what it carries is private", Waiting(|call| Box::pin(sessions::remote(call))))
        .answering(StatusCode::SWITCHING_PROTOCOLS).giving(&[]).open_to(Access::Key),
    Route::new(Get, "/v1/approvals", "List the approvals and questions that wait", Plain(sessions::approvals)),
    Route::new(Post, "/v1/sessions/{id}/approvals/{number}", "Decide an approval, or answer a question", Plain(sessions::settle))
        .taking(&[REPLY]),

    Route::new(Get, "/v1/jobs", "List jobs, soonest first", Plain(jobs::list)).taking(&[LIMIT]),
    Route::new(Post, "/v1/jobs", "Add a job", Plain(jobs::add))
        .taking(&[NEW_JOB, JOB, PERSON]).answering(StatusCode::CREATED),
    Route::new(Get, "/v1/jobs/{name}", "Show a job", Plain(jobs::show)),
    Route::new(Patch, "/v1/jobs/{name}", "Change a job; null clears a field", Plain(jobs::edit)).taking(&[NEW_SCHEDULE, JOB, VERSION]),
    Route::new(Delete, "/v1/jobs/{name}", "Remove a job and its history", Plain(jobs::remove)),
    Route::new(Post, "/v1/jobs/{name}/pause", "Keep a job from running on its schedule", Plain(jobs::pause)),
    Route::new(Post, "/v1/jobs/{name}/resume", "Put a job back on its schedule", Plain(jobs::resume)),
    Route::new(Post, "/v1/jobs/{name}/allow", "Grant what its last run was denied, and run it again", Plain(jobs::allow))
        .answering(StatusCode::ACCEPTED),
    Route::new(Get, "/v1/jobs/{name}/runs", "List a job's runs, newest first", Plain(jobs::history)).taking(&[LIMIT]),
    Route::new(Post, "/v1/jobs/{name}/runs", "Run a job now", Waiting(|call| Box::pin(jobs::run(call))))
        .taking(&[WAIT]).answering(StatusCode::ACCEPTED),
    Route::new(Get, "/v1/jobs/{name}/runs/{number}", "Show one run", Plain(jobs::show_run)),
    Route::new(Get, "/v1/jobs/{name}/webhook", "Give the path and secret of a job's webhook", Plain(webhook::describe))
        .open_to(Access::Key),
    Route::new(Get, "/v1/schedules", "Give a schedule's next times", Plain(jobs::next_times)).taking(&[SCHEDULE, LIMIT]),
    Route::new(Post, "/hooks/{name}", "Run a job with this signed body", Plain(webhook::receive))
        .open_to(Access::Signature).answering(StatusCode::ACCEPTED),

    Route::new(Get, "/v1/skills", "List or find skills", Plain(skills::list)).taking(&[SKILL_FILTER, LIMIT]),
    Route::new(Get, "/v1/skills/{name}", "Show a skill, or one of its files", Plain(skills::show)).taking(&[SKILL_FILE]),
    Route::new(Patch, "/v1/skills/{name}", "Pin or unpin a skill", Plain(skills::pin)).taking(&[SKILL_PIN]),
    Route::new(Delete, "/v1/skills/{name}", "Remove a skill; its history stays", Plain(skills::remove)),
    Route::new(Post, "/v1/skills/{name}/archive", "Take a skill out of the prompt until its task returns", Plain(skills::archive)),
    Route::new(Post, "/v1/skills/{name}/restore", "Bring back an archived, quarantined or removed skill", Plain(skills::restore)),
    Route::new(Post, "/v1/skills/{name}/verify", "Run the gate on a skill, changing nothing", Waiting(|call| Box::pin(skills::verify(call)))),
    Route::new(Get, "/v1/skills/{name}/stats", "Give a skill's benefit, latest uses and habits", Plain(skills::stats)).taking(&[LIMIT]),
    Route::new(Get, "/v1/skills/{name}/history", "List a skill's revisions", Plain(revisions::history)),
    Route::new(Post, "/v1/skills/{name}/history", "Change one of a skill's files", Plain(revisions::add))
        .taking(&[NEW_REVISION, SKILL_FILE]).answering(StatusCode::CREATED),
    Route::new(Get, "/v1/skills/{name}/history/{number}", "Show a revision, with its diff", Plain(revisions::show)).taking(&[FROM]),
    Route::new(Post, "/v1/skills/{name}/undo", "Take back a skill's latest change", Plain(revisions::undo)).taking(&[UNDO_TO, SEEN]),
    Route::new(Get, "/v1/skills/{name}/trial", "Compare the revision in use with the last good one", Plain(revisions::trial)),
    Route::new(Post, "/v1/skills/{name}/trial/approve", "Make a skill on trial active", Plain(|call| revisions::end_trial(call, true)))
        .taking(&[SEEN]),
    Route::new(Post, "/v1/skills/{name}/trial/reject", "Go back to its last good revision, or quarantine it", Plain(|call| revisions::end_trial(call, false)))
        .taking(&[SEEN]),
    Route::new(Get, "/v1/graph", "Give kinds of task with their skills and memories", Plain(graph::show)).taking(&[LIMIT]),
    Route::new(Get, "/v1/graph/kinds/{number}", "Show a kind's latest tasks, tools and memories", Plain(graph::kind)),

    Route::new(Get, "/v1/proposals", "List the changes to skills, memory and habits that wait", Plain(proposals::list))
        .taking(&[BRIEF]),
    Route::new(Get, "/v1/proposals/{id}", "Show one of them", Plain(proposals::show)),
    Route::new(Get, "/v1/proposals/{id}/text", "Give the proposed SKILL.md, fact or script", Plain(proposals::text)),
    Route::new(Post, "/v1/proposals/{id}/approve", "Make a proposed change", Plain(proposals::approve)).taking(&[EDITED, SEEN]),
    Route::new(Post, "/v1/proposals/{id}/reject", "Drop a proposed change for good", Plain(proposals::reject)),

    Route::new(Get, "/v1/memory", "List the entries of MEMORY.md and USER.md", Plain(memory::show)).taking(&[ARCHIVE, PERSON]),
    Route::new(Post, "/v1/memory", "Save a fact", Plain(memory::add))
        .taking(&[NEW_FACT, PINNED, PERSON]).answering(StatusCode::CREATED),
    Route::new(Patch, "/v1/memory/{number}", "Change or pin a fact", Plain(memory::edit)).taking(&[NEW_TEXT, PINNED, PERSON]),
    Route::new(Delete, "/v1/memory/{number}", "Remove a fact; it stays in the history", Plain(memory::remove)).taking(&[PERSON]),
    Route::new(Get, "/v1/memory/history", "List changes to memory, newest first", Plain(memory::history)).taking(&[LIMIT, PERSON]),
    Route::new(Post, "/v1/memory/undo", "Take back a change to memory", Plain(memory::undo)).taking(&[CHANGE, PERSON]),
    Route::new(Post, "/v1/memory/forget", "Remove a fact from everywhere, for good", Plain(memory::forget)).taking(&[FORGET]),
    Route::new(Get, "/v1/search", "Search past sessions and memory", Plain(memory::search)).taking(&[QUERY, LIMIT, PERSON]),

    Route::new(Get, "/v1/usage", "Give what the models have cost", Plain(reports::usage)).taking(&[PERIOD]),
    Route::new(Get, "/v1/status", "Give what `habitus status` does", Plain(reports::status)),
    Route::new(Get, "/v1/overview", "Give the status, this week's learning, and spending by day", Plain(overview::show)).taking(&[DAYS]),
    Route::new(Get, "/v1/changes", "Follow which parts of the home change", Waiting(|call| Box::pin(changes::follow(call))))
        .giving(&["text/event-stream"]),
    Route::new(Get, "/metrics", "Give figures for Prometheus", Waiting(|call| Box::pin(reports::metrics(call))))
        .giving(&["text/plain"]),
    Route::new(Get, "/health", "Say whether the daemon can take work", Plain(reports::health)).and_more().open_to(Access::Anyone),
    Route::new(Get, "/openapi.json", "Give this document", Plain(openapi::document)),

    Route::new(Get, "/", "Give the dashboard, or log in to it", Custom(login::enter))
        .taking(&[TOKEN]).and_more().giving(&["text/html"]).open_to(Access::Anyone),
    Route::new(Get, "/assets/{folder}/{name}", "Give one of the dashboard's files", Custom(dashboard::file))
        .giving(&["text/javascript", "text/css", "image/svg+xml"]).open_to(Access::Anyone),
    Route::new(Delete, "/v1/login", "Log this browser out", Custom(login::leave)),
    Route::new(Post, "/v1/markdown", "Turn Markdown into trees of elements", Plain(markdown::render)).taking(&[TEXTS]),
];
