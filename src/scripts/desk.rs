//! Serves one script's requests, with its run's permissions and budget and no more.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::{Config, clip};
use habitus_memory::journal::{Kind, NewSession, Session, Usage};
use habitus_sandbox::{Mode, Sandbox};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::sync::CancellationToken;

use super::Downloads;
use super::schema::{fits, json_in};
use super::wire::{self, Request};
use crate::agent::{Budget, DirectTurn, Effect, ForScripts, Meter, Question, ToolOutput, TurnOptions};
use crate::home::OpenHome;
use crate::link::Link;
use crate::outbox::Target;
use crate::tools::call::CallKind;
use crate::tools::{self, Registry, ToolContext};

const MOST_REQUESTS: usize = 1_000;
const MOST_SENDS: usize = 20;
const LARGEST_QUESTION: usize = 400_000;
const LARGEST_FILE: u64 = 200 << 20;

/// Where a script may go.
#[derive(Default)]
pub struct Reach {
    /// As `host:port`. `None` is wherever `web_extract` may go, and leaves the terminal its network.
    pub hosts: Option<BTreeSet<String>>,
    /// `None` is anyone.
    pub recipients: Option<Vec<Target>>,
    /// By URL, downloads that are given in place of the live ones.
    pub replay: Downloads,
    /// Whether tools may have effects beyond the folder.
    pub effects: bool,
}

/// What a script asked for.
#[derive(Default)]
pub struct Log {
    /// One line for each request.
    pub calls: Vec<String>,
    pub downloads: Downloads,
    pub hosts: BTreeSet<String>,
    /// Results of other reads from outside the folder.
    pub reads: Vec<String>,
    /// Each question, and its answer.
    pub asks: Vec<(String, String)>,
    /// Held for the caller, who delivers them if the run is good.
    pub sends: Vec<(Target, String)>,
    /// Tools whose effects were captured instead of carried out.
    pub captured: BTreeSet<String>,
    /// What it tried that it may not.
    pub overstep: Option<String>,
    /// A source or the model that was down, and may come back.
    pub outage: Option<String>,
    /// A source that answered with a lasting error.
    pub lost_source: Option<String>,
    pub usage: Usage,
    /// Where the requests are journalled, if there were any.
    pub session: Option<String>,
}

pub struct Desk {
    pub home: OpenHome,
    pub meter: Meter,
    /// Whose run it is, and in which folder.
    pub place: Session,
    /// The session to make for the journal, once there is something to record.
    pub journal_as: NewSession,
    pub title: String,
    /// For a rehearsal: the copy that stands in for the folder.
    pub copy: Option<PathBuf>,
    pub reach: Reach,
    pub link: Link,
    pub cancel: CancellationToken,
    pub budget: Arc<Budget>,
    pub(super) log: Log,
    opened: Option<(DirectTurn, Arc<Sandbox>)>,
}

impl Desk {
    /// Unattended, with a budget of its own and the narrowest reach.
    pub fn new(home: &OpenHome, meter: &Meter, place: &Session, title: String, cancel: &CancellationToken) -> Self {
        let parent = Some(place.id.clone()).filter(|id| !id.is_empty());
        Self {
            home: home.clone(),
            meter: meter.clone(),
            journal_as: NewSession { source: "script".to_owned(), parent, ..place.child(Kind::Subagent) },
            place: place.clone(),
            title,
            copy: None,
            reach: Reach { hosts: Some(BTreeSet::new()), recipients: Some(Vec::new()), ..Reach::default() },
            link: Link::detached(),
            cancel: cancel.clone(),
            budget: Budget::new((&home.config.settings.budget).into()),
            log: Log::default(),
            opened: None,
        }
    }

