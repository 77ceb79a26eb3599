{{- $deployment := include "sandkeeper.file" (list $ "base/deployment.yaml") | fromYaml }}
{{- $template := $deployment.spec.template }}
{{- $pod := $template.spec }}
{{- $container := first $pod.containers }}

{{- $args := $container.args }}
{{- $volumes := .Values.extraVolumes }}
{{- $mounts := .Values.extraVolumeMounts }}
{{- with .Values.webhook.certificateSecret }}
  {{- $args = append $args "--webhook-cert-path=/certificate" }}
  {{- $volumes = append $volumes (dict "name" "certificate" "secret" (dict "secretName" .)) }}
  {{- $mounts = append $mounts (dict "name" "certificate" "mountPath" "/certificate" "readOnly" true) }}
{{- end }}

{{- $_ := set $deployment.spec "replicas" (int .Values.replicas) }}
{{- $_ = set $template.metadata "labels" (merge $template.metadata.labels .Values.podLabels) }}
{{- with .Values.podAnnotations }}{{ $_ = set $template.metadata "annotations" . }}{{ end }}
{{- with $volumes }}{{ $_ = set $pod "volumes" . }}{{ end }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" "hostNetwork" }}
  {{- if $value }}{{ $_ = set $pod $key $value }}{{ end }}
{{- end }}

{{- $_ = set $container "image" (printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion)) }}
{{- $_ = set $container "imagePullPolicy" .Values.image.pullPolicy }}
{{- $_ = set $container "args" (concat $args .Values.extraArgs) }}
{{- $_ = set $container "env" (concat $container.env .Values.extraEnv) }}
{{- $_ = set $container "resources" .Values.resources }}
{{- with $mounts }}{{ $_ = set $container "volumeMounts" . }}{{ end }}
{{ toYaml $deployment }}
