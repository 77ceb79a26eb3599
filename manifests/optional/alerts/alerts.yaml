apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sandkeeper
  namespace: sandbox-system
spec:
  groups:
    - name: sandkeeper
      rules:
        - alert: SandkeeperDown
          expr: absent(sandkeeper_build_info)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica can be scraped. If none runs, pools and ops cannot be changed.
            runbook_url: docs/troubleshooting.md#sandkeeperdown
        - alert: SandkeeperNoLeader
          expr: max(leader_election_master_status{name="f57b9a68.kruise.io"}) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica holds the Lease, so no Sandbox, claim or op makes progress.
            runbook_url: docs/troubleshooting.md#sandkeepernoleader
        - alert: SandkeeperCertificateExpiring
          expr: min by (listener) (sandkeeper_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The {{ $labels.listener }} certificate expires in less than 14 days.
            runbook_url: docs/troubleshooting.md#sandkeepercertificateexpiring
        - alert: SandkeeperCertificateErrors
          expr: sum(rate(sandkeeper_certificate_errors_total[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A certificate cannot be loaded or renewed, or the webhooks cannot be registered.
            runbook_url: docs/troubleshooting.md#sandkeepercertificateerrors
        - alert: SandkeeperAdmissionSlow
          expr: |-
            histogram_quantile(0.99, sum by (le, webhook) (
              rate(controller_runtime_webhook_latency_seconds_bucket{webhook=~"/(default|validate)-(sandbox.*|pod-delete)"}[5m])
            )) > 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Reviews at {{ $labels.webhook }} take more than a second.
            runbook_url: docs/troubleshooting.md#sandkeeperadmissionslow
        - alert: SandkeeperPassesFailing
          expr: |-
            sum by (controller) (rate(controller_runtime_reconcile_errors_total{controller=~"sandbox.*-controller"}[5m]))
              / sum by (controller) (rate(controller_runtime_reconcile_total[5m])) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Most passes of {{ $labels.controller }} fail.
            runbook_url: docs/troubleshooting.md#sandkeeperpassesfailing
        - alert: SandkeeperPanics
          expr: sum by (controller) (increase(controller_runtime_reconcile_panics_total{controller=~"sandbox.*-controller"}[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A pass of {{ $labels.controller }} panicked.
            runbook_url: docs/troubleshooting.md#sandkeeperpanics
        - alert: SandkeeperWatchesFailing
          expr: sum by (resource) (rate(sandkeeper_watch_restarts_total{cause!="expired"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The watch of {{ $labels.resource }} keeps breaking.
            runbook_url: docs/troubleshooting.md#sandkeeperwatchesfailing
        - alert: SandkeeperOpFailed
          expr: max by (namespace, name) (sandkeeper_op_status_phase{phase="Failed"})
          labels: {severity: warning}
          annotations:
            summary: Op {{ $labels.namespace }}/{{ $labels.name }} ended Failed.
            runbook_url: docs/troubleshooting.md#sandkeeperopfailed
        - alert: SandkeeperPoolEmpty
          expr: |-
            max by (namespace, name) (sandboxset_available_replicas) == 0
              and on (namespace, name) sandboxset_desired_replicas > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Pool {{ $labels.namespace }}/{{ $labels.name }} has no Sandbox to claim.
            runbook_url: docs/troubleshooting.md#sandkeeperpoolempty
