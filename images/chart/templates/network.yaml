{{- define "lazaret.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "lazaret.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "lazaret.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- end -}}

{{- define "lazaret.peer" -}}
[{podSelector: {matchLabels: {{ include "lazaret.selector" . | fromYaml | toJson }}}}]
{{- end -}}

{{- define "lazaret.dns" -}}
{{- /* An upgrade with --reuse-values may have no dnsPort. */ -}}
{{- $port := .Values.networkPolicy.dnsPort | default 53 | int -}}
- to: {{ toJson .Values.networkPolicy.dns }}
  ports: [{port: {{ $port }}, protocol: UDP}, {port: {{ $port }}, protocol: TCP}]
{{- end -}}

{{/* The internet, without the private, link-local and carrier-grade NAT ranges or what translates into them. */}}
{{- define "lazaret.internet" -}}
- ipBlock:
    cidr: 0.0.0.0/0
    except: [0.0.0.0/8, 10.0.0.0/8, 100.64.0.0/10, 127.0.0.0/8, 169.254.0.0/16, 172.16.0.0/12, 192.0.0.0/24, 192.168.0.0/16, 198.18.0.0/15, 224.0.0.0/3]
- ipBlock:
    cidr: 2000::/3
    except: ["2001::/23", "2002::/16"]
{{- end -}}

{{/* The port of a URL. It takes the URL. */}}
{{- define "lazaret.port" -}}
{{- $url := urlParse . -}}
{{ regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary 443 80 (eq $url.scheme "https")) }}
{{- end -}}

{{- $peers := .Values.networkPolicy }}
{{ include "lazaret.checkerPolicy" (list . "inspect") }}
---
{{- if .Values.fetch.enabled }}
{{ include "lazaret.checkerPolicy" (list . "fetch") }}
    - to: {{- include "lazaret.internet" . | nindent 8 }}
      ports: [{port: 80}, {port: 443}]
---
{{- end }}
{{- if .Values.source.enabled }}
{{ include "lazaret.checkerPolicy" (list . "source") }}
    - to: {{ toJson $peers.forge }}
      ports: [{port: {{ include "lazaret.port" .Values.source.forge }}}]
---
{{- end }}
{{- if include "lazaret.replacing" . }}
{{ include "lazaret.policy" (list . "replacer") }}
  egress:
    - to: {{ $peers.kubernetes | default list | toJson }}
      ports:
        {{- range $peers.kubernetesPorts | default (list 443 6443) }}
        - port: {{ int . }}
        {{- end }}
---
{{- end }}
{{ include "lazaret.policy" (list . "api") }}
  ingress:
    - from: {{ toJson $peers.apps }}
      ports: [{port: 8080}]
    {{- range include "lazaret.roles" . | fromJsonArray }}
    - from: {{ include "lazaret.peer" (list $ .) }}
      ports: [{port: 8081}]
    {{- end }}
    {{- with $peers.monitoring }}
    - from: {{ toJson . }}
      ports: [{port: 8082}]
    {{- end }}
  egress:
    {{- include "lazaret.dns" . | nindent 4 }}
    - to: {{ include "lazaret.peer" (list . "clamd") }}
      ports: [{port: 3310}]
    {{- if .Values.database.postgresSecret }}
    - to: {{ toJson $peers.postgres }}
      ports: [{port: {{ .Values.database.postgresPort | int }}}]
    {{- end }}
    {{- range $peers.fromApi }}
    - {{ toJson . }}
    {{- end }}
---
{{ include "lazaret.policy" (list . "clamd") }}
  ingress:
    - from: {{ include "lazaret.peer" (list . "api") }}
      ports: [{port: 3310}]
  {{- $signatures := .Values.clamd.signatures }}
  {{- if not $signatures.volume }}
  egress:
    {{- include "lazaret.dns" . | nindent 4 }}
    {{- with $signatures.mirror }}
    - to: {{ toJson $peers.mirror }}
      ports: [{port: {{ include "lazaret.port" . }}}]
    {{- else }}
    - to: {{- include "lazaret.internet" . | nindent 8 }}
      ports: [{port: 443}]
    {{- end }}
  {{- end }}
