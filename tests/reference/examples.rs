use crate::support::*;

#[tokio::test]
async fn the_examples_are_admitted_and_the_misspelt_field_is_warned_of() {
    let ns = shared().await;
    let mut warnings = Vec::new();
    for name in ["claim", "code-interpreter", "desktop", "sandbox"] {
        let example =
            yaml(&crate::read(&format!("examples/{name}.yaml"))).with(json!({"metadata": {"namespace": null}}));
        warnings.extend(ns.try_create(example).await.unwrap().1);
    }
    let expected = [
        r#"spec.template.spec.containers[0].ImagePullPolicy: unknown field; did you mean "imagePullPolicy"?"#,
        "spec.volumeClaimTemplates[0].metadata.name: no container mounts this volume, so nothing will be kept on it",
    ];
    assert_eq!(warnings, expected);
}
