{{- range list "rbac" "disruption-budget" "services" "webhooks" }}
---
{{ include "sandkeeper.file" (list $ (printf "base/%s.yaml" .)) }}
{{- end }}
