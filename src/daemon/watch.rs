//! Takes up hand edits to settings, skills, roles and memory. A broken one is reported, and the last good state kept.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use habitus_config::{Home, atomic};
use habitus_memory::facts::Target;
use habitus_memory::{OWNER, Scope};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;

use super::Daemon;
use crate::faults;
use crate::home::OpenHome;
use crate::tools::{memory, roles, skills};

/// Editors save in several steps.
const SETTLE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Area {
    Settings,
    Skills,
    Roles,
    Memory,
}

fn watched(paths: &Home) -> Vec<(Area, PathBuf)> {
    let settings = [paths.config_file(), paths.env_file()];
    let folders = [paths.skills(), paths.roles(), paths.memories()];
    let own = settings
        .map(|file| (Area::Settings, file))
        .into_iter()
        .chain([Area::Skills, Area::Roles, Area::Memory].into_iter().zip(folders));
    // Files kept in a dotfiles repository change at the far end of their links.
    own.flat_map(|(area, path)| {
        [path.canonicalize().ok(), Some(path)].into_iter().flatten().map(move |path| (area, path))
    })
    .collect()
}

/// Is watching by the time it returns, and goes on for as long as the future is polled.
pub fn start(daemon: Daemon) -> impl Future<Output = ()> {
    let home = daemon.host().home;
    let (sender, mut changes) = mpsc::unbounded_channel();
    let watcher = faults::track(&home, "watching for edits", watch(&home.config.paths, sender));
    faults::track(&home, "settings", keep_copy(&home.config.paths, &home.config.paths.config_file()));
    async move {
        let _watcher = watcher;
        let mut areas = BTreeSet::from([Area::Skills, Area::Roles, Area::Memory]);
        loop {
            let daemon = daemon.clone();
            let _ =
                tokio::task::spawn_blocking(move || areas.into_iter().for_each(|area| take_up(&daemon, area))).await;
            let Some(first) = changes.recv().await else { return std::future::pending().await };
            tokio::time::sleep(SETTLE).await;
            areas = std::iter::once(first).chain(std::iter::from_fn(|| changes.try_recv().ok())).collect();
        }
    }
}

fn watch(paths: &Home, changes: mpsc::UnboundedSender<Area>) -> Result<RecommendedWatcher> {
    [paths.skills(), paths.roles(), paths.memories()].iter().try_for_each(std::fs::create_dir_all)?;
    let places = watched(paths);
    let known = places.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
        let touched = known
            .iter()
            .filter(|(_, place)| event.need_rescan() || event.paths.iter().any(|path| path.starts_with(place)));
        for (area, _) in touched {
            let _ = changes.send(*area);
        }
    })?;
    for (area, place) in &places {
        // Editors replace a file rather than write to it, so it is its folder that is watched.
        let watching = match (area, place.parent()) {
            (Area::Settings, Some(folder)) => watcher.watch(folder, RecursiveMode::NonRecursive),
            _ => watcher.watch(place, RecursiveMode::Recursive),
        };
        watching.with_context(|| format!("cannot watch {}; restart the daemon after editing it", place.display()))?;
    }
    Ok(watcher)
}

fn take_up(daemon: &Daemon, area: Area) {
    let home = daemon.host().home;
    match area {
        Area::Settings => faults::track(&home, "settings", reload(daemon, &home)),
        Area::Skills => faults::track(&home, "skills", skills::problems(&home, None).and_then(all_well)),
        Area::Roles => faults::track(&home, "roles", all_well(check_roles(&home.config.paths))),
        Area::Memory => faults::track(&home, "memory", take_in_memory(&home)),
    };
}

fn reload(daemon: &Daemon, home: &OpenHome) -> Result<()> {
    daemon.replace_home(home.reload().context("the last good settings stay in force")?);
    tracing::info!("settings reloaded");
    keep_copy(&home.config.paths, &home.config.paths.config_file())
}

pub(super) fn take_in_memory(home: &OpenHome) -> Result<()> {
    let facts = memory::facts(home);
    Target::BOTH.into_iter().try_for_each(|target| facts.take_in_edits(&Scope::person(OWNER), target))
}

fn check_roles(paths: &Home) -> Vec<String> {
    let checked = roles::in_folder(&paths.roles())
        .into_iter()
        .map(|(_, file)| roles::read(&file).and_then(|_| keep_copy(paths, &file)));
    checked.filter_map(|outcome| Some(format!("{:#}", outcome.err()?))).collect()
}

fn keep_copy(paths: &Home, file: &Path) -> Result<()> {
    atomic::write_private(&paths.last_good(file), std::fs::read(file).unwrap_or_default())
}

fn all_well(problems: Vec<String>) -> Result<()> {
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
