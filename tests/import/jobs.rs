//! Jobs: schedules, scripts, chains and targets.

use serde_json::{Value, json};

use super::{import, mentions, remarks, with_hermes, write};

fn job(id: &str, name: &str, more: Value) -> Value {
    let mut job =
        json!({"id": id, "name": name, "prompt": "Do it.", "schedule": {"kind": "cron", "expr": "0 9 * * *"}});
    job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    job
}

#[test]
fn a_chain_with_scripts_arrives_paused_and_runs_without_the_old_home() {
    let world = with_hermes(&[
        (".env", "METER_KEY=meter-0123456789"),
        (
            "scripts/meter/read.py",
            "import os, units\nopen('seen', 'w')\nprint(len(os.environ['METER_KEY']), units.NAME)",
        ),
        ("scripts/meter/units.py", "NAME = 'kWh'"),
        ("scripts/where.sh", "echo \"in $(basename \"$PWD\")\""),
    ]);
    world.json(&["config", "set", "learning.enabled", "false"]);
    let jobs = json!({"jobs": [
        job("b", "Re\u{301}port: weekly! ✅", json!({"prompt": "Line one\nline two", "context_from": ["a"], "script": "where.sh", "workdir": world.work()})),
        job("a", "meter", json!({"prompt": "", "script": "meter/read.py", "no_agent": true, "schedule": {"kind": "interval", "minutes": 90}})),
    ]});
    write(&world, "cron/jobs.json", jobs.to_string().replace("\\n", "\n"));
    mentions(&remarks(&import(&world)), &["Jobs arrive paused", "meter is granted METER_KEY"]);
    std::fs::remove_dir_all(super::hermes(&world)).unwrap();
    let listed = world.json(&["job", "list"]);
    assert!(
        listed.as_array().unwrap().iter().all(|job| job["paused"].is_string() && job["next"].is_null()),
        "{listed}"
    );

    assert_eq!(world.json(&["job", "run", "meter"])["answer"], "16 kWh");
    assert!(world.model.requests().is_empty());
    world.json(&["job", "run", "Report weekly"]);
    mentions(&world.model.last_request().user_texts()[0], &["Line one\nline two", "in work", "16 kWh"]);
    assert!(world.json(&["job", "resume", "meter"])["next"].is_string());
}

#[test]
fn targets_are_translated_and_whatever_differs_is_said() {
    let origin = json!({"platform": "telegram", "chat_id": "-5", "thread_id": 6, "user_id": "1"});
    let jobs = json!([
        job("1", "same", json!({"deliver": "origin", "origin": origin})),
        job(
            "2",
            "same",
            json!({"deliver": "all, telegram:7, mattermost:8", "repeat": {"times": 3}, "context_from": "4"})
        ),
        job(
            "3",
            "guest",
            json!({"origin": {"platform": "telegram", "user_id": "2"}, "skills": ["missing"], "workdir": "/no/such"})
        ),
        job("4", "past", json!({"schedule": {"kind": "once", "run_at": "2020-01-01T09:00:00.5+01:00"}})),
        job(
            "5",
            "future",
            json!({"schedule": {"kind": "once", "run_at": "2090-01-01T09:00:00+01:00"}, "model": "m", "provider": "openrouter"})
        ),
        job("6", "escape", json!({"script": "../.env"})),
        job("7", "odd", json!({"schedule": {"kind": "cron", "expr": "often"}})),
    ]);
    let variables = "TELEGRAM_BOT_TOKEN=t\nTELEGRAM_ALLOWED_USERS=1,2\nTELEGRAM_HOME_CHANNEL=1";
    let world = with_hermes(&[(".env", variables), ("cron/jobs.json", &jobs.to_string()), ("scripts/a.py", "")]);
    let report = import(&world);
    assert_eq!(report["imported"]["jobs"], json!(["same", "same 2", "guest", "future"]), "{report}");
    let expected = [
        "since mattermost did not come over; no longer stops after 3 runs",
        "what same 2 reads: the job 4 did not come over",
        "lost the skill missing",
        "/no/such is missing",
        "past: it has no time left",
        "escape: its script is not in",
        "odd: `often` is not a schedule",
    ];
    mentions(&remarks(&report), &expected);
    let show = |name| world.json(&["job", "show", name]);
    assert_eq!(show("same")["deliver"], json!(["telegram:-5:6"]));
    assert_eq!(show("same 2")["deliver"], json!(["telegram", "telegram:7", "local"]));
    assert_eq!([&show("guest")["person"], &show("future")["model"]], ["telegram:2", "openrouter:m"]);
}
