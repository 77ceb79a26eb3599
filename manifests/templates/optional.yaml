{{- if .Values.networkPolicy.enabled }}
{{- $policy := include "sandkeeper.file" (list $ "optional/network-policy/network-policy.yaml") | fromYaml }}
{{- $webhook := first $policy.spec.ingress }}
{{- range .Values.networkPolicy.apiServerCidrs }}
  {{- $_ := set $webhook "from" (append ($webhook.from | default list) (dict "ipBlock" (dict "cidr" .))) }}
{{- end }}
{{- with .Values.networkPolicy.metricsNamespaceLabels }}
  {{- $_ := set (first (last $policy.spec.ingress).from).namespaceSelector "matchLabels" . }}
{{- end }}
---
{{ toYaml $policy }}
{{- end }}

{{- range $part, $values := dict "service-monitor" .Values.serviceMonitor "alerts" .Values.alerts }}
{{- if $values.enabled }}
{{- $text := include "sandkeeper.file" (list $ (printf "optional/%s/%s.yaml" $part $part)) }}
{{- $object := $text | replace "docs/troubleshooting.md" $.Values.alerts.runbook | fromYaml }}
{{- with $values.labels }}{{ $_ := set $object.metadata "labels" . }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandkeeper-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {grafana_dashboard: "1"}
data:
  sandkeeper.json: {{ .Files.Get "optional/dashboard/sandkeeper.json" | quote }}
{{- end }}