    /// Answers requests one at a time. It returns only if the socket breaks.
    pub(super) async fn serve(&mut self, listener: UnixListener) -> anyhow::Error {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(self.converse(stream).await),
                Err(error) => return error.into(),
            }
        }
    }

    async fn converse(&mut self, mut stream: UnixStream) -> std::io::Result<()> {
        let mut request = Vec::new();
        (&mut stream).take(wire::LARGEST_REQUEST).read_to_end(&mut request).await?;
        let reply = match serde_json::from_slice(&request) {
            Ok(request) => self.handle(request).await,
            Err(_) => Err(anyhow!("the request is malformed, or larger than {} MB", wire::LARGEST_REQUEST >> 20)),
        };
        let (status, bytes) = match reply {
            Ok(bytes) => (wire::SUCCESS, bytes),
            Err(error) => (wire::FAILURE, self.home.config.secrets.mask(&format!("{error:#}")).as_bytes().to_vec()),
        };
        stream.write_all(&[status]).await?;
        stream.write_all(&bytes).await
    }

    pub async fn handle(&mut self, request: Request) -> Result<Vec<u8>> {
        ensure!(self.log.calls.len() < MOST_REQUESTS, "a run makes at most {MOST_REQUESTS} requests");
        let (name, arguments) = match &request {
            Request::Tool { name, arguments } => (name.clone(), arguments.clone()),
            Request::Ask { prompt, .. } => ("ask".to_owned(), json!({"prompt": prompt})),
            Request::Send { target, text } => {
                ("send".to_owned(), json!({"target": target.parse::<Target>()?.to_string(), "text": text}))
            }
        };
        self.open()?.0.announce(&name, &arguments)?;
        let outcome = match request {
            Request::Tool { name, arguments } => self.tool(&name, arguments).await,
            Request::Ask { prompt, material, schema } => {
                self.ask(&prompt, &material, schema.as_ref()).await.map(Vec::from)
            }
            Request::Send { target, text } => self.send(target.parse()?, &text).map(|()| Vec::new()),
        };
        let (said, shown) = match &outcome {
            Ok(bytes) => {
                ("ok".to_owned(), ToolOutput::text(String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 16)])))
            }
            Err(error) => (clip::line(&format!("{error:#}"), 200), ToolOutput::failure(format!("{error:#}"))),
        };
        self.log.calls.push(
            self.home
                .config
                .secrets
                .mask(&format!("{name} {}: {said}", clip::line(&arguments.to_string(), 200)))
                .into_owned(),
        );
        self.open()?.0.answer(&shown)?;
        outcome
    }

    pub fn finish(self) -> Log {
        let session = self.opened.as_ref().map(|(turn, _)| turn.context.session.id.clone());
        Log { usage: self.budget.usage(), session, ..self.log }
    }

    fn open(&mut self) -> Result<&mut (DirectTurn, Arc<Sandbox>)> {
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => {
                let workdir = self.copy.clone().unwrap_or(self.place.workdir.clone());
                let session = self.home.journal.create_session(&NewSession { workdir, ..self.journal_as.clone() })?;
                let home = if self.reach.hosts.is_some() {
                    confined(&self.home, self.copy.as_ref().map(|_| &self.place.workdir))
                } else {
                    self.home.clone()
                };
                let context = ToolContext::plain(&home, &session, &self.meter, self.link.clone())?;
                let sandbox = context.sandbox.clone();
                let mut registry = Registry::default();
                tools::register(&context, &mut registry)?;
                let tools = registry.tools.only(|_, traits| traits.for_scripts != ForScripts::No);
                let options = TurnOptions {
                    link: self.link.clone(),
                    cancel: self.cancel.clone(),
                    budget: self.budget.clone(),
                    parent: None,
                };
                (DirectTurn::begin(&home, &self.meter, tools, session, &self.title, options)?, sandbox)
            }
        };
        Ok(self.opened.insert(opened))
    }

    /// Notes the first thing that the script tried and may not do, and gives it as an error's text.
    pub(super) fn overstep(&mut self, what: String) -> String {
        self.log.overstep.get_or_insert(what.clone());
        format!("refused: {what}")
    }

    async fn tool(&mut self, name: &str, mut arguments: Value) -> Result<Vec<u8>> {
        let found = self.open()?.0.context.agent.tools.get(name);
        let for_scripts = found.map_or(ForScripts::No, |(_, tool)| tool.traits().for_scripts);
        let is_local = for_scripts == ForScripts::InFolder;
        let kind = CallKind::of(name, &arguments);
        if is_local && let Some(copy) = &self.copy {
            let [real, copy] =
                [&self.place.workdir, copy].map(|folder| json!(folder).to_string().trim_matches('"').to_owned());
            arguments = arguments.to_string().replace(&real, &copy).parse()?;
        }
        let (turn, sandbox) = self.open()?;
        let arguments = turn.checked(name, &arguments)?;
        let context = turn.context.clone();
        let sandbox = sandbox.clone();
        let (_, tool) = context.agent.tools.get(name).context("there is no such tool")?;
        if kind == CallKind::Download {
            let urls: Vec<_> = arguments["urls"]
                .as_array()
                .into_iter()
                .flatten()
                .chain([&arguments["url"]])
                .filter_map(Value::as_str)
                .collect();
            let [url] = urls[..] else { bail!("in a script, give one URL at a time: the result is its download") };
            return self.download(url).await;
        }
        if let Some(path) = arguments["path"]
            .as_str()
            .filter(|_| kind == CallKind::FileRead && arguments.as_object().is_some_and(|given| given.len() == 1))
        {
            return read_whole(&self.home.config, &sandbox.readable(path)?)
                .with_context(|| format!("cannot read {path}"));
        }
        let only_reads = for_scripts == ForScripts::Outside && tool.effect(&arguments) == Effect::Read;
        if !is_local && !only_reads && !self.reach.effects {
            if self.copy.is_none() {
                bail!(self.overstep(format!("it used {name}, which was never proven")));
            }
            self.log.captured.insert(name.to_owned());
            return Ok(Vec::new());
        }
        let output = tool.call(arguments, &context).await?;
        let text = self.home.config.secrets.mask(&output.text).into_owned();
        ensure!(!output.failed, "{text}");
        self.log.reads.extend((!is_local).then(|| text.clone()));
        Ok(text.into())
    }

    async fn ask(&mut self, prompt: &str, material: &str, schema: Option<&Value>) -> Result<String> {
        let text = [prompt, material].join("\n\n").trim().to_owned();
        ensure!((1..=LARGEST_QUESTION).contains(&text.len()), "a question holds 1 to {LARGEST_QUESTION} bytes");
        self.open()?.0.take_step()?;
        let answer = self.consult("ask", include_str!("ask.md"), &text, schema).await;
        let answer = answer.inspect_err(|error| self.log.outage = Some(format!("{error:#}")))?;
        let answer = match schema {
            Some(schema) => json_in(&answer)
                .filter(|value| fits(value, schema))
                .context("the model's answer does not fit the schema")?
                .to_string(),
            None => answer.trim().to_owned(),
        };
        let answer = self.home.config.secrets.mask(&answer).into_owned();
        self.log.asks.push((text, answer.clone()));
        Ok(answer + "\n")
    }

    /// One model call, recorded under this desk's session.
    pub async fn consult(
        &mut self,
        purpose: &str,
        instructions: &str,
        text: &str,
        schema: Option<&Value>,
    ) -> Result<String> {
        let context = self.open()?.0.context.clone();
        self.meter
            .ask(Question {
                purpose,
                instructions: instructions.trim(),
                text,
                schema,
                max_output: None,
                turn: Some(&context),
            })
            .await
    }

    fn send(&mut self, target: Target, text: &str) -> Result<()> {
        if self.reach.recipients.as_ref().is_some_and(|recipients| !recipients.contains(&target)) {
            bail!(self.overstep(format!("it sent to {target}, which is not one of the job's recipients")));
        }
        target.check(&self.home.config.settings)?;
        ensure!(self.log.sends.len() < MOST_SENDS, "a run sends at most {MOST_SENDS} messages");
        ensure!(!text.trim().is_empty(), "the message is empty");
        self.log.sends.push((target, self.home.config.secrets.mask(text).into_owned()));
        Ok(())
    }
}

/// The home with no network for commands, whatever its mode. Given the `real` folder of a rehearsal, that is hidden
/// and nothing else is writable.
pub fn confined(home: &OpenHome, real: Option<&PathBuf>) -> OpenHome {
    home.adjusted(|settings| {
        settings.sandbox.mode = settings.sandbox.mode.min(Mode::Workspace);
        settings.sandbox.network = false;
        if let Some(real) = real {
            settings.sandbox.writable.clear();
            settings.sandbox.hidden.push(real.clone());
        }
    })
}

fn read_whole(config: &Config, path: &std::path::Path) -> Result<Vec<u8>> {
    let file = path.metadata()?;
    ensure!(file.is_file() && file.len() <= LARGEST_FILE, "it is not a file of at most {} MB", LARGEST_FILE >> 20);
    Ok(String::from_utf8(std::fs::read(path)?)
        .map_or_else(|binary| binary.into_bytes(), |text| config.secrets.mask(&text).as_bytes().to_vec()))
}
