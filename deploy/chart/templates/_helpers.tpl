{{/* Arguments: the root context, the full image name (may be empty), and the image's name within the registry. */}}
{{- define "borg.image" -}}
{{- $root := index . 0 -}}
{{- with index . 1 -}}
{{ . }}
{{- else -}}
{{- $registry := required "set registry, or operatorImage and serverImage" $root.Values.registry -}}
{{ trimSuffix "/" $registry }}/{{ index . 2 }}:{{ $root.Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* Arguments: the root context and the spec of the operator's pod, which is modified in place. */}}
{{- define "borg.configure" -}}
{{- $root := index . 0 -}}
{{- $pod := index . 1 -}}
{{- $values := $root.Values -}}
{{- $server := include "borg.image" (list $root $values.serverImage "borg-server") -}}
{{- $_ := set (first $pod.initContainers) "image" $server -}}
{{- $_ := set (first $pod.containers) "image" (include "borg.image" (list $root $values.operatorImage "borg-operator")) -}}
{{- $settings := dict "BORG_SERVER_IMAGE" $server "BORG_VOLUME_PROTECTION" (toString $values.volumeProtection) -}}
{{- $_ := set $settings "BORG_PASSPHRASE_COPIES" (toString (ne (toString $values.passphraseCopies) "false")) -}}
{{- range (first $pod.containers).env -}}
{{- $_ := set . "value" (get $settings .name | default .value) -}}
{{- end -}}
{{- range $values.imagePullSecrets -}}
{{- $_ := set $pod "imagePullSecrets" (append ($pod.imagePullSecrets | default list) (dict "name" .)) -}}
{{- end -}}
{{- $_ := mergeOverwrite $pod $values.pod -}}
{{- end -}}
