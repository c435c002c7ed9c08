{{- /* This renders nothing. It stops a change that would lock checkers out, or cannot work. */ -}}
{{- $name := .Release.Name }}
{{- /* A StatefulSet whose name is over 52 characters can make no pod. */}}
{{- if gt (len $name) 44 }}
  {{- fail "the release's name must be at most 44 characters" }}
{{- end }}
{{- if and (gt (int .Values.api.replicas) 1) (not .Values.database.postgresSecret) }}
  {{- fail "api.replicas above 1 needs PostgreSQL: set database.postgresSecret" }}
{{- end }}
{{- if lt (int (include "lazaret.largestMiB" .)) (int .Values.limits.maxMiB) }}
  {{- fail "limits.maxPolicyMiB must be 0, or at least limits.maxMiB" }}
{{- end }}
{{- if and .Values.clamd.signatures.mirror .Values.clamd.signatures.volume }}
  {{- fail "set clamd.signatures.mirror or clamd.signatures.volume, and not both" }}
{{- end }}
{{- if and .Values.callbacks.url (not .Values.networkPolicy.fromApi) }}
  {{- fail "callbacks.url needs a rule in networkPolicy.fromApi that lets the API reach it" }}
{{- end }}
{{- $bucket := .Values.bucket | default dict }}
{{- if and $bucket.url (not .Values.networkPolicy.fromApi) }}
  {{- fail "bucket.url needs a rule in networkPolicy.fromApi that lets the API reach it" }}
{{- end }}
{{- if and (or $bucket.region $bucket.secret) (not $bucket.url) }}
  {{- fail "bucket.region and bucket.secret need bucket.url" }}
{{- end }}
{{- if and .Values.source.enabled (not (and .Values.source.forge .Values.source.organisation .Values.networkPolicy.forge)) }}
  {{- fail "source.enabled needs source.forge, source.organisation and networkPolicy.forge" }}
{{- end }}

{{- $pods := (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- range $role := include "lazaret.roles" . | fromJsonArray }}
  {{- $listed := get $.Values.secrets $role }}
  {{- $secret := (get $.Values $role).secret }}
  {{- if not (has $secret $listed) }}
    {{- fail (printf "%s.secret is %s, which secrets.%[1]s does not list" $role $secret) }}
  {{- end }}
  {{- range $pods }}
    {{- $ours := and (eq (dig "labels" "app.kubernetes.io/instance" "" .metadata) $name) (eq (toString .status.phase) "Running") }}
    {{- $holds := dig "annotations" "lazaret/holds" "" .metadata }}
    {{- $accepts := dig "annotations" "lazaret/accepts" "" .metadata }}
    {{- if and $ours (hasPrefix $role $holds) (not (has $holds $listed)) }}
      {{- fail (printf "the checker %s still holds %s: keep that in secrets.%s until %[3]s.secret has moved and the old checkers have ended" .metadata.name $holds $role) }}
    {{- end }}
    {{- /* A role that is only now being switched on has no checker to lock out. */}}
    {{- if and $ours (regexMatch (printf "(^|,)%s-" $role) $accepts) (not (has $secret (splitList "," $accepts))) }}
      {{- fail (printf "the API pod %s does not accept %s yet: add that to secrets.%s in an upgrade of its own" .metadata.name $secret $role) }}
    {{- end }}
  {{- end }}
{{- end }}
