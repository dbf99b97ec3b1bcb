//! A course from day 0 to day 42, under a scripted model that does only what the skill and its helper print.

use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};

use super::{analysis, exam, lesson, plan, script, steering, topic, world};
use crate::support::{Recorded, Step, World};

fn shell(command: &str) -> Step {
    Step::call("terminal", json!({"command": command}))
}

fn after<'a>(text: &'a str, lead: &str) -> &'a str {
    text.split_once(lead).unwrap_or_else(|| panic!("no {lead:?} in {text}")).1.lines().next().unwrap()
}

/// Starts the day, delegates what the helper lists, and passes on its report.
fn coach(request: &Recorded) -> Step {
    let message = request.user_texts().pop().unwrap();
    let results = request.results();
    let Some(last) = results.last() else {
        let study = message.lines().find(|line| line.ends_with("scripts/study.py")).unwrap();
        let today = Regex::new(r"\d{4}-\d\d-\d\d").unwrap().find_iter(&message).last().unwrap().as_str();
        return shell(&format!("{study} begin --today {today}"));
    };
    if !last.contains("Then run: ") && last != "Handed in." {
        return Step::text(if last.contains("answer only [SILENT]") { "[SILENT]" } else { last });
    }
    let calls = last.lines().filter_map(|line| Some(("delegate_task", line.parse::<Value>().ok()?)));
    Step::calls(calls.chain([("terminal", json!({"command": after(last, "Then run: ")}))]))
}

/// Hands in what its role's prompt asks for. After the first week only the marker reads its brief, and the others go by
/// `state.json` alone, which spares a hundred starts of Python.
fn role(request: &Recorded) -> Step {
    let goal = request.user_texts().pop().unwrap();
    let results = request.results();
    let prompt = request.system();
    let day: usize = after(&goal, "of day ").split('.').next().unwrap().parse().unwrap();
    let read_brief = after(&goal, "First run: ");
    let marks = prompt.contains("You mark a learner's answers");
    let brief = match &results[..] {
        [] => return shell(if marks || day <= 7 { read_brief } else { "printf 'state.json: '; cat state.json" }),
        [brief] => brief,
        [.., last] => {
            assert!(last.contains("Accepted."), "{last}");
            return Step::text("Handed in.");
        }
    };
    let state: Value = after(brief, "state.json: ").parse().unwrap();
    let draft = if marks {
        let waiting = brief.lines().filter_map(|line| line.parse::<Value>().ok());
        let wrong = waiting.filter(|it| it["verdict"].is_null()).map(|it| it["id"].as_str().unwrap().to_owned());
        analysis(&wrong.collect::<Vec<_>>()).to_string()
    } else if prompt.contains("You write one day's lesson") {
        let ways = ["deduction", "analogy", "first-principles", "abstraction"].into_iter();
        lesson(state["focus"]["text"].as_str().unwrap(), ways.min_by_key(|way| state["ways"][*way].as_u64()).unwrap())
    } else if prompt.contains("You set a short exam") {
        exam(state["focus"]["topic"].as_str().unwrap()).to_string()
    } else {
        let mut draft = steering(&topic(23.min(day * 24 / 42)), &format!("After day {day}: {}", "重试".repeat(47)));
        assert_eq!(brief.contains("so add `review`"), day == 7);
        draft["review"] = day.is_multiple_of(7).then_some("A fair week.").into();
        draft.to_string()
    };
    shell(&format!("{} - <<'EOF'\n{draft}\nEOF", read_brief.replace(" brief ", " submit ")))
}

fn day_zero(world: &World) {
    let study = format!("python3 {}", script(world));
    let write = |path: &str, content: String| Step::call("write_file", json!({"path": path, "content": content}));
    let job = json!({"action": "create", "name": "study", "schedule": "every day 8:00", "skills": ["study"],
        "workdir": world.work().join("study"), "prompt": "Run today's study day."});
    world.model.script([
        shell(&format!("{study} init 'The limits' --source .")),
        write("study/drafts/source-map.md", "limits.sh holds the limits.".to_owned()),
        write("study/drafts/plan.json", plan().to_string()),
        shell(&format!("{study} submit plan")),
        Step::call("cronjob", job),
    ]);
    world.ask("/study this repository");
    let results = world.model.last_request().results();
    assert!(results[0].contains("limits.sh") && results[3].contains("The plan is accepted"), "{results:#?}");
    assert_eq!(world.json(&["job", "list"])[0]["name"], "study", "{results:#?}");
    world.model.respond("turn", coach);
    world.model.respond("delegate", role);
}

