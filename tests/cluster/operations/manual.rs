//! The tables of the manual, the alerts and the dashboard are held to the code.

use std::collections::{BTreeMap, BTreeSet};

use clap::CommandFactory;
use sandkeeper::api::{ConditionType, Reason, keys};
use sandkeeper::cli::serve::environment::Environment;
use sandkeeper::cli::serve::{Args, gates::GATES};
use sandkeeper::server::listener::Limits;
use sandkeeper::server::review::{LARGE_REVIEW_BYTES, LARGE_REVIEWS_AT_ONCE, MAX_REVIEW_BYTES};

use crate::support::*;

type Names = BTreeSet<String>;

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The cells of each table row under a heading of docs/reference.md.
fn rows(heading: &str) -> Vec<Vec<String>> {
    let page = read("docs/reference.md");
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading)).unwrap();
    let cells = |row: &str| row.trim_matches('|').split('|').map(|cell| cell.trim().to_owned()).collect();
    section.lines().filter(|line| line.starts_with("| ")).map(cells).collect()
}

fn quoted(text: &str, quote: char) -> impl Iterator<Item = String> {
    text.split(quote).skip(1).step_by(2).map(str::to_owned)
}

fn column(heading: &str, index: usize) -> Names {
    rows(heading).iter().flat_map(|row| quoted(&row[index], '`')).collect()
}

/// Each name in a table's first column, with its default from the second.
fn defaults(heading: &str) -> BTreeMap<String, String> {
    let rows = rows(heading);
    rows.iter().flat_map(|row| quoted(&row[0], '`').map(|name| (name, row[1].replace('`', "")))).collect()
}

#[track_caller]
fn assert_same(documented: &Names, in_code: &Names) {
    let (missing, stale) = (Vec::from_iter(in_code - documented), Vec::from_iter(documented - in_code));
    assert!(
        missing.is_empty() && stale.is_empty(),
        "docs/reference.md lacks {missing:?} and should not have {stale:?}"
    );
}

#[test]
fn every_flag_is_documented_with_its_default() {
    let command = Args::command();
    let flags = |hidden| {
        let flags = command.get_arguments().filter(move |flag| flag.is_hide_set() == hidden);
        flags.map(|flag| (format!("--{}", flag.get_long().unwrap()), flag.get_default_values().first()))
    };
    let described = |name, default| format!("{name}={default}");
    assert_same(
        &defaults("Flags").into_iter().map(|(name, default)| described(name, default)).collect(),
        &flags(false)
            .map(|(name, default)| described(name, default.map_or("", |it| it.to_str().unwrap()).into()))
            .collect(),
    );
    assert_same(&column("Flags without effect", 0), &flags(true).map(|(name, _)| name).collect());
}

#[test]
fn every_variable_and_gate_is_documented_with_its_default() {
    let (documented, asked) = (defaults("Variables"), std::cell::RefCell::new(Names::new()));
    let as_documented = Environment::read(|variable| {
        asked.borrow_mut().insert(variable.to_owned());
        documented.get(variable).cloned()
    });
    assert_same(&column("Variables", 0), &asked.borrow());
    assert_eq!(format!("{as_documented:?}"), format!("{:?}", Environment::read(|_| None)));

    assert_eq!(defaults("Feature gates"), GATES.map(|(gate, on, _)| (format!("{gate:?}"), on.to_string())).into());
}

/// The words of `text` that look like one of our series.
fn series_in(text: &str) -> impl Iterator<Item = String> {
    let prefixes = ["sandbox", "sandboxset", "sandboxclaim", "sandkeeper", "controller", "workqueue", "rest", "leader"];
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words
        .filter(move |word| {
            word.split_once('_').is_some_and(|(first, rest)| prefixes.contains(&first) && !rest.is_empty())
        })
        .filter(|word| !["sandbox_pool", "sandbox_template"].contains(word))
        .map(|word| word.trim_end_matches("_bucket").to_owned())
}

