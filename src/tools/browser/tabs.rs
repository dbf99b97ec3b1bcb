//! Follows the browser's events: which tabs are ours, and whether they are busy. No other tab is touched.

use std::collections::HashSet;

use habitus_config::clip;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::cdp::{BROWSER, Cdp, Events};
use crate::tools::web::guard::Guard;

const MOST_TABS: usize = 10;
const MOST_NOTES: usize = 5;

#[derive(Clone, Default)]
pub struct Tab {
    /// Also the id of its main frame.
    pub target: String,
    pub session: String,
    /// The sessions of its frames that run in other processes.
    pub frames: Vec<String>,
    pub url: String,
    pub loading: bool,
    /// The ids of its scripts' unanswered requests.
    pub requests: HashSet<String>,
    pub status: Option<u64>,
}

#[derive(Default)]
pub struct Tabs {
    /// The last is the one in use.
    pub open: Vec<Tab>,
    /// A page has asked for a new tab, which has not appeared yet.
    pub opening: bool,
    /// What happened that the outline does not show.
    pub notes: Vec<String>,
    /// What to answer a dialog that asks something; `None` declines.
    pub answer: Option<String>,
}

impl Tabs {
    pub fn note(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn of_session(&mut self, session: &str) -> Option<&mut Tab> {
        self.open.iter_mut().find(|tab| tab.session == session || tab.frames.iter().any(|frame| frame == session))
    }
}

pub struct Watcher {
    pub cdp: Cdp,
    pub tabs: watch::Sender<Tabs>,
    /// The tab that we opened. Those that it opens are ours too.
    pub first_target: String,
    /// For a browser that is not behind our relay: each request of our tabs is held until this has passed it.
    pub guard: Option<Guard>,
}

impl Watcher {
    pub async fn run(self, mut events: Events) {
        let mut checks = JoinSet::new();
        while let Some(event) = events.recv().await {
            let session = text(&event["sessionId"]);
            let method = text(&event["method"]);
            let params = &event["params"];
            match (method, &self.guard) {
                ("Fetch.requestPaused", Some(guard)) => {
                    while checks.try_join_next().is_some() {}
                    checks.spawn(check(self.cdp.clone(), guard.clone(), session.to_owned(), params.clone()));
                }
                _ => self.tabs.send_modify(|tabs| self.observe(tabs, session, method, params)),
            }
        }
        self.tabs.send_modify(|tabs| tabs.open.clear());
    }

    fn observe(&self, tabs: &mut Tabs, session: &str, method: &str, params: &Value) {
        match method {
            "Target.attachedToTarget" => self.adopt(tabs, session, params),
            "Target.detachedFromTarget" => self.forget(tabs, text(&params["sessionId"])),
            "Inspector.targetCrashed" => {
                if let Some(tab) = tabs.open.iter().find(|tab| tab.session == session) {
                    self.cdp.tell(BROWSER, "Target.closeTarget", json!({"targetId": tab.target}));
                    tabs.note("The page crashed.".to_owned());
                }
                self.forget(tabs, session);
            }
            "Page.windowOpen" => tabs.opening = text(&params["url"]).starts_with("http"),
            "Page.javascriptDialogOpening" => self.answer_dialog(tabs, session, params),
            "Page.downloadWillBegin" if self.guard.is_none() => {
                tabs.note(format!("The browser saves no downloads: {}", clip::line(text(&params["url"]), 300)));
            }
            _ => tabs.of_session(session).into_iter().for_each(|tab| track_loading(tab, method, params)),
        }
    }

    fn forget(&self, tabs: &mut Tabs, session: &str) {
        tabs.open.retain(|tab| tab.session != session);
        tabs.open.iter_mut().for_each(|tab| tab.frames.retain(|frame| frame != session));
        self.cdp.abandon(session);
    }

