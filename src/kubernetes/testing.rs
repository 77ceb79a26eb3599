//! Seeded random input, and the properties that must hold for all of it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = ["", "a", "replace", "delete", "In", "1Gi", "-1", "20%", "é\n"];
    let keys =
        ["name", "spec", "key", "$patch", "$retainKeys", "$setElementOrder/env", "$deleteFromPrimitiveList/args"];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        prop::sample::select(words.to_vec()).prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 8, 3, move |inner| {
        let entries = prop::collection::vec((prop::sample::select(keys.to_vec()), inner.clone()), 0..3);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), entries.prop_map(Value::from_iter)]
    })
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (key.replace('/', "~1"), value));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, value)| (index.to_string(), value));
    fields.chain(items).for_each(|(step, value)| pointers(value, format!("{at}/{step}"), all));
    all.push(at);
}

/// `sound` with a few of its parts overwritten, which reaches deeper than JSON made from nothing.
pub(crate) fn damaged(sound: Value) -> impl Strategy<Value = Value> {
    let mut places = Vec::new();
    pointers(&sound, String::new(), &mut places);
    prop::collection::vec((prop::sample::select(places), any_json()), 0..4).prop_map(move |blows| {
        let mut value = sound.clone();
        for (place, rubbish) in blows {
            match (value.pointer_mut(&place), rubbish) {
                (Some(Value::Object(fields)), Value::Object(more)) => fields.extend(more),
                (Some(part), rubbish) => *part = rubbish,
                (None, _) => {}
            }
        }
        value
    })
}

pub(crate) fn sound_template() -> Value {
    json!({
        "metadata": {"labels": {"team": "red"}, "finalizers": ["example.com/a"]},
        "spec": {
            "containers": [{
                "name": "main",
                "image": "app:1",
                "args": ["a"],
                "ports": [{"containerPort": 80}],
                "env": [{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
                "resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "500m"}},
                "volumeMounts": [{"name": "work", "mountPath": "/work"}],
                "startupProbe": {"httpGet": {"port": 80}},
            }],
            "tolerations": [{"operator": "Exists"}],
            "volumes": [{"name": "work", "emptyDir": {}}],
        },
    })
}

fn sound_selector() -> Value {
    json!({"matchLabels": {"a": "b"}, "matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}]})
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_quantity_is_refused_or_prints_as_itself(text in r"[-+]?[0-9]{0,32}\.?[0-9]{0,45}([KMGE]i|[numkE]|[eE]-?[0-9]{1,11})?|\PC{0,6}") {
        prop_assert_eq!(Quantity::respell(&json!(text.trim())).is_ok(), text.trim().parse::<Quantity>().is_ok());
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.rounded_to_milli().is_zero(), quantity.is_zero());
            prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn any_duration_is_refused_or_prints_as_itself(text in r"[-+]?([0-9]{0,12}\.?[0-9]{0,40}(ns|µs|ms|s|m|h|d)?){0,3}|\PC{0,6}") {
        if let Ok(duration) = duration::parse(&text) {
            prop_assert_eq!(duration::parse(&duration::format(duration)), Ok(duration));
        }
    }

    #[test]
    fn any_selector_is_refused_or_overlaps_itself_if_it_can_match(value in damaged(sound_selector())) {
        if let Ok(Ok(selector)) = serde_json::from_value::<LabelSelector>(value).map(|wire| wire.compile()) {
            prop_assert_eq!(selector.overlap(&selector).is_some(), selector.is_satisfiable());
        }
    }

    #[test]
    fn any_template_has_a_stable_canonical_form_or_a_fault(mut template in damaged(sound_template())) {
        match canonical_json(Root::PodTemplate, &template) {
            Ok(text) => prop_assert_eq!(canonical_json(Root::PodTemplate, &serde_json::from_str(&text)?), Ok(text)),
            Err(fault) => prop_assert!(check_pod_template(&template, &[]).contains(&fault)),
        }
        default_pod_template(&mut template);
        let once = template.clone();
        default_pod_template(&mut template);
        prop_assert_eq!(template, once);
    }

    #[test]
    fn any_patch_merges_unless_its_shape_shows_a_fault(
        original in damaged(sound_template()),
        patch in damaged(sound_template()),
    ) {
        prop_assert!(strategic_merge(&original, &patch).is_ok() || !patch_shape(&patch).errors.is_empty());
    }
}
