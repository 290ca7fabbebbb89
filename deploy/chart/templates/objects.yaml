{{/* The files are copies of the plain manifests. The CRDs are among them, since Helm never upgrades a crds/ folder. */}}
{{- $files := list "crds.yaml" "operator-deployment.yaml" }}
{{- $hasPrometheus := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule" }}
{{- if ternary .Values.monitoring $hasPrometheus (kindIs "bool" .Values.monitoring) }}
{{- $files = append $files "monitoring.yaml" }}
{{- end }}
{{- $isGke := contains "-gke" .Capabilities.KubeVersion.Version }}
{{- $hasPresence := ternary .Values.operatorPresence (not $isGke) (kindIs "bool" .Values.operatorPresence) }}
{{- range $files }}
{{- $text := $.Files.Get (print "files/" .) | required (print "files/" . " is missing") }}
{{- $text = replace "namespace: borg-system" (print "namespace: " (quote $.Release.Namespace)) $text }}
{{- $text = replace "-n borg-system" (print "-n " $.Release.Namespace) $text }}
{{- range splitList "\n---\n" $text }}
{{- $object := fromYaml . }}
{{- if eq $object.kind "Deployment" }}
{{- include "borg.configure" (list $ $object.spec.template.spec) }}
{{- end }}
{{- $isForVolumes := eq $object.metadata.name "borg-operator-volumes" }}
{{- $isForPresence := eq $object.metadata.name "borg-operator-presence" }}
{{- if and (ne $object.kind "Namespace") (or $.Values.volumeProtection (not $isForVolumes)) (or $hasPresence (not $isForPresence)) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
