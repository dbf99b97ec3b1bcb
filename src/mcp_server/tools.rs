//! The tools that the server offers, and what each declares about itself. Their wording is in `tools.md`.

use habitus_config::template::section;
use rmcp::model::{Tool, ToolAnnotations};

use crate::agent::spec_from_markdown;

pub const WORDING: &str = include_str!("tools.md");

/// What the owner can let the other agent do besides reading.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Allow {
    /// Add, replace and remove facts
    Memory,
    /// Run habits
    Habits,
}

impl Allow {
    /// As it is given to `--allow`.
    pub(super) fn option_value(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Habits => "habits",
        }
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    ListSkills,
    ViewSkill,
    ListHabits,
    ShowMemory,
    SearchSessions,
    WriteMemory,
    RunHabit,
}

pub struct ServedTool {
    pub name: &'static str,
    pub operation: Operation,
    /// `None` for a tool that only reads, which is always offered.
    pub needs: Option<Allow>,
    /// Whether it may act on the world outside the home.
    acts_outside: bool,
}

pub static TOOLS: [ServedTool; 7] = [
    ServedTool::reading("skills_list", Operation::ListSkills),
    ServedTool::reading("skill_view", Operation::ViewSkill),
    ServedTool::reading("habits_list", Operation::ListHabits),
    ServedTool::reading("memory_show", Operation::ShowMemory),
    ServedTool::reading("session_search", Operation::SearchSessions),
    ServedTool { name: "memory", operation: Operation::WriteMemory, needs: Some(Allow::Memory), acts_outside: false },
    ServedTool { name: "skill_run", operation: Operation::RunHabit, needs: Some(Allow::Habits), acts_outside: true },
];

impl ServedTool {
    const fn reading(name: &'static str, operation: Operation) -> Self {
        Self { name, operation, needs: None, acts_outside: false }
    }

    pub fn describe(&self) -> Tool {
        let spec = spec_from_markdown(self.name, section(WORDING, self.name));
        let schema = spec.parameters.as_object().cloned().unwrap_or_default();
        let hints = ToolAnnotations::new().read_only(self.needs.is_none()).open_world(self.acts_outside);
        Tool::new(self.name, spec.description, schema).annotate(hints)
    }
}
