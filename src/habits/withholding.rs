//! Keeps a habit's script from the agent that it is being proven against. An agent that copied the script would agree
//! with it whatever it did. The sandbox hides the files; this covers the tool that shows skills.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use habitus_memory::ToolSpec;
use serde_json::Value;

use super::{Habit, Task, wording};
use crate::agent::{Effect, Tool, ToolOutput, Toolbox, Traits, TurnContext};
use crate::tools::call::CallKind;
use crate::tools::{Registry, ToolContext};

pub fn register(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    let Some(task) = Task::attached_to(&context.home.journal, &context.session)? else { return Ok(()) };
    let Some(skill) = Habit::skill_for(&context.home, &task)? else { return Ok(()) };
    let viewers = registry.tools.only(|name, _| CallKind::of(name, &Value::Null) == CallKind::SkillView);
    for (spec, viewer) in viewers.names().filter_map(|name| viewers.get(name)) {
        registry.tools.add(ViewWithoutScripts {
            skill: skill.name.clone(),
            spec: spec.clone(),
            traits: viewer.traits(),
            viewers: viewers.clone(),
        });
    }
    Ok(())
}

/// Takes the place of a tool that shows skills, and passes on every call that is not for this skill's scripts.
struct ViewWithoutScripts {
    skill: String,
    spec: ToolSpec,
    traits: Traits,
    viewers: Toolbox,
}

#[async_trait]
impl Tool for ViewWithoutScripts {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::Read
    }

    async fn call(&self, given: Value, turn: &TurnContext) -> Result<ToolOutput> {
        // The viewer takes a file in several spellings, so all of the arguments are searched.
        let asked = given.to_string().to_lowercase();
        let asks_for_scripts = asked.contains("scripts") && asked.contains(&self.skill);
        ensure!(!asks_for_scripts, wording("withheld", &[]));
        let (_, viewer) = self.viewers.get(&self.spec.name).context("there is no tool that shows skills")?;
        viewer.call(given, turn).await
    }
}
