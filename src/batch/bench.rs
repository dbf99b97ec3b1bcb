//! Where tasks run: a throwaway home with the skills that they carry, and nothing of the owner's but the settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use habitus_config::settings::{Backend, MemoryProviderSettings};
use habitus_config::{Config, Home, Settings, clip, expand_tilde};
use habitus_sandbox::TempFolder;
use habitus_store::Db;
use tokio::sync::Mutex;

use crate::home::OpenHome;
use crate::link::Attendance;
use crate::runtime::Host;
use crate::runtime::threads::raise_open_file_limit;
use crate::tools::skills;
use crate::workers::{PackedSkill, blocking};

/// A bench is replaced after this many tasks, so that nothing piles up in its database.
const MOST_USES: u32 = 1_000;
const MOST_KEPT: usize = 8;

/// Gives each set of skills a bench, which the tasks with that set share.
pub struct Workshop {
    host: Host,
    attendance: Attendance,
    /// Whether tasks run in the owner's own home instead.
    learn: bool,
    /// With their uses, the most recently used last.
    benches: Mutex<Vec<(Arc<Bench>, u32)>>,
}

pub struct Bench {
    pub(super) host: Host,
    pub(super) attendance: Attendance,
    skills: Vec<PackedSkill>,
    /// `None` for the owner's own home.
    scratch: Option<TempFolder>,
}

impl Workshop {
    pub fn new(host: Host, attendance: Attendance, learn: bool) -> Result<Self> {
        ensure!(
            host.home.config.settings.terminal.backend == Backend::Local,
            "each task needs a folder of its own, so terminal.backend must be local; run `habitus worker` on the other machine"
        );
        raise_open_file_limit();
        Ok(Self { host, attendance, learn, benches: Mutex::default() })
    }

    pub(super) async fn bench(&self, skills: &[PackedSkill]) -> Result<Arc<Bench>> {
        let host = self.host.clone();
        let attendance = self.attendance;
        if self.learn {
            return Ok(Arc::new(Bench { host, attendance, skills: Vec::new(), scratch: None }));
        }
        let mut benches = self.benches.lock().await;
        let (bench, uses) = match benches.iter().position(|(bench, _)| bench.skills == skills) {
            Some(at) => benches.remove(at),
            None => {
                let skills = skills.to_vec();
                (Arc::new(blocking(move || Bench::new(&host, attendance, skills)).await?), 0)
            }
        };
        benches.extend((uses < MOST_USES).then(|| (bench.clone(), uses + 1)));
        if benches.len() > MOST_KEPT {
            benches.remove(0);
        }
        Ok(bench)
    }
}

impl Bench {
    fn new(owners: &Host, attendance: Attendance, skills: Vec<PackedSkill>) -> Result<Self> {
        let scratch = TempFolder::new(&owners.home.config.paths)?;
        let paths = Home::at(scratch.path())?;
        let db = Db::in_memory()?;
        for PackedSkill { name, files } in &skills {
            let is_name = Path::new(name).file_name() == Some(name.as_ref());
            ensure!(is_name, "`{}` is not a skill's name", clip::line(name, 80));
            files.unpack(&paths.skills().join(name))?;
        }
        let settings = Arc::new(shut_off(&owners.home.config));
        let home = OpenHome::new(Config { paths, settings, ..owners.home.config.clone() }, db);
        let library = skills::library(&home, None);
        library.refresh()?;
        skills.iter().try_for_each(|skill| library.require(&skill.name).map(drop))?;
        // The owner's meter keeps the spending on their record, and under their daily caps.
        let mut host = Host::new(home, true);
        host.meter = owners.meter.clone();
        Ok(Self { host, attendance, skills, scratch: Some(scratch) })
    }

    pub(super) fn is_owners(&self) -> bool {
        self.scratch.is_none()
    }

    /// A place for a working folder that is hidden from other tasks.
    pub(super) fn private_folder(&self) -> PathBuf {
        self.host.home.config.paths.jobs().join(uuid::Uuid::new_v4().simple().to_string())
    }
}

/// The owner's settings, less whatever leads to their memory and skills.
fn shut_off(owners: &Config) -> Settings {
    let mut settings = Settings::clone(&owners.settings);
    let paths = &owners.paths;
    settings.learning.enabled = false;
    settings.memory.provider = MemoryProviderSettings::default();
    settings.mcp.retain(|name, _| owners.settings.memory.provider.server.as_ref() != Some(name));
    settings.skills.folders.clear();
    settings.skills.project = false;
    settings.skills.bundled = false;
    settings.skills.hints = false;

    // The sandbox hides the home that it is given, which is now another.
    let sandbox = &mut settings.sandbox;
    let is_outside =
        |path: &PathBuf| !expand_tilde(path).canonicalize().is_ok_and(|real| real.starts_with(paths.root()));
    sandbox.readable.retain(is_outside);
    sandbox.writable.retain(is_outside);
    let parts =
        [paths.env_file(), paths.config_file(), paths.database(), paths.soul_file(), paths.memories(), paths.roles()];
    sandbox.hidden.extend([paths.root().to_owned(), paths.skills()].into_iter().chain(parts));
    let logins = [&settings.workers.credentials_file, &settings.workers.key_file];
    sandbox.hidden.extend(logins.into_iter().flatten().map(|path| paths.root().join(expand_tilde(path))));
    settings
}
