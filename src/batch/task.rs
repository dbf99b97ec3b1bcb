//! One line of a tasks file.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::{clip, expand_tilde};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const FORM: &str = r#"each line is like {"prompt": "What is 6 times 7?", "expect": "42"}"#;
const LONGEST_ID: usize = 200;
const MOST_SKILLS: usize = 20;
/// A field one slip away from these would be passed over in silence, and change the result.
const FIELDS: [&str; 6] = ["prompt", "check", "expect", "files", "folder", "skills"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Task {
    pub prompt: String,
    pub check: Option<String>,
    pub expect: Option<String>,
    /// Text by path, written into its folder.
    pub files: BTreeMap<String, String>,
    /// Its folder starts as a copy of this one.
    pub folder: Option<PathBuf>,
    pub skills: Vec<String>,
    pub model: Option<String>,
    /// The line's other fields, which go into its result.
    pub extra: Map<String, Value>,
}

impl Task {
    pub fn can_be_judged(&self) -> bool {
        self.check.is_some() || self.expect.is_some()
    }

    /// Gives the line's id too, if it has one. A relative folder starts at `base`.
    pub fn parse(line: &str, base: &Path) -> Result<(Option<String>, Self)> {
        ensure!(!line.starts_with('['), "it opens a JSON list; put one task on each line, as `jq -c '.[]'` does");
        ensure!(line.starts_with('{'), "it is not a JSON object; {FORM}");
        let fields: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
            anyhow!("{}; {FORM}", clip::line(&error.to_string().replace(" at line 1 ", " at "), 200))
        })?;
        let mut id = None;
        let mut task = Self::default();
        for (given, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
            let name = given.trim().to_lowercase();
            let text = || match &value {
                Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
                Value::Number(number) => Ok(Some(number.to_string())),
                _ => Err(anyhow!("`{name}` must be text")),
            };
            match name.as_str() {
                "id" => id = text()?,
                "prompt" => task.prompt = text()?.unwrap_or_default(),
                "check" => task.check = text()?.map(|script| script.replace("\r\n", "\n")),
                "expect" | "expected" => task.expect = text()?,
                "model" => task.model = text()?,
                "folder" | "cwd" => task.folder = text()?.map(|folder| find_folder(base, &folder)).transpose()?,
                "skills" | "skill" if value.is_string() => task.skills = Vec::from_iter(text()?),
                "skills" | "skill" => {
                    task.skills = serde_json::from_value(value).ok().context("`skills` must be a list of names")?;
                }
                "files" => {
                    let form = r#"`files` must be like {"notes.txt": "its text"}"#;
                    task.files = serde_json::from_value(value).ok().context(form)?;
                }
                _ => {
                    if let Some(field) = field_one_slip_from(&name) {
                        bail!("`{}` is not a field; did you mean `{field}`?", clip::line(&given, 40));
                    }
                    task.extra.insert(given, value);
                }
            }
        }
        ensure!(!task.prompt.is_empty(), "it has no `prompt`; {FORM}");
        ensure!(task.skills.len() <= MOST_SKILLS, "a task has at most {MOST_SKILLS} skills");
        let fits = |id: &String| id.len() <= LONGEST_ID && !id.contains(char::is_control);
        ensure!(id.as_ref().is_none_or(fits), "`id` is at most {LONGEST_ID} bytes on one line");
        for path in task.files.keys() {
            let is_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
            let is_inside = Path::new(path).components().all(is_down) && Path::new(path).file_name().is_some();
            ensure!(is_inside, "`{}` in `files` is not a path inside the task's folder", clip::line(path, 80));
        }
        Ok((id, task))
    }
}

fn field_one_slip_from(name: &str) -> Option<&'static str> {
    FIELDS.into_iter().find(|field| strsim::osa_distance(clip::head(name, 20), field) == 1)
}

fn find_folder(base: &Path, given: &str) -> Result<PathBuf> {
    let path = base.join(expand_tilde(given.as_ref()));
    let real = path.canonicalize().ok().filter(|real| real.is_dir() && real.to_str().is_some());
    real.with_context(|| format!("there is no folder {}", clip::line(&path.to_string_lossy(), 200)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_to_a_line_panics_or_leads_a_file_out_of_its_folder() {
        let whole = r#"{"ID": 7, " Prompt": "é记", "files": {"a/./b": "x"}, "skill": "s", "expect": 42, "level": [1]}"#;
        let (id, task) = Task::parse(whole, Path::new("/")).unwrap();
        assert_eq!((id.unwrap(), task.prompt, task.expect.unwrap()), ("7".into(), "é记".into(), "42".into()));
        assert_eq!((task.skills, task.extra.len()), (vec!["s".to_owned()], 1));
        let mut random = fastrand::Rng::with_seed(6);
        let pieces = ['.', '/', '"', '记', '{', ',', '\\'];
        for _ in 0..5000 {
            let mut line: Vec<char> = whole.chars().collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..line.len());
                line[at] = pieces[random.usize(..pieces.len())];
            }
            if let Ok((_, task)) = Task::parse(&String::from_iter(line), Path::new("/")) {
                assert!(
                    task.files.keys().all(|path| !path.starts_with('/') && path.split('/').all(|part| part != ".."))
                );
            }
        }
    }
}