#[test]
fn every_series_is_documented_and_the_alerts_and_the_dashboard_ask_for_no_other() {
    // A scrape leaves out the series that have no sample yet, so this reads the source.
    let mut in_code = Names::new();
    for path in std::fs::read_dir("src/metrics").unwrap().map(|file| file.unwrap().path()).filter(|path| path.is_file())
    {
        let source = read(path.to_str().unwrap());
        let source = source.split("#[cfg(test)]").next().unwrap();
        in_code.extend(series_in(source).filter(|name| source.contains(&format!("\"{name}\""))));
    }
    assert_same(&column("Metrics", 0), &in_code);

    for file in ["manifests/optional/alerts/alerts.yaml", "manifests/optional/dashboard/sandkeeper.json"] {
        let asked: Names = series_in(&yaml(&read(file)).to_string()).collect();
        assert!(asked.len() > 5 && asked.is_subset(&in_code), "{file} asks for {:?}", &asked - &in_code);
    }
}

#[test]
fn each_alert_has_a_test_and_links_to_its_entry() {
    let (page, tests) = (read("docs/troubleshooting.md"), read("manifests/optional/alerts/tests.yaml"));
    let alerts = yaml(&read("manifests/optional/alerts/alerts.yaml"));
    let rules = alerts["spec"]["groups"][0]["rules"].as_array().unwrap();
    let entries: Vec<_> =
        page.split_once("## Alerts").unwrap().1.lines().filter_map(|line| line.strip_prefix("### ")).collect();
    assert_eq!(entries, rules.iter().map(|rule| rule.text("/alert")).collect::<Vec<_>>());
    for (rule, name) in rules.iter().zip(entries) {
        assert_eq!(rule.text("/annotations/runbook_url"), format!("docs/troubleshooting.md#{}", name.to_lowercase()));
        assert!(tests.contains(&format!("alertname: {name}\n")), "{name} has no test");
    }
}

#[test]
fn the_documented_limits_are_the_real_ones() {
    let Limits { connections, handshake, request, idle, header_bytes } = Limits::DEFAULT;
    let rows = rows("Limits");
    for (limit, value) in [
        ("Body of a review", format!("{} MiB", MAX_REVIEW_BYTES >> 20)),
        ("Large reviews at once", format!("{LARGE_REVIEWS_AT_ONCE}, each over {} KiB", LARGE_REVIEW_BYTES >> 10)),
        ("Headers of a request", format!("{} KiB", header_bytes >> 10)),
        ("Connections to a port", connections.to_string()),
        ("TLS handshake", format!("{} s", handshake.as_secs())),
        ("One request, with its body", format!("{} s", request.as_secs())),
        ("Idle connection", format!("{} s", idle.as_secs())),
        ("Namespaces in the counters' labels", sandkeeper::metrics::MOST_NAMESPACES.to_string()),
        ("Value of a metric's label", format!("{} bytes", sandkeeper::metrics::MAX_LABEL_VALUE)),
    ] {
        assert_eq!(rows.iter().find(|row| row[0] == limit).unwrap()[1], value, "{limit}");
    }
}

#[test]
fn every_key_condition_and_reason_is_documented() {
    let source = read("src/api/keys.rs");
    let is_key =
        |text: &String| text == keys::label::POD_TEMPLATE_HASH || (text.contains(".io/") && !text.ends_with('/'));
    let in_code = quoted(&source, '"').filter(is_key).map(|key| key.trim_start_matches(keys::PREFIX).to_owned());
    assert_same(&column("Labels, annotations and finalizers", 0), &in_code.collect());

    assert_same(&column("Conditions", 0), &ConditionType::KNOWN.iter().map(ToString::to_string).collect());
    assert_same(&column("Conditions", 3), &Reason::KNOWN.iter().map(ToString::to_string).collect());
}
