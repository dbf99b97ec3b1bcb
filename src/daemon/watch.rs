//! Takes up hand edits to settings, skills, roles and memory. A broken one is reported, and the last good state kept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use habitus_config::Home;
use habitus_memory::facts::Target;
use habitus_memory::{OWNER, Scope};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc;

use super::Daemon;
use super::reload::{SETTLE, keep_last_good_copy};
use crate::faults;
use crate::home::OpenHome;
use crate::tools::{memory, roles, skills};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Area {
    Settings,
    Skills,
    Roles,
    Memory,
}

fn watched(paths: &Home) -> Vec<(Area, PathBuf)> {
    let mut places = vec![
        (Area::Settings, paths.config_file()),
        (Area::Settings, paths.env_file()),
        (Area::Skills, paths.skills()),
        (Area::Roles, paths.roles()),
        (Area::Memory, paths.memories()),
    ];
    // Files kept in a dotfiles repository change at the far end of their links.
    for (area, path) in places.clone() {
        if let Ok(real) = path.canonicalize() {
            places.push((area, real));
        }
    }
    places
}

/// Is watching by the time it returns, and goes on for as long as the future is polled.
pub async fn start(daemon: Daemon) -> impl Future<Output = ()> {
    let home = daemon.server.home();
    let (sender, mut changes) = mpsc::unbounded_channel();
    let watcher = faults::track(&home, "watching for edits", watch(&home.config.paths, sender));
    // They may have been edited since the daemon read them.
    daemon.reload_settings().await;
    async move {
        let _watcher = watcher;
        let mut areas = BTreeSet::from([Area::Skills, Area::Roles, Area::Memory]);
        loop {
            for area in areas {
                take_up(&daemon, area).await;
            }
            let Some(first) = changes.recv().await else { return std::future::pending().await };
            tokio::time::sleep(SETTLE).await;
            areas = BTreeSet::from([first]);
            while let Ok(area) = changes.try_recv() {
                areas.insert(area);
            }
        }
    }
}

fn watch(paths: &Home, changes: mpsc::UnboundedSender<Area>) -> Result<RecommendedWatcher> {
    [paths.skills(), paths.roles(), paths.memories()].iter().try_for_each(std::fs::create_dir_all)?;
    let places = watched(paths);
    let known = places.clone();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
        for (area, place) in &known {
            if event.need_rescan() || event.paths.iter().any(|path| path.starts_with(place)) {
                let _ = changes.send(*area);
            }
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

async fn take_up(daemon: &Daemon, area: Area) {
    let (subject, check): (&str, fn(&OpenHome) -> Result<()>) = match area {
        Area::Settings => return daemon.reload_settings().await,
        Area::Skills => ("skills", check_skills),
        Area::Roles => ("roles", |home| check_roles(&home.config.paths)),
        Area::Memory => ("memory", take_in_memory),
    };
    let home = daemon.server.home();
    let _ = tokio::task::spawn_blocking(move || faults::track(&home, subject, check(&home))).await;
}

pub(super) fn take_in_memory(home: &OpenHome) -> Result<()> {
    let facts = memory::facts(home);
    Target::BOTH.into_iter().try_for_each(|target| facts.take_in_edits(&Scope::person(OWNER), target))
}

fn check_skills(home: &OpenHome) -> Result<()> {
    fail_on_any(skills::problems(home, None)?)
}

fn check_roles(paths: &Home) -> Result<()> {
    let mut problems = Vec::new();
    for (_, file) in roles::in_folder(&paths.roles()) {
        if let Err(error) = roles::read(&file).and_then(|_| keep_last_good_copy(paths, &file)) {
            problems.push(format!("{error:#}"));
        }
    }
    fail_on_any(problems)
}

fn fail_on_any(problems: Vec<String>) -> Result<()> {
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
