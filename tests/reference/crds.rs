use sandkeeper::api::crd;
use serde_json::{Value, json};

/// Without descriptions, which are each project's own, and with `required` in one order.
fn meaning(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut fields = fields.clone();
            fields.retain(|key, value| key != "description" || !value.is_string());
            if let Some(Value::Array(required)) = fields.get_mut("required") {
                required.sort_by_key(Value::to_string);
            }
            fields.iter().map(|(key, value)| (key, meaning(value))).collect()
        }
        Value::Array(items) => items.iter().map(meaning).collect(),
        scalar => scalar.clone(),
    }
}

#[test]
fn the_crds_have_the_same_fields_defaults_rules_columns_and_subresources() {
    for (kind, ours) in crd::definitions() {
        let theirs: Value = serde_saphyr::from_str(&crate::read(&format!("crds/{}.yaml", kind.plural()))).unwrap();
        assert_eq!(ours["metadata"]["name"], theirs["metadata"]["name"]);
        assert_eq!(json!(json_patch::diff(&meaning(&ours["spec"]), &meaning(&theirs["spec"]))), json!([]), "{kind}");
    }
}
