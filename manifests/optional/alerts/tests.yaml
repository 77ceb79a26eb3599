# For `promtool test rules`. rules.yaml is the spec of alerts.yaml.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - series: sandkeeper_build_info{instance="a"}
        values: 1x10 stale
    alert_rule_test:
      - {alertname: SandkeeperDown, eval_time: 10m, exp_alerts: []}
      - alertname: SandkeeperDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica can be scraped. If none runs, pools and ops cannot be changed.
              runbook_url: docs/troubleshooting.md#sandkeeperdown
  - interval: 1m
    input_series:
      - series: leader_election_master_status{name="f57b9a68.kruise.io",instance="a"}
        values: 0x30
      - series: leader_election_master_status{name="f57b9a68.kruise.io",instance="b"}
        values: 1x10 0x20
    alert_rule_test:
      - {alertname: SandkeeperNoLeader, eval_time: 10m, exp_alerts: []}
      - alertname: SandkeeperNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica holds the Lease, so no Sandbox, claim or op makes progress.
              runbook_url: docs/troubleshooting.md#sandkeepernoleader
  - interval: 1m
    input_series:
      - series: sandkeeper_certificate_expiry_timestamp_seconds{listener="webhook"}
        values: 1210200x30
    alert_rule_test:
      - {alertname: SandkeeperCertificateExpiring, eval_time: 10m, exp_alerts: []}
      - alertname: SandkeeperCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, listener: webhook}
            exp_annotations:
              summary: The webhook certificate expires in less than 14 days.
              runbook_url: docs/troubleshooting.md#sandkeepercertificateexpiring
  - interval: 1m
    input_series:
      - series: sandkeeper_certificate_errors_total
        values: 0 1x19 1+30x20
    alert_rule_test:
      - {alertname: SandkeeperCertificateErrors, eval_time: 15m, exp_alerts: []}
      - alertname: SandkeeperCertificateErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A certificate cannot be loaded or renewed, or the webhooks cannot be registered.
              runbook_url: docs/troubleshooting.md#sandkeepercertificateerrors
  - interval: 1m
    input_series:
      - series: controller_runtime_webhook_latency_seconds_bucket{webhook="/validate-sandboxset",le="0.512"}
        values: 0+60x10 600x30
      - series: controller_runtime_webhook_latency_seconds_bucket{webhook="/validate-sandboxset",le="4.096"}
        values: 0+60x40
      - series: controller_runtime_webhook_latency_seconds_bucket{webhook="/validate-sandboxset",le="+Inf"}
        values: 0+60x40
    alert_rule_test:
      - {alertname: SandkeeperAdmissionSlow, eval_time: 10m, exp_alerts: []}
      - alertname: SandkeeperAdmissionSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, webhook: /validate-sandboxset}
            exp_annotations:
              summary: Reviews at /validate-sandboxset take more than a second.
              runbook_url: docs/troubleshooting.md#sandkeeperadmissionslow
  - interval: 1m
    input_series:
      - series: controller_runtime_reconcile_total{controller="sandbox-controller"}
        values: 0+100x50
      - series: controller_runtime_reconcile_errors_total{controller="sandbox-controller"}
        values: 0+10x20 200+90x30
    alert_rule_test:
      - {alertname: SandkeeperPassesFailing, eval_time: 20m, exp_alerts: []}
      - alertname: SandkeeperPassesFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, controller: sandbox-controller}
            exp_annotations:
              summary: Most passes of sandbox-controller fail.
              runbook_url: docs/troubleshooting.md#sandkeeperpassesfailing
  - interval: 1m
    input_series:
      - series: controller_runtime_reconcile_panics_total{controller="sandboxset-controller"}
        values: 0x10 1x30
    alert_rule_test:
      - {alertname: SandkeeperPanics, eval_time: 30m, exp_alerts: []}
      - alertname: SandkeeperPanics
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, controller: sandboxset-controller}
            exp_annotations:
              summary: A pass of sandboxset-controller panicked.
              runbook_url: docs/troubleshooting.md#sandkeeperpanics
  - interval: 1m
    input_series:
      - series: sandkeeper_watch_restarts_total{resource="pods",cause="expired"}
        values: 0+1x40
      - series: sandkeeper_watch_restarts_total{resource="pods",cause="stalled"}
        values: 0x20 0+2x20
    alert_rule_test:
      - {alertname: SandkeeperWatchesFailing, eval_time: 20m, exp_alerts: []}
      - alertname: SandkeeperWatchesFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, resource: pods}
            exp_annotations:
              summary: The watch of pods keeps breaking.
              runbook_url: docs/troubleshooting.md#sandkeeperwatchesfailing
  - interval: 1m
    input_series:
      - series: sandkeeper_op_status_phase{namespace="team",name="roll",phase="Updating"}
        values: 1x10 stale
      - series: sandkeeper_op_status_phase{namespace="team",name="roll",phase="Failed"}
        values: _x11 1x10
    alert_rule_test:
      - {alertname: SandkeeperOpFailed, eval_time: 10m, exp_alerts: []}
      - alertname: SandkeeperOpFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, name: roll}
            exp_annotations:
              summary: Op team/roll ended Failed.
              runbook_url: docs/troubleshooting.md#sandkeeperopfailed
  - interval: 1m
    input_series:
      - series: sandboxset_available_replicas{namespace="team",name="python"}
        values: 3x10 0x20
      - series: sandboxset_desired_replicas{namespace="team",name="python"}
        values: 3x30
      - series: sandboxset_available_replicas{namespace="team",name="off"}
        values: 0x30
      - series: sandboxset_desired_replicas{namespace="team",name="off"}
        values: 0x30
    alert_rule_test:
      - {alertname: SandkeeperPoolEmpty, eval_time: 15m, exp_alerts: []}
      - alertname: SandkeeperPoolEmpty
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, name: python}
            exp_annotations:
              summary: Pool team/python has no Sandbox to claim.
              runbook_url: docs/troubleshooting.md#sandkeeperpoolempty
