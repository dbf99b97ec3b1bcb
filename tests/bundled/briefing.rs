//! daily-briefing.

use serde_json::json;

use super::{Helper, Job, Site, utf16, world};

/// As Outlook describes Berlin's time.
const OUTLOOK_ZONE: &str = "BEGIN:VTIMEZONE\nTZID:W. Europe Standard Time\n\
    BEGIN:STANDARD\nDTSTART:16010101T030000\nTZOFFSETTO:+0100\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\nEND:STANDARD\n\
    BEGIN:DAYLIGHT\nDTSTART:16010101T020000\nTZOFFSETTO:+0200\nRRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3\nEND:DAYLIGHT\n\
    END:VTIMEZONE\n";

/// Each event is its properties, with `|` between them.
fn calendar(events: &[&str]) -> String {
    let events: String =
        events.iter().map(|it| format!("BEGIN:VEVENT\n{}\nEND:VEVENT\n", it.replace('|', "\n"))).collect();
    format!("BEGIN:VCALENDAR\n{OUTLOOK_ZONE}{events}END:VCALENDAR\n")
}

#[test]
fn the_day_is_put_together_from_every_source() {
    let world = world();
    let site = Site::start();
    let briefing = Helper::of(&world, "daily-briefing", "briefing.py");
    let events = [
        "SUMMARY:Dentist\\, then|  lunch|DTSTART:20270108T113000Z|DURATION:PT1H|LOCATION:Main St",
        "SUMMARY:Review|DTSTART:20270108T120000Z|DTEND:20270108T130000Z",
        "SUMMARY:Trip|DTSTART;VALUE=DATE:20270107|DTEND;VALUE=DATE:20270109",
    ];
    world.write("work.ics", utf16(&calendar(&events)));
    world.write(
        "notes/a.md",
        "- [ ] Pay rent 📅 2027-01-08\n- [x] Done due:2027-01-08\n* [ ] Tax due:2027-01-02\n- [ ] Later due:2027-01-09",
    );
    let daily = json!({"time": ["2027-01-07", "2027-01-08"], "weather_code": [0, 63], "temperature_2m_min": [0, -1.2],
        "temperature_2m_max": [9, 4.6], "precipitation_probability_max": [0, 80]});
    site.put(
        "/v1/forecast?latitude=1&daily=weather_code,temperature_2m_min,temperature_2m_max,precipitation_probability_max&timezone=auto",
        json!({"daily": daily, "daily_units": {"temperature_2m_min": "°C"}}),
    );
    let item = |title, day| json!({"title": title, "url": "https://news.example/1", "date_published": day});
    let news =
        site.put("/news", json!({"title": "News", "items": [item("Old", "2027-01-01"), item("Fresh", "2027-01-08")]}));
    let weather = site.url("/v1/forecast?latitude=1");
    let down = site.url("/down");
    let answer = briefing.run(&format!(
        "--day 2027-01-08 --calendar work.ics --tasks notes --weather '{weather}' --feed {news} --feed {down}"
    ));
    let expected = "**Friday, 2027-01-08**\nRain, -1 to 5 °C, 80% chance of precipitation.\n\n\
        **Calendar**\n- All day: Trip\n- 11:30–12:30 Dentist, then lunch (Main St)\n- 12:00–13:00 Review, overlaps an earlier one\n\n\
        **Tasks**\n- Pay rent\n- Tax (overdue since 2027-01-02)\n\n**Headlines**\n- Fresh (News) https://news.example/1";
    assert_eq!(answer, format!("{expected}\n\nCould not read: {down} answered HTTP 503"));
    briefing.accepts(&answer.replace("12:00–13:00", "12 pm"));
    briefing.rejects(&answer.replace("11:30", "10:30"), "leaves out the event at 11:30");
    briefing.refuses("--calendar notes/a.md", "notes/a.md: it is not a whole iCalendar");
}

#[test]
fn repeating_events_fall_where_their_rules_say() {
    let world = world();
    let briefing = Helper::of(&world, "daily-briefing", "briefing.py");
    let events = [
        "SUMMARY:Summer time|DTSTART;TZID=W. Europe Standard Time:20270101T090000|RRULE:FREQ=WEEKLY",
        "SUMMARY:Last Friday|DTSTART:20270129T080000Z|RRULE:FREQ=MONTHLY;BYDAY=-1FR",
        "SUMMARY:Last workday|DTSTART:20270129T090000Z|RRULE:FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
        "SUMMARY:Last of three|DTSTART:20270428T100000Z|RRULE:FREQ=DAILY;COUNT=3",
        "SUMMARY:Birthday|DTSTART;VALUE=DATE:19900430|RRULE:FREQ=YEARLY",
        "SUMMARY:Usual time|UID:m|DTSTART:20270401T110000Z|RRULE:FREQ=DAILY",
        "SUMMARY:Moved|UID:m|RECURRENCE-ID:20270430T110000Z|DTSTART:20270430T150000Z",
        "SUMMARY:Off week|DTSTART:20270423T100000Z|RRULE:FREQ=WEEKLY;INTERVAL=2",
        "SUMMARY:Counted out|DTSTART:20270428T100000Z|RRULE:FREQ=DAILY;COUNT=2",
        "SUMMARY:Ended|DTSTART:20270401T100000Z|RRULE:FREQ=DAILY;UNTIL=20270430T095959Z",
        "SUMMARY:Skipped|DTSTART:20270401T100000Z|RRULE:FREQ=DAILY|EXDATE:20270402T100000Z,20270430T100000Z",
        "SUMMARY:Called off|DTSTART:20270430T100000Z|STATUS:CANCELLED",
        "SUMMARY:Yesterday|DTSTART;VALUE=DATE:20270429|DTEND;VALUE=DATE:20270430",
        "SUMMARY:Odd|DTSTART:20270401T100000Z|RRULE:FREQ=HOURLY",
    ];
    world.write("work.ics", calendar(&events));
    let expected = "**Friday, 2027-04-30**\n\n**Calendar**\n- All day: Birthday\n- 07:00 Summer time\n- 08:00 Last Friday\n\
        - 09:00 Last workday\n- 10:00 Last of three\n- 15:00 Moved\n\n\
        Could not read: the event Odd: it repeats by a rule that is not understood";
    assert_eq!(briefing.run("--day 2027-04-30 --calendar work.ics"), expected);
}

#[test]
#[cfg_attr(not(machine_has_sandbox), ignore = "needs the sandbox")]
fn a_briefing_becomes_a_habit() {
    crate::sandbox::require_sandbox();
    let world = world();
    let site = Site::start();
    let briefing = Helper::of(&world, "daily-briefing", "briefing.py");
    let job = Job::of(&briefing, "Brief me", &format!("--day 2027-01-08 --calendar {}", site.url("/work.ics")));
    for (event, who) in [("Call", "agent"), ("Lunch", "agent"), ("Review", "habit")] {
        site.put("/work.ics", calendar(&[&format!("SUMMARY:{event}|DTSTART:20270108T100000Z")]));
        assert!(job.run_by(who).contains(&format!("- 10:00 {event}")));
    }
}
