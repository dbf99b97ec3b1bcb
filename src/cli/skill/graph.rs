//! `skill graph`, as text, JSON, DOT or Mermaid.

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use habitus_config::clip;
use habitus_memory::facts::Facts;
use habitus_memory::{OWNER, Scope};
use habitus_skills::graph::{Kind, SkillEdge};
use serde::Serialize;

use super::{SkillContext, counted};
use crate::cli::output::Output;

const MEMORIES_PER_KIND: usize = 3;

#[derive(Args)]
pub struct Arguments {
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Show the N kinds with the most tasks
    #[arg(long, default_value_t = 100, value_name = "N")]
    limit: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Dot,
    Mermaid,
}

#[derive(Default, Serialize)]
struct Diagram {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    #[serde(skip)]
    drawn: HashSet<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum NodeType {
    Kind,
    Skill,
    Tool,
    Memory,
}

#[derive(Serialize)]
struct Node {
    id: String,
    r#type: NodeType,
    label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks: Option<u32>,
}

/// From a kind to a skill, a tool or a memory.
#[derive(Serialize)]
struct Edge {
    from: String,
    to: String,
    label: String,
    #[serde(flatten)]
    outcomes: Option<SkillEdge>,
}

pub(super) fn run(context: &SkillContext, arguments: &Arguments) -> Result<ExitCode> {
    let mut diagram = Diagram::default();
    for kind in context.library.graph().kinds(arguments.limit)? {
        diagram.add(context, kind)?;
    }
    let output = Output { json: context.output.json || arguments.format == Format::Json };
    output.print(&diagram, || match arguments.format {
        Format::Dot => diagram.dot(),
        Format::Mermaid => diagram.mermaid(),
        Format::Text | Format::Json => diagram.text(),
    })
}

impl Diagram {
    fn add(&mut self, context: &SkillContext, kind: Kind) -> Result<()> {
        let graph = context.library.graph();
        let home = &context.home;
        let from = format!("kind:{}", kind.id);
        let facts = Facts::new(&home.config.paths, &home.db, &home.config.settings.memory);
        let memories = facts.related(&Scope::person(OWNER), &kind.label, MEMORIES_PER_KIND)?;
        self.nodes.push(Node { id: from.clone(), r#type: NodeType::Kind, label: kind.label, tasks: Some(kind.tasks) });
        let mut join = |r#type: NodeType, key: &str, name: &str, label: String, outcomes| {
            let id = format!("{}:{key}", r#type.name());
            if self.drawn.insert(id.clone()) {
                self.nodes.push(Node { id: id.clone(), r#type, label: clip::line(name, 100), tasks: None });
            }
            self.edges.push(Edge { from: from.clone(), to: id, label, outcomes });
        };
        for edge in graph.skills_of(kind.id)? {
            let name = context.library.by_id(edge.skill)?.name;
            let uses = format!("{}, {} worked, {} failed", counted(edge.uses, "use"), edge.successes, edge.failures);
            let parts = [edge.learned.then(|| "learned here".to_owned()), (edge.uses > 0).then_some(uses)];
            join(NodeType::Skill, &name, &name, parts.into_iter().flatten().collect::<Vec<_>>().join("; "), Some(edge));
        }
        for (tool, tasks) in graph.tools_of(kind.id)? {
            join(NodeType::Tool, &tool, &tool, counted(tasks, "task"), None);
        }
        for fact in memories {
            join(NodeType::Memory, &fact.id.to_string(), &fact.text, "related".to_owned(), None);
        }
        Ok(())
    }

    fn text(&self) -> String {
        if self.nodes.is_empty() {
            return "The graph is empty. It grows as the agent works.".to_owned();
        }
        let places = self.places();
        let mut edges = self.edges.iter().peekable();
        let mut text = String::new();
        for (kind, tasks) in self.nodes.iter().filter_map(|node| Some((node, node.tasks?))) {
            let has_no_skill = edges.peek().is_none_or(|edge| edge.from != kind.id || edge.outcomes.is_none());
            text += &format!(
                "{} ({}{})\n",
                kind.label,
                counted(tasks, "task"),
                if has_no_skill { ", no skill" } else { "" }
            );
            while let Some(edge) = edges.next_if(|edge| edge.from == kind.id) {
                let node = &self.nodes[places[edge.to.as_str()]];
                text += &format!("  {:<6}  {} ({})\n", node.r#type.name(), node.label, edge.label);
            }
        }
        text
    }

    fn dot(&self) -> String {
        let quote =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"));
        let node = |node: &Node| {
            let shape = node.r#type.dot_shape();
            format!("  {} [label={}, shape={shape}];\n", quote(&node.id), quote(&node.label))
        };
        let edge =
            |edge: &Edge| format!("  {} -> {} [label={}];\n", quote(&edge.from), quote(&edge.to), quote(&edge.label));
        let lines: String = self.nodes.iter().map(node).chain(self.edges.iter().map(edge)).collect();
        format!("digraph habitus {{\n  rankdir=LR;\n{lines}}}")
    }

    fn mermaid(&self) -> String {
        let escape = |c: char| match c.is_alphanumeric() || " ,.-_".contains(c) || !c.is_ascii() {
            true => c.to_string(),
            false => format!("#{};", u32::from(c)),
        };
        // Mermaid rejects an empty label.
        let quote = |text: &str| format!("\"{} \"", text.chars().map(escape).collect::<String>());
        let places = self.places();
        let node = |(place, node): (usize, &Node)| {
            let (open, close) = node.r#type.mermaid_brackets();
            format!("  n{place}{open}{}{close}\n", quote(&node.label))
        };
        let edge =
            |edge: &Edge| format!("  n{} -->|{}| n{}\n", places[&*edge.from], quote(&edge.label), places[&*edge.to]);
        let lines: String = self.nodes.iter().enumerate().map(node).chain(self.edges.iter().map(edge)).collect();
        format!("flowchart LR\n{lines}")
    }

    fn places(&self) -> std::collections::HashMap<&str, usize> {
        self.nodes.iter().enumerate().map(|(place, node)| (node.id.as_str(), place)).collect()
    }
}

impl NodeType {
    fn name(self) -> &'static str {
        match self {
            Self::Kind => "kind",
            Self::Skill => "skill",
            Self::Tool => "tool",
            Self::Memory => "memory",
        }
    }

    fn dot_shape(self) -> &'static str {
        match self {
            Self::Kind => "box",
            Self::Skill => "ellipse",
            Self::Tool => "hexagon",
            Self::Memory => "note",
        }
    }

    fn mermaid_brackets(self) -> (&'static str, &'static str) {
        match self {
            Self::Kind => ("[", "]"),
            Self::Skill => ("([", "])"),
            Self::Tool => ("{{", "}}"),
            Self::Memory => ("[(", ")]"),
        }
    }
}