/// The learner gets the second question wrong on the first twelve days, and everything else right.
fn fill_in_sheet(world: &World, day: usize) {
    let path = format!("study/exams/day-{day:02}.md");
    let answer = |section: &str| match section {
        _ if section.contains("How many") => "Answer: 4",
        _ if day <= 12 && !section.contains("(again") => "Answer: 6",
        _ => "Answer: 8",
    };
    let sheet = world.read(&path);
    let sections: Vec<_> = sheet.split("\n## ").map(|section| section.replace("Answer:", answer(section))).collect();
    world.write(&path, sections.join("\n## "));
}

#[test]
fn forty_two_days_run_as_a_job_that_never_waits() {
    let mut world = world();
    world.set_env("HABITUS_NOW", "2027-02-28T19:00:00Z");
    day_zero(&world);
    // Skills are read-only, so Python would otherwise compile the helper anew for each of some 500 calls.
    world.set_env("PYTHONPYCACHEPREFIX", &world.work().join("study/.compiled").display().to_string());
    let mut reports = Vec::new();
    for day in 1..=43 {
        let date = jiff::civil::date(2027, 2, 28) + jiff::Span::new().days(day as i64);
        world.set_env("HABITUS_NOW", &format!("{date}T08:00:00Z"));
        let run = world.json(&["job", "run", "study"]);
        assert_eq!(run["ok"], true, "{run}");
        reports.push(run["answer"].as_str().unwrap().to_owned());
        assert!(world.read("study/state.json").len() < 2_000);
        if day <= 42 {
            assert!(reports[day - 1].contains(&format!("day {day} of 42")), "{run}");
            fill_in_sheet(&world, day);
        }
    }
    assert!(reports[41].contains("That was the last day") && reports[42].contains("42.2 right"), "{reports:#?}");
    assert_eq!(world.json(&["job", "run", "study"])["answer"], "[SILENT]");

    for day in 2..=42 {
        assert!(world.read(&format!("study/content/day-{day:02}.md")).contains(&format!("After day {}:", day - 1)));
        assert!(world.read(&format!("study/errors/day-{day:02}.md")).contains(&format!("## {}.1: right", day - 1)));
    }
    assert!((1..=6).all(|week| world.read(&format!("study/reviews/week-{week}.md")).contains("A fair week.")));
    // It was missed on day 1. Each answer is marked the next morning, and it then rests for 1, 3, 7 and 14 days.
    let asks_again = |day: &usize| world.read(&format!("study/exams/day-{day:02}.md")).contains("(again: 1.2)");
    assert_eq!((1..=42).filter(asks_again).collect::<Vec<_>>(), [3, 7, 15, 30]);
    let proposing = reports.iter().position(|report| report.contains("Shall I regroup"));
    assert_eq!(proposing, Some(10), "the tenth miss is marked on day 11");
    assert!(!world.read("study/errors/missed.md").contains("## doubling"));

    let state: Value = world.read("study/state.json").parse().unwrap();
    assert_eq!((&state["day"], &state["weak_points"]), (&json!(42), &json!({"doubling": 12})));
    let ways = state["ways"].as_object().unwrap();
    assert!(ways.len() == 9 && ways.values().all(|days| days.as_u64() >= Some(10)), "{state}");
    assert!(state["mastery"].as_object().unwrap().values().all(|level| level.as_u64() >= Some(2)), "{state}");
    assert!(world.model.requests().iter().all(|request| !request.tool_names().contains(&"clarify".to_owned())));
    world.habitus(&["skill", "verify", "study", "--answer", &reports[41]]).ok();
    assert!(Path::new(after(&reports[6], "MEDIA:")).ends_with("content/day-07.md"));
}
