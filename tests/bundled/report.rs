//! weekly-report.

use super::{Helper, Job, Site, utf16, world};

const SALES: &str = "Date,Region,Amount\n2027-01-04,North,1000\n2027-01-11,North,1200.5\n2027-01-13,South,300\n\
                     2027-01-14,north ,49.5\n2027-01-16,South,999\n";
const OPTIONS: &str = "--date date --value amount --by region --until 2027-01-15";
const TABLE: &str = "\u{feff}region,This week,Last week,Change\r\nNorth,1250,1000,+25.0%\r\nSouth,300,0,n/a\r\nTotal,1550,1000,+55.0%\r\n";

#[test]
fn sources_become_a_table_a_chart_and_a_message() {
    let world = world();
    let report = Helper::of(&world, "weekly-report", "report.py");
    world.write("sales.csv", SALES);
    assert!(report.run("sales.csv --columns").contains("- Region: North | South | north"));
    let answer = report.run(&format!("sales.csv {OPTIONS}"));
    let expected = "**amount, 2027-01-09 to 2027-01-15**\nTotal: 1,550 (last week 1,000, +55.0%)\n\
                    - North: 1,250 (last week 1,000, +25.0%)\n- South: 300 (last week 0)\n";
    assert!(answer.starts_with(expected), "{answer}");
    assert_eq!(world.read("report/table.csv"), TABLE);
    report.accepts(&answer);
    report.rejects(&answer.replace("1,550", "1,650"), "does not state the table's total");
    world.write("report/table.csv", TABLE.replace("300", "30"));
    report.rejects(&answer, "do not add up");
}

#[test]
fn data_as_people_save_it_gives_the_same_table() {
    let world = world();
    let report = Helper::of(&world, "weekly-report", "report.py");
    let german = "Umsatz 2027\n\nDATE;Region;Amount\n04.01.2027;North;1.000\n11.01.2027;North;1.200,50 €\n;;\n\
                  13.01.2027;South;300\n14.01.2027;NORTH;49,5\nTotal;;2.550\n";
    let american = "Date\tRegion\tAmount\n1/4/27\tNorth\t\"$1,000.00\"\n1/11/27 9:00\tNorth\t1,300\n\
                    1/13/27\tSouth\t300\nJan 14, 2027\tNorth\t(50)\n";
    let json = r#"{"rows": [{"date": "2027-01-04T09:00:00Z", "region": "North", "amount": 1000},
        {"date": "2027-01-11", "region": "North", "amount": 1.25e3}, {"date": "2027-01-13", "region": "South", "amount": 300.000}]}"#;
    for data in [utf16(german), american.into(), json.into()] {
        world.write("data", data);
        report.run(&format!("data {OPTIONS}"));
        assert_eq!(world.read("report/table.csv"), TABLE);
    }
}

#[test]
fn what_is_ambiguous_or_stale_is_refused() {
    let world = world();
    let report = Helper::of(&world, "weekly-report", "report.py");
    for (rows, cause) in [
        ("01/11/2027,North,5", "row 2: `01/11/2027` can be read in two ways; add --dates"),
        ("2027-01-11,North,1.234", "row 2: `1.234` could be in thousands or have decimals"),
        ("2027-01-11,North,1,234", "row 2: it has more cells than the header"),
        ("2027-01-11,North,ten", "`ten` is not a number"),
        ("2026-12-01,North,5", "no row from 2027-01-09 to 2027-01-15: its rows run from 2026-12-01"),
    ] {
        world.write("sales.csv", format!("Date,Region,Amount\n{rows}\n"));
        report.refuses(&format!("sales.csv {OPTIONS}"), cause);
    }
    assert!(!world.work().join("report").exists());
}

#[test]
#[cfg_attr(not(machine_has_sandbox), ignore = "needs the sandbox")]
fn a_report_becomes_a_habit() {
    crate::sandbox::require_sandbox();
    let world = world();
    let site = Site::start();
    let report = Helper::of(&world, "weekly-report", "report.py");
    let job = Job::of(&report, "Send the sales report", &format!("{} {OPTIONS}", site.url("/sales.csv")));
    for (south, total, who) in [("300", "1,550", "agent"), ("400", "1,650", "agent"), ("500", "1,750", "habit")] {
        site.put("/sales.csv", SALES.replace("300", south));
        assert!(job.run_by(who).contains(&format!("Total: {total} ")));
    }
}

#[test]
#[ignore = "needs matplotlib and openpyxl"]
fn a_workbook_is_read_and_matplotlib_draws_the_chart() {
    let world = world();
    let report = Helper::of(&world, "weekly-report", "report.py");
    let make = "import openpyxl, datetime\nbook = openpyxl.Workbook()\nbook.active.append(['Date', 'Note', 'Region', 'Amount'])\n\
        for day, region, amount in [(4, 'North', 1000), (11, 'North', 1.125), (12, 'North', 1248.875), (13, 'South', 300)]:\n  \
        book.active.append([datetime.date(2027, 1, day), None, region, amount])\nbook.save('sales.xlsx')";
    assert!(
        std::process::Command::new("python3").args(["-c", make]).current_dir(world.work()).status().unwrap().success()
    );
    let answer = report.run(&format!("sales.xlsx {OPTIONS}"));
    assert_eq!(world.read("report/table.csv"), TABLE);
    assert!(answer.contains("MEDIA:report/chart.png"), "{answer}");
    report.accepts(&answer);
}
