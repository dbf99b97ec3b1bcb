//! The folders that hold skills, and walking them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use habitus_config::settings::SkillSettings;
use habitus_config::{Home, expand_tilde};

use super::{Problem, bundled};
use crate::files::{is_litter, is_within};
use crate::format::MAIN_FILE;
use crate::terms::stable_hash;

/// Levels of folders from a root to a skill.
const DEEPEST_SKILL: usize = 5;
/// `off` does what `skills.bundled: false` does.
const BUNDLED_VARIABLE: &str = "HABITUS_BUNDLED_SKILLS";
const PROJECT_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

pub struct Root {
    /// What the database calls it.
    pub key: String,
    pub folder: PathBuf,
    /// For a project's root, the project. No link may lead out of it.
    pub project: Option<PathBuf>,
}

/// The owner's own come first, so that a stranger's repository cannot replace one of their skills.
/// The bundled ones come last, so that they replace nobody's.
pub fn of(home: &Home, settings: &SkillSettings, workdir: Option<&Path>) -> Vec<Root> {
    let mut roots = vec![Root { key: String::new(), folder: home.skills(), project: None }];
    let mut add = |folder: PathBuf, project: Option<&Path>| {
        let folder = folder.canonicalize().unwrap_or(folder);
        if !roots.iter().any(|root| folder.starts_with(root.folder.canonicalize().as_ref().unwrap_or(&root.folder))) {
            roots.push(Root { key: folder.to_string_lossy().into(), folder, project: project.map(Path::to_owned) });
        }
    };
    for folder in &settings.folders {
        add(home.root().join(expand_tilde(folder)), None);
    }
    if let Some(workdir) = workdir.filter(|_| settings.project) {
        let top = workdir.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workdir);
        let levels = workdir.ancestors().take_while(|folder| folder.starts_with(top));
        let folders = levels.flat_map(|level| PROJECT_FOLDERS.map(|name| level.join(name)));
        folders.filter(|folder| folder.is_dir() && is_within(folder, top)).for_each(|folder| add(folder, Some(top)));
    }
    let is_off = |value: String| ["off", "false", "no", "0"].contains(&value.trim().to_lowercase().as_str());
    if settings.bundled && !std::env::var(BUNDLED_VARIABLE).is_ok_and(is_off) {
        roots.push(Root { key: bundled::ROOT.to_owned(), folder: home.skills().join(bundled::ROOT), project: None });
    }
    roots
}

impl Root {
    pub fn is_bundled(&self) -> bool {
        self.key == bundled::ROOT
    }

    pub fn problem(&self) -> Option<Problem> {
        let error = fs::read_dir(&self.folder).err()?;
        let is_new_home = (self.key.is_empty() || self.is_bundled()) && error.kind() == std::io::ErrorKind::NotFound;
        let cause = format!("{error}; check the folder, and `skills.folders` in config.yaml");
        (!is_new_home).then(|| Problem { path: self.folder.clone(), cause, fallback: false, outdated: false })
    }
}

/// Skill folders under a root, each as its path from the root and its stamp.
pub struct Walk {
    pub found: Vec<(String, i64)>,
    /// How many more entries it may look at.
    allowance: usize,
    pub complete: bool,
    /// Whether to enter folders whose names start with a dot.
    hidden: bool,
}

impl Walk {
    pub fn new(folder: &Path, allowance: usize, hidden: bool) -> Self {
        let mut walk = Self { found: Vec::new(), allowance, complete: true, hidden };
        walk.enter(folder, "", &mut folder.canonicalize().into_iter().collect());
        walk.found.sort();
        walk
    }

    /// `above` holds the real folders that led here, so that a link back to one is not followed.
    fn enter(&mut self, folder: &Path, prefix: &str, above: &mut Vec<PathBuf>) {
        let Ok(entries) = fs::read_dir(folder) else {
            self.complete &= !folder.exists();
            return;
        };
        for entry in entries.flatten() {
            let Some(allowance) = self.allowance.checked_sub(1) else {
                self.complete = false;
                return;
            };
            self.allowance = allowance;
            let Ok(name) = entry.file_name().into_string() else { continue };
            if (name.starts_with('.') && !self.hidden)
                || is_litter(&name)
                || entry.file_type().is_ok_and(|t| t.is_file())
            {
                continue;
            }
            let place = entry.path();
            let path = format!("{prefix}{name}");
            if let Some(stamp) = stamp(&place) {
                self.found.push((path, stamp));
            } else if above.len() < DEEPEST_SKILL
                && let Some(real) = place.canonicalize().ok().filter(|real| real.is_dir())
                && !above.iter().any(|folder| folder.starts_with(&real))
            {
                above.push(real);
                self.enter(&place, &format!("{path}/"), above);
                above.pop();
            }
        }
    }
}

/// A number that changes whenever the folder's SKILL.md does, or `None` if it has none.
pub fn stamp(folder: &Path) -> Option<i64> {
    let spellings = [MAIN_FILE, "skill.md", "Skill.md", "SKILL.MD", "Skill.MD", "skill.MD"];
    let file = spellings.iter().find_map(|name| folder.join(name).metadata().ok().filter(|file| !file.is_dir()))?;
    let parts = [file.size().cast_signed(), file.ino().cast_signed(), file.mtime(), file.ctime(), file.ctime_nsec()];
    Some(stable_hash(parts.into_iter().flat_map(i64::to_le_bytes)))
}
