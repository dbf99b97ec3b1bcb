// One skill: its text and files, its revisions, what it is worth, and its habit.

import { get, patch, path, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { ago, compact, decimal, duration, percent, shortDay } from "../core/format.js";
import { said, t } from "../core/i18n.js";
import { region } from "../core/live.js";
import {
  badge,
  button,
  card,
  code,
  empty,
  facts,
  figure,
  folded,
  heading,
  inline,
  meta,
  notice,
  stateBadge,
  tabs,
} from "../widgets/basics.js";
import { chart } from "../widgets/chart.js";
import { act, ask, dialog, toast } from "../widgets/dialogs.js";
import { diff } from "../widgets/diff.js";
import { checkResult, gateOfRevision, readingResult, rehearsals, results, sourceSteps } from "../widgets/evidence.js";
import { markdown } from "../widgets/markdown.js";
import { editSkillFile } from "../widgets/skill_editor.js";
import { label } from "../widgets/terms.js";
import { skillBadges } from "./skills.js";

const MAIN_FILE = "SKILL.md";
const HEADER = /^---\r?\n[\s\S]*?\r?\n---[ \t]*(\r?\n|$)/;

const addressOf = (skill) => path`/v1/skills/${skill.name}`;

export default function skill(scope, name, tab, file = MAIN_FILE) {
  const address = addressOf({ name });
  const readFile = () =>
    file !== MAIN_FILE &&
    get(address, { file }).then(
      ({ text }) => ({ text }),
      ({ message }) => ({ fault: message }),
    );
  const [loadTab, drawTab] = new Map([
    ["revisions", [() => get(`${address}/history`), revisions]],
    ["uses", [() => get(`${address}/stats`), uses]],
    ["habit", [() => get(`${address}/stats`, { limit: 0 }), habits]],
  ]).get(tab) ?? [readFile, (skill, other) => files(skill, file, other || skill)];
  const views = [
    ["files", t("Text and files")],
    ["revisions", t("Revisions")],
    ["uses", t("Uses")],
    ["habit", t("Rehearsals")],
  ];
  return region(
    scope,
    ["skills", "proposals"],
    () => Promise.all([get(address), loadTab()]),
    ([skill, data]) => [
      heading(skill.name, {
        back: { href: "#/skills", label: t("Skills") },
        badges: skillBadges(skill),
        about: skill.description,
        actions: actions(skill),
      }),
      skill.problem &&
        notice("bad", t("Its files do not load, so its last working revision is used: {why}", { why: skill.problem })),
      skill.missing.length > 0 && notice("warn", t("This machine lacks: {names}", { names: skill.missing.join(", ") })),
      tabs(path`#/skills/${name}`, views, tab),
      drawTab(skill, data),
    ],
  );
}

function actions(skill) {
  const address = addressOf(skill);
  const pin = () => act(() => patch(address, { pinned: !skill.pinned }));
  const rests = ["archived", "quarantined"].includes(skill.state);
  return [
    button(t("Run the gate"), () => act(() => verify(skill)), { icon: "review" }),
    button(skill.pinned ? t("Unpin") : t("Pin"), pin, { icon: "pin" }),
    rests
      ? button(t("Restore"), () => act(() => post(`${address}/restore`), t("Restored.")), { icon: "undo" })
      : button(
          t("Archive"),
          () => act(() => post(`${address}/archive`), t("Archived. It comes back if its task does.")),
          { icon: "archive" },
        ),
  ];
}

async function verify(skill) {
  const { passed, checked, faults } = await post(`${addressOf(skill)}/verify`);
  const body = results(passed ? [readingResult(), checkResult(checked)] : faults.map((fault) => ["bad", fault]));
  dialog({
    title: passed ? t("It passes the gate") : t("It does not pass the gate"),
    body,
    confirm: t("Close"),
    cancel: null,
    submit: () => {},
  });
}

function files(skill, file, { text, fault }) {
  const href = (name) => path`#/skills/${skill.name}/files/${name}`;
  const sibling = (link, children) => {
    const name = link.path.replace(/^\.\//, "");
    return skill.files.includes(name) ? h("a", { href: href(name) }, children.length ? children : name) : null;
  };
  const content = () => (/\.md$/i.test(file) ? markdown(text.replace(HEADER, ""), sibling) : code(text));
  const edit =
    !fault && button(t("Edit"), () => act(() => editSkillFile(skill.name, file)), { icon: "edit", kind: "quiet" });
  const entry = (name) =>
    h("li", h("a", { href: href(name), "aria-current": name === file, "data-key": `file ${name}` }, name));
  const about = facts([
    [t("State"), [label(skill.state), skill.state_reason && h("div.muted", said(skill.state_reason))]],
    [t("Source"), [label(skill.origin), skill.source && h("div.muted", skill.source)]],
    [t("Revision"), skill.revision],
    [t("Created"), ago(skill.created)],
    [t("Last used"), skill.last_used && ago(skill.last_used)],
    [t("Used by"), skill.used_by.join(", ")],
    [t("Folder"), h("code", skill.path)],
  ]);
  return h(
    "div.columns.narrow-side",
    card(file, h("div.padded", fault ? notice("warn", inline(fault)) : content()), edit),
    h("div.stack", card(t("Files"), h("ul.files", skill.files.map(entry))), card(t("About"), h("div.padded", about))),
  );
}

function revisions(skill, history) {
  const undo = (to) => async () => {
    const after = await post(`${addressOf(skill)}/undo`, { to, revision: skill.revision });
    if (!after.removed) return toast(to ? t("Went back to revision {n}.", { n: to }) : t("Undone."));
    location.hash = "#/skills";
    toast(t("Undone, which removed {name}.", skill), {
      action: { label: t("Restore"), run: () => act(() => post(`${addressOf(skill)}/restore`)) },
    });
  };
  const text = t("Nothing is lost: this is saved as a new revision, and every earlier one stays in the history.");
  const goBack = (number) =>
    ask({
      title: t("Go back to revision {n}?", { n: number }),
      text,
      confirm: t("Go back"),
      danger: false,
      submit: undo(number),
    });
  const takeBack = () =>
    ask({ title: t("Undo the latest change?"), text, confirm: t("Undo"), danger: false, submit: undo() });
  const entry = ({ number, reason, author, at, good, removal }, place) => {
    const isCurrent = number === skill.revision;
    const summary = h(
      "div.what",
      h(
        "div.line",
        t("Revision {n}", { n: number }),
        isCurrent && badge(t("In use"), "accent"),
        good && badge(t("Trusted"), "good"),
      ),
      h("div.text", said(reason)),
      meta(label(author), ago(at)),
    );
    const unfold = async () => {
      const revision = await get(`${addressOf(skill)}/history/${number}`);
      const restore =
        !isCurrent &&
        !removal &&
        h(
          "div",
          button(t("Go back to this revision"), () => goBack(number), { icon: "undo" }),
        );
      return h("div.stack", diff(revision.diff), gateOfRevision(revision), sourceSteps(revision.source), restore);
    };
    return folded(`revision ${number}`, summary, unfold, { open: place === 0 });
  };
  const canUndo = history.length > 1 || history[0].author !== "owner";
  return card(
    t("Revisions"),
    history.toReversed().map(entry),
    canUndo && button(t("Undo the latest change"), takeBack, { icon: "undo" }),
  );
}

function uses(_, stats) {
  if (!stats.uses) {
    return card(
      null,
      empty(
        "sessions",
        t("Not used yet"),
        t("Each use will show here with its steps and tokens, against the same task without the skill."),
      ),
    );
  }
  const tones = { success: "accent", failure: "bad", unknown: "muted" };
  const plot = (title, name, usual, format) => {
    const point = (use) => ({
      label: shortDay(new Date(use.at)),
      bars: [{ value: use[name], tone: tones[use.outcome] }],
      note: label(use.outcome),
      href: path`#/sessions/${use.session}`,
    });
    const legend = Object.entries(tones).map(([outcome, tone]) => [label(outcome), tone]);
    const reference = usual !== null && { value: usual, label: t("Without it") };
    return card(
      title,
      h(
        "div.padded",
        chart({
          title,
          series: [title],
          legend,
          reference: reference || null,
          format,
          points: stats.latest.toReversed().map(point),
        }),
      ),
    );
  };
  const cells = (runs) => [
    decimal(runs.runs),
    percent(runs.success_rate),
    decimal(runs.mean_steps),
    compact(runs.mean_tokens),
    runs.runs ? duration(runs.mean_ms) : "–",
  ];
  const line = (name, runs) =>
    h(
      "tr",
      h("th", { scope: "row" }, name),
      cells(runs).map((cell) => h("td", cell)),
    );
  const names = [t("Runs"), t("Success"), t("Steps"), t("Tokens"), t("Time")];
  const table = h(
    "table.figures-table",
    h(
      "tr",
      h("td"),
      names.map((name) => h("th", { scope: "col" }, name)),
    ),
    line(t("With it"), stats.with),
    line(t("Without it"), stats.without),
  );
  const hints =
    stats.hints > 0 &&
    h("span.muted", t("Used in {share} of {n} suggestions", { share: percent(stats.hit_rate), n: stats.hints }));
  return [
    card(t("On the same kinds of task"), h("div.scroller", { tabindex: 0 }, table), hints),
    h(
      "div.columns.even",
      plot(t("Steps in each use"), "steps", stats.without.mean_steps, decimal),
      plot(t("Tokens in each use"), "tokens", stats.without.mean_tokens, compact),
    ),
  ];
}

function habits(_, { habits }) {
  if (!habits.length) {
    const text = t(
      "When a job uses this skill, or it works three times in chat, it gets a script. That rehearses beside the agent until it is proven.",
    );
    return card(null, empty("habit", t("No rehearsals yet"), text));
  }
  return habits.map((habit) => [
    h(
      "div.figures",
      figure(t("Runs as a habit"), compact(habit.runs)),
      figure(t("Tokens saved"), compact(habit.saved_tokens)),
      figure(t("Cost of learning"), compact(habit.learning_tokens)),
      figure(t("Net tokens"), compact(habit.net_tokens)),
    ),
    card(
      t("Rehearsals for {name}", habit),
      [habit.reason && h("p.padded.muted", said(habit.reason)), h("div.rehearsals", rehearsals(habit.rehearsals))],
      stateBadge(habit.state),
    ),
  ]);
}
