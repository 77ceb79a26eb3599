{{/* A plain manifest of this folder, moved to the release's namespace. Takes (list $ PATH). */}}
{{- define "sandkeeper.file" -}}
{{- $root := index . 0 -}}
{{ $root.Files.Get (index . 1) | replace "sandbox-system" ($root.Release.Namespace | quote) }}
{{- end }}
