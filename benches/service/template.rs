//! A realistic Pod template.

use serde_json::{Value, json};

pub fn template() -> Value {
    template_with(10)
}

pub fn template_with(variables: usize) -> Value {
    let env: Vec<_> = (0..variables)
        .map(|n| json!({"name": format!("SETTING_{n}"), "value": format!("the value of setting {n}")}))
        .collect();
    json!({
        "metadata": {"labels": {"app": "interpreter"}},
        "spec": {
            "containers": [{
                "name": "main",
                "image": "app:1",
                "env": env,
                "resources": {"requests": {"cpu": "500m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
                "ports": [{"name": "runtime", "containerPort": 49983}],
                "volumeMounts": [{"name": "work", "mountPath": "/work"}],
            }],
            "volumes": [{"name": "work", "emptyDir": {}}],
        },
    })
}
