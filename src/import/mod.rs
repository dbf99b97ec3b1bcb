//! Moving in from Hermes Agent. Its home is only ever read, and each thing in it is brought over once.

mod history;
mod jobs;
mod memory;
mod models;
mod platforms;
mod report;
mod sessions;
mod settings;
mod skills;
mod source;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use habitus_config::atomic::Lock;
use habitus_store::Db;
use report::Kind;
pub use report::Report;
use rusqlite::{OptionalExtension, params};
use source::Hermes;
pub use source::{is_home, usual_home};

use crate::home::OpenHome;

#[derive(Default)]
pub struct Options {
    pub dry_run: bool,
    /// The owner's ids on chat platforms, for where that cannot be told.
    pub owners: Vec<String>,
}

struct Import {
    home: OpenHome,
    from: Hermes,
    options: Options,
    report: Report,
    /// By their names in Hermes.
    platforms: BTreeMap<String, platforms::Carried>,
}

enum Fate {
    Brought,
    AlreadyHere,
}

pub fn hermes(home: &OpenHome, folder: &Path, options: Options) -> Result<Report> {
    let from = Hermes::open(folder)?;
    ensure!(
        !home.config.paths.root().starts_with(&from.root),
        "{} is, or holds, the Habitus home; name the folder of Hermes",
        from.root.display()
    );
    let _lock = Lock::acquire(&home.config.paths.locks().join("import.lock"))?;
    let report = Report::new(&from.root, options.dry_run);
    let mut import = Import { home: home.clone(), from, options, report, platforms: BTreeMap::new() };
    import.models();
    import.platforms();
    import.general_settings();
    import.variables();
    // From here on the new keys are masked, and the new gateways and folders of skills are known.
    import.home = home.reload()?;
    import.soul();
    import.memories();
    let skills = import.part(Kind::Skills, "skills", Import::skills).unwrap_or_default();
    import.part(Kind::Jobs, jobs::FILE, |import| import.jobs(&skills));
    import.part(Kind::Sessions, sessions::FILE, Import::sessions);
    import.list_the_rest();
    import.report.mask(|text| import.home.config.secrets.mask(&import.from.secrets.mask(text)).into_owned());
    Ok(import.report)
}

/// Whether anything has ever been brought over from this folder.
pub fn was_imported(db: &Db, folder: &Path) -> Result<bool> {
    let source = folder.canonicalize()?.display().to_string();
    db.read(|connection| Ok(connection.prepare("SELECT 1 FROM imports WHERE source = ?")?.exists([source])?))
}

impl Import {
    /// A part that cannot be read is listed, and does not stop the others.
    fn part<T>(&mut self, kind: Kind, name: &str, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        work(self).inspect_err(|error| self.report.leave(kind, name, format!("{error:#}"))).ok()
    }

    /// Brings one thing over, unless an earlier run did. In a dry run, `bring` must only check.
    fn carry(&mut self, kind: Kind, name: &str, key: &str, bring: impl FnOnce(&mut Self) -> Result<Fate>) -> bool {
        let fate = self.part(kind, name, |import| {
            if import.became(kind, key)?.is_some() {
                return Ok(Fate::AlreadyHere);
            }
            let fate = bring(import)?;
            import.remember(kind, [(key, if kind == Kind::Jobs { name } else { "" })])?;
            Ok(fate)
        });
        fate.map(|fate| self.report.add(kind, name, fate)).is_some()
    }

    fn became(&self, kind: Kind, key: &str) -> Result<Option<String>> {
        let sql = "SELECT became FROM imports WHERE source = ? AND kind = ? AND key = ?";
        let values = params![self.report.source, kind.name(), key];
        self.home
            .db
            .read(|connection| Ok(connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?))
    }

    fn remember<'a>(&self, kind: Kind, things: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        self.unless_dry(|| {
            self.home.db.write(|transaction| {
                let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO imports VALUES (?, ?, ?, ?)")?;
                for (key, became) in things {
                    insert.execute([&self.report.source, kind.name(), key, became])?;
                }
                Ok(())
            })
        })
    }

    fn unless_dry(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.options.dry_run { Ok(()) } else { write() }
    }
}