    /// A new target waits for us before it runs, so none of its requests goes unchecked.
    fn adopt(&self, tabs: &mut Tabs, parent: &str, params: &Value) {
        let session = text(&params["sessionId"]);
        let info = &params["targetInfo"];
        let target = text(&info["targetId"]);
        let was_opened_by_ours = tabs.open.iter().any(|tab| info["openerId"] == tab.target);
        let tell = |method, params| self.cdp.tell(session, method, params);
        if let Some(tab) = tabs.of_session(parent).filter(|_| info["type"] == "iframe") {
            tab.frames.push(session.to_owned());
        } else if info["type"] == "page" && (target == self.first_target || was_opened_by_ours) {
            let loading = std::mem::take(&mut tabs.opening);
            if tabs.open.len() >= MOST_TABS {
                self.cdp.tell(BROWSER, "Target.closeTarget", json!({"targetId": tabs.open.remove(0).target}));
            }
            if !tabs.open.is_empty() {
                tabs.note("This is a new tab; `back` closes it.".to_owned());
            }
            tabs.open.push(Tab { target: target.to_owned(), session: session.to_owned(), loading, ..Tab::default() });
            tell("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        } else {
            tell("Runtime.runIfWaitingForDebugger", json!({}));
            return self.cdp.tell(parent, "Target.detachFromTarget", json!({"sessionId": session}));
        }
        tell("Page.enable", json!({}));
        tell("Network.enable", json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0}));
        if self.guard.is_some() {
            tell("Network.setBypassServiceWorker", json!({"bypass": true}));
            tell("Fetch.enable", json!({}));
        }
        tell("Target.setAutoAttach", auto_attach());
        tell("Runtime.runIfWaitingForDebugger", json!({}));
    }

    /// An open dialog blocks the page, so it is answered at once. A question is declined unless the model said yes.
    fn answer_dialog(&self, tabs: &mut Tabs, session: &str, params: &Value) {
        let asks = matches!(text(&params["type"]), "confirm" | "prompt");
        let reply =
            json!({"accept": !asks || tabs.answer.is_some(), "promptText": tabs.answer.as_deref().unwrap_or("")});
        self.cdp.tell(session, "Page.handleJavaScriptDialog", reply);
        let message = clip::line(text(&params["message"]), 300);
        tabs.note(match (asks, &tabs.answer) {
            (false, _) => format!("A dialog said: {message}"),
            (true, Some(_)) => format!("A dialog was accepted: {message}"),
            (true, None) => {
                format!("A dialog was declined: {message}\nTo accept, click again with your answer in `text`.")
            }
        });
    }
}

pub fn auto_attach() -> Value {
    json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true})
}

fn track_loading(tab: &mut Tab, method: &str, params: &Value) {
    let is_main = params["frameId"] == tab.target;
    let request = text(&params["requestId"]);
    match method {
        "Page.frameStartedLoading" if is_main => tab.loading = true,
        "Page.frameRequestedNavigation" if is_main && params["disposition"] == "currentTab" => {
            tab.loading |= text(&params["url"]).starts_with("http");
        }
        "Page.frameNavigated" if params["frame"]["id"] == tab.target => {
            tab.url = text(&params["frame"]["url"]).to_owned()
        }
        "Page.frameStoppedLoading" if is_main => tab.loading = false,
        "Network.requestWillBeSent" if matches!(text(&params["type"]), "XHR" | "Fetch" | "Document") => {
            tab.requests.insert(request.to_owned());
        }
        "Network.responseReceived" if is_main && params["type"] == "Document" => {
            tab.status = params["response"]["status"].as_u64();
        }
        "Network.loadingFinished" | "Network.loadingFailed" => drop(tab.requests.remove(request)),
        _ => {}
    }
}

async fn check(cdp: Cdp, guard: Guard, session: String, paused: Value) {
    let passed = match text(&paused["request"]["url"]).parse() {
        Ok(url) => guard.check(&url).await.is_ok(),
        Err(_) => false,
    };
    let request = &paused["requestId"];
    match passed {
        true => cdp.tell(&session, "Fetch.continueRequest", json!({"requestId": request})),
        false => cdp.tell(&session, "Fetch.failRequest", json!({"requestId": request, "errorReason": "AccessDenied"})),
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
