//! HTML and PDF are parsed in a child process, since hostile input can make a parser overflow its stack, take all
//! memory or never finish, and a thread can be saved from none of these.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::clip;
use pdf_extract::{Document, PlainTextOutput, output_doc_page};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use url::Url;

/// The first argument of the child; the format, the URL and the seconds it may use follow.
const MARKER: &str = "__parse";
const MEMORY_LIMIT: u64 = 1_500_000_000;
const TEXT_LIMIT: usize = 50_000_000;
const STACK_BYTES: usize = 64 << 20;
/// The child's status when it has written why the document cannot be read.
const UNREADABLE: u8 = 3;

/// Bounds the memory of all the parsers of a process together.
static RUNNING: Semaphore = Semaphore::const_new(2);

#[derive(Clone, Copy)]
pub enum Format {
    Html,
    Pdf,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Html => "HTML",
            Self::Pdf => "PDF",
        }
    }
}

pub async fn parse(format: Format, url: &Url, document: &[u8], limit: Duration) -> Result<String> {
    let _place = RUNNING.acquire().await?;
    // This name still leads to the running program after an upgrade has replaced its file.
    let program = if cfg!(target_os = "linux") { PathBuf::from("/proc/self/exe") } else { std::env::current_exe()? };
    let mut command = tokio::process::Command::new(program);
    command.args([MARKER, format.name(), url.as_str(), &limit.as_secs().to_string()]).env_clear().kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().context("cannot start the parser")?;
    let mut input = child.stdin.take().context("the parser has no input")?;
    // If the child dies before it has read everything, its status says so.
    let feed = async move { input.write_all(document).await.ok() };
    let finished = tokio::time::timeout(limit, async { tokio::join!(feed, child.wait_with_output()).1 }).await;

    let name = format.name();
    let output =
        finished.map_err(|_| anyhow!("the {name} could not be read in {} s (`web.timeout`)", limit.as_secs()))??;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    match output.status.code() {
        Some(0) => Ok(text),
        Some(code) if code == i32::from(UNREADABLE) => bail!("cannot read the {name}: {}", clip::line(&text, 300)),
        _ => bail!("cannot read the {name}: it is damaged, or too complex for the parser's limits"),
    }
}

/// `Some` if this process is only the child that `parse` starts.
pub fn run_parser_if_asked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    arguments.next().filter(|first| first == MARKER)?;
    let format = arguments.next()?;
    let url = arguments.next()?.parse().ok()?;
    let seconds = arguments.next()?.parse().ok()?;
    limit_this_process(seconds);
    let work = move || {
        let mut document = Vec::new();
        std::io::stdin().read_to_end(&mut document)?;
        let text = match format == Format::Pdf.name() {
            true => pdf_text(&document)?,
            false => super::html::main_content(&String::from_utf8_lossy(&document), &url),
        };
        ensure!(text.len() <= TEXT_LIMIT, "its text is over the limit of {} MB", TEXT_LIMIT / 1_000_000);
        Ok(text)
    };
    let (text, status) = match std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(|work| work.join()) {
        Ok(Ok(Ok(text))) => (text, 0),
        Ok(Ok(Err::<_, anyhow::Error>(error))) => (format!("{error:#}"), UNREADABLE),
        _ => return Some(ExitCode::FAILURE),
    };
    Some(std::io::stdout().write_all(text.as_bytes()).map_or(ExitCode::FAILURE, |()| status.into()))
}

/// The limit on CPU time ends a parser whose parent was killed.
fn limit_this_process(seconds: u64) {
    for (resource, most) in [(libc::RLIMIT_AS, MEMORY_LIMIT), (libc::RLIMIT_CPU, seconds + 1), (libc::RLIMIT_CORE, 0)] {
        // SAFETY: the pointer is valid for the call. It fails if a lower limit is already in force, which is as good.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) };
    }
}

fn pdf_text(bytes: &[u8]) -> Result<String> {
    let mut document = Document::load_mem(bytes).context("it is damaged")?;
    if document.is_encrypted() {
        document.decrypt("").ok().context("it needs a password")?;
    }
    let read_page = |number: u32| {
        let mut text = String::new();
        let read =
            catch_unwind(AssertUnwindSafe(|| output_doc_page(&document, &mut PlainTextOutput::new(&mut text), number)));
        matches!(read, Ok(Ok(()))).then_some(text)
    };
    let pages: Vec<_> = document.get_pages().into_keys().map(|number| (number, read_page(number))).collect();
    let has_text = pages.iter().any(|(_, text)| text.as_ref().is_some_and(|text| !text.trim().is_empty()));
    ensure!(has_text, "no text can be drawn from it; it may be a scan");
    let show = |(number, text): &(u32, Option<String>)| {
        format!("[page {number}]\n{}", text.as_deref().unwrap_or("(this page cannot be read)").trim())
    };
    Ok(pages.iter().map(show).collect::<Vec<_>>().join("\n\n"))
}
