//! The programs, variables and systems that a skill says it needs, in each of the common spellings.

use std::os::unix::fs::PermissionsExt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_yaml::Value;

use super::{Document, is_true, scalar};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "SkillNeeds")]
pub struct Needs {
    pub programs: Vec<String>,
    pub variables: Vec<String>,
    /// Any one of these will do; none means any.
    pub platforms: Vec<String>,
    /// The agent's tools, or sets of them.
    #[serde(default)]
    pub tools: Vec<String>,
}

impl Document {
    pub fn needs(&self) -> Needs {
        let gather = |paths: &[&str]| {
            let at = |path: &&str| {
                let mut keys = path.split('.');
                let first = self.field(keys.next()?)?;
                keys.try_fold(first, |value, key| value.get(key))
            };
            let mut names: Vec<String> = paths.iter().filter_map(at).flat_map(names).collect();
            names.sort();
            names.dedup();
            names
        };
        Needs {
            programs: gather(&["requires-programs", "prerequisites.commands", "openclaw.requires.bins"]),
            variables: gather(&[
                "requires-variables",
                "prerequisites.env_vars",
                "required-environment-variables",
                "openclaw.requires.env",
            ]),
            platforms: gather(&["platforms"]),
            tools: gather(&["requires-tools", "hermes.requires_tools", "hermes.requires_toolsets"]),
        }
    }
}

fn names(value: &Value) -> Vec<String> {
    match value {
        Value::Sequence(items) => items.iter().flat_map(names).collect(),
        Value::Mapping(_) if value.get("optional").is_some_and(is_true) => Vec::new(),
        Value::Mapping(_) => value.get("name").map(names).unwrap_or_default(),
        _ => {
            let text = scalar(value).unwrap_or_default();
            let is_name = |word: &&str| {
                (1..=64).contains(&word.len()) && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.+".contains(c))
            };
            text.split([' ', ',']).filter(is_name).map(str::to_owned).collect()
        }
    }
}

impl Needs {
    /// What is lacking now, such as "the program jq". It is never stored, so installing it ends the warning.
    pub fn missing(&self, is_set: impl Fn(&str) -> bool) -> Vec<String> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = |program: &str| {
            let mut files = std::env::split_paths(&path).filter_map(|folder| folder.join(program).metadata().ok());
            files.any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        };
        let mut missing = Vec::new();
        for name in self.programs.iter().filter(|name| !is_installed(name)) {
            missing.push(format!("the program {name}"));
        }
        for name in self.variables.iter().filter(|name| !is_set(name)) {
            missing.push(format!("the variable {name}"));
        }
        // Some authors list agents under `platforms`, which says nothing about the system.
        let systems = self.platforms.iter().map(|name| name.to_lowercase().replace("darwin", "macos"));
        let systems: Vec<String> = systems.filter(|name| ["linux", "macos", "windows"].contains(&&**name)).collect();
        if !systems.is_empty() && !systems.iter().any(|name| name == std::env::consts::OS) {
            missing.push(systems.join(" or "));
        }
        missing
    }
}
