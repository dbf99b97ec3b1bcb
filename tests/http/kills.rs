use std::time::Duration;

use serde_json::{Value, json};

use super::{Client, serving};
use crate::support::{Daemon, Step, wait_until};

/// Posts numbered messages until the daemon dies. Gives those that were accepted.
fn load(api: &Client, session: &str, round: usize) -> Vec<String> {
    let post = |text: &String| api.attempt("POST", &format!("{session}/messages"), &json!({"text": text}).to_string());
    let texts = (0..12).map(|number| format!("message {round}.{number}"));
    texts.take_while(|text| post(text).is_some_and(|reply| reply.status == 202)).collect()
}

#[test]
fn random_kills_neither_lose_nor_double_a_message_or_a_run() {
    let (world, mut daemon, mut api) = serving("learning: {enabled: false}");
    world.model.respond("turn", |_| Step::text("Done."));
    let sessions = [api.new_session(), api.new_session()];
    let mut random = fastrand::Rng::with_seed(8);
    let mut accepted = [Vec::new(), Vec::new()];
    for round in 0..5 {
        let job = json!({"name": format!("job{round}"), "schedule": "in 2s", "prompt": "Report"});
        api.post("/v1/jobs", job).json(201);
        std::thread::scope(|scope| {
            for (session, accepted) in sessions.iter().zip(&mut accepted) {
                api.post(&format!("{session}/messages"), json!({"text": format!("message {round}")})).json(202);
                accepted.push(format!("message {round}"));
                let api = &api;
                scope.spawn(move || accepted.extend(load(api, session, round)));
            }
            std::thread::sleep(Duration::from_millis(random.u64(..300)));
            daemon.kill();
        });
        daemon = Daemon::start(&world);
        api = Client::of(&world);
    }

    for (session, accepted) in sessions.iter().zip(accepted) {
        wait_until("all is answered", || api.get(session)["busy"] == false);
        let shown = api.get(session);
        let of_role = |role: &str| -> Vec<&str> {
            let messages = shown["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
            messages.map(|message| message["text"].as_str().unwrap()).collect()
        };
        let mut heard = of_role("user");
        assert_eq!(of_role("assistant").len(), heard.len());
        // A message whose acknowledgement was lost may be there too.
        heard.retain(|text| accepted.iter().any(|it| it == text));
        assert_eq!(heard, accepted);
    }
    for round in 0..5 {
        let runs = world.wait_for_runs(&format!("job{round}"), 1);
        assert_eq!(runs.iter().map(|run| &run["ok"]).collect::<Vec<_>>(), [&Value::Bool(true)]);
    }
}
