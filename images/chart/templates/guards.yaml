{{- /* This renders nothing. It stops a change that would lock checkers out, or cannot work. */ -}}
{{- $name := .Release.Name }}
{{- if gt (len $name) 45 }}
  {{- fail "the release's name must be at most 45 characters" }}
{{- end }}
{{- if and (gt (int .Values.api.replicas) 1) (not .Values.database.postgresSecret) }}
  {{- fail "api.replicas above 1 needs PostgreSQL: set database.postgresSecret" }}
{{- end }}
{{- if and .Values.clamd.signatures.mirror .Values.clamd.signatures.volume }}
  {{- fail "set clamd.signatures.mirror or clamd.signatures.volume, and not both" }}
{{- end }}
{{- if not (has .Values.inspect.secret .Values.secrets.inspect) }}
  {{- fail (printf "inspect.secret is %s, which secrets.inspect does not list" .Values.inspect.secret) }}
{{- end }}

{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
  {{- $ours := and (eq (dig "labels" "app.kubernetes.io/instance" "" .metadata) $name) (eq (toString .status.phase) "Running") }}
  {{- $holds := dig "annotations" "lazaret/holds" "" .metadata }}
  {{- $accepts := dig "annotations" "lazaret/accepts" "" .metadata }}
  {{- if and $ours $holds (not (has $holds $.Values.secrets.inspect)) }}
    {{- fail (printf "the checker %s still holds %s: keep that in secrets.inspect until inspect.secret has moved and the old checkers have ended" .metadata.name $holds) }}
  {{- end }}
  {{- if and $ours $accepts (not (has $.Values.inspect.secret (splitList "," $accepts))) }}
    {{- fail (printf "the API pod %s does not accept %s yet: add that to secrets.inspect in an upgrade of its own" .metadata.name $.Values.inspect.secret) }}
  {{- end }}
{{- end }}
