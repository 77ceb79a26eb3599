use serde_json::{Value, json};

use super::*;

const KEYS: [&str; 3] = ["a", "b", "c"];
/// `any` is the value that an example tries first, and the empty one is easily mistaken for no label.
const VALUES: [&str; 3] = ["x", "any", ""];

fn compile(selector: Value) -> Result<Selector, Vec<FieldError>> {
    serde_json::from_value::<LabelSelector>(selector).unwrap().compile()
}

fn random_selector(random: &mut fastrand::Rng) -> LabelSelector {
    let mut selector = LabelSelector::default();
    for _ in 0..random.usize(..5) {
        let key = random.choice(KEYS).unwrap();
        let values: Vec<_> = (0..random.usize(1..4)).map(|_| random.choice(VALUES).unwrap().to_owned()).collect();
        match random.choice(["=", "In", "NotIn", "Exists", "DoesNotExist"]).unwrap() {
            "=" => selector.match_labels.insert(key, &values[0]),
            operator => selector.match_expressions.push(LabelSelectorRequirement {
                key: key.to_owned(),
                operator: operator.to_owned(),
                values: if operator.ends_with("In") { values } else { Vec::new() },
            }),
        }
    }
    selector
}

/// Kubernetes' definition of a match, term by term, with none of the code under test.
fn meets(selector: &LabelSelector, labels: &StringMap) -> bool {
    selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().all(|term| {
            let value = labels.get(&term.key);
            let listed = term.values.iter().any(|listed| Some(listed.as_str()) == value);
            match term.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                _ => value.is_none(),
            }
        })
}

/// Each key absent, with each value that selectors name, or with one that they never do.
fn every_label_set() -> Vec<StringMap> {
    let states: Vec<_> = VALUES.into_iter().map(Some).chain([Some("unnamed"), None]).collect();
    let labels = |index: usize| {
        let state = |place: u32| states[index / states.len().pow(place) % states.len()];
        KEYS.into_iter().zip(0..).filter_map(|(key, place)| Some((key, state(place)?))).collect()
    };
    (0..states.len().pow(KEYS.len() as u32)).map(labels).collect()
}

/// Random selectors, each with a bit for every label set that it meets.
fn selectors_with_their_matches(count: usize, world: &[StringMap]) -> Vec<(LabelSelector, Selector, u128)> {
    let mut random = fastrand::Rng::with_seed(7);
    let entry = |_| {
        let wire = random_selector(&mut random);
        let compiled = wire.compile().unwrap();
        let bits = world.iter().fold(0, |bits, labels| {
            assert_eq!(compiled.matches(labels), meets(&wire, labels), "{wire:?} on {labels:?}");
            bits << 1 | u128::from(meets(&wire, labels))
        });
        assert_eq!(compiled.is_satisfiable(), bits != 0, "{wire:?}");
        (wire, compiled, bits)
    };
    (0..count).map(entry).collect()
}

#[test]
fn overlap_agrees_with_brute_force_on_100_000_pairs() {
    let selectors = selectors_with_their_matches(3000, &every_label_set());
    let mut random = fastrand::Rng::with_seed(11);
    let mut overlapping = 0;
    for _ in 0..100_000 {
        let [(a, compiled_a, bits_a), (b, compiled_b, bits_b)] = [(); 2].map(|()| random.choice(&selectors).unwrap());
        let witness = compiled_a.overlap(compiled_b);
        assert_eq!(witness.is_some(), bits_a & bits_b != 0, "{a:?} and {b:?}");
        if let Some(labels) = witness {
            assert!(meets(a, &labels) && meets(b, &labels), "{labels:?} for {a:?} and {b:?}");
            overlapping += 1;
        }
    }
    assert!((25_000..75_000).contains(&overlapping), "both answers must be common, but {overlapping} pairs overlap");
}

#[test]
fn a_separating_term_ends_the_overlap_and_exists_whenever_one_can() {
    let selectors = selectors_with_their_matches(150, &every_label_set());
    for (a, compiled_a, bits_a) in &selectors {
        for (b, compiled_b, bits_b) in selectors.iter().filter(|(_, _, bits_b)| bits_a & bits_b != 0) {
            let term = compiled_a.separating_term(compiled_b);
            assert_eq!(term.is_some(), bits_a & !bits_b != 0, "{a:?} from {b:?}");
            let Some(term) = term else { continue };
            let mut narrowed = a.clone();
            narrowed.match_expressions.push(term);
            let narrowed = narrowed.compile().unwrap();
            assert!(narrowed.is_satisfiable() && narrowed.overlap(compiled_b).is_none(), "{narrowed} and {b:?}");
        }
    }
}

#[test]
fn terms_on_one_key_are_folded_into_the_values_that_an_index_can_look_up() {
    let selector = compile(json!({"matchLabels": {"pool": "python"}, "matchExpressions": [
        {"key": "tier", "operator": "In", "values": ["c", "a", "b"]},
        {"key": "tier", "operator": "NotIn", "values": ["b"]},
        {"key": "pinned", "operator": "DoesNotExist"},
    ]}))
    .unwrap();
    let required: Vec<_> = selector.required().map(|(key, values)| (key, values.join(" "))).collect();
    assert_eq!(required, [("pool", "python".to_owned()), ("tier", "a c".to_owned())]);
    assert_eq!(selector.to_string(), "!pinned,pool=python,tier in (a,c)");
}

#[test]
fn every_fault_in_a_selector_is_listed() {
    let faults = compile(json!({"matchLabels": {"a": "b c"}, "matchExpressions": [
        {"key": "a/b/c", "operator": "In"},
        {"key": "a", "operator": "Exists", "values": ["-"]},
        {"key": "a", "operator": "in", "values": ["x"]},
    ]}))
    .unwrap_err();
    let paths: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.path, fault.problem)).collect();
    let expected = [
        "matchLabels[a]: Invalid value",
        "matchExpressions[0].key: Invalid value",
        "matchExpressions[0].values: Required value",
        "matchExpressions[1].values[0]: Invalid value",
        "matchExpressions[1].values: Forbidden",
        "matchExpressions[2].operator: Unsupported value",
    ];
    assert_eq!(paths, expected);
}
