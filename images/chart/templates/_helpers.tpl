{{/* Most of these take (list $ COMPONENT). */}}

{{- define "lazaret.name" -}}
{{- $release := (index . 0).Release.Name -}}
{{- printf "%s-%s" $release (index . 1) -}}
{{- end -}}

{{- define "lazaret.selector" -}}
app.kubernetes.io/name: lazaret
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- with index . 1 }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "lazaret.metadata" -}}
name: {{ include "lazaret.name" . }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels: {{- include "lazaret.selector" . | nindent 2 }}
{{- end -}}

{{- define "lazaret.secret" -}}
{{ .Values.secrets.existing | default (include "lazaret.name" (list . "secrets")) }}
{{- end -}}

{{/* The largest file size of any app, in MiB. It takes $. An upgrade with --reuse-values may have no maxPolicyMiB. */}}
{{- define "lazaret.largestMiB" -}}
{{ .Values.limits.maxPolicyMiB | default .Values.limits.maxMiB | int }}
{{- end -}}

{{- define "lazaret.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "lazaret.metadata" . | nindent 2 }}
  {{- with and (eq (index . 1) "api") (index . 0).Values.api.accountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end -}}

{{/* What every pod has. It takes the component's values. */}}
{{- define "lazaret.pod" -}}
{{- $root := index . 0 -}}
{{- $component := index . 1 -}}
{{- $values := get $root.Values $component | default dict -}}
serviceAccountName: {{ include "lazaret.name" (list $root (ternary $component "nobody" (has $component (list "api" "replacer")))) }}
automountServiceAccountToken: {{ eq $component "replacer" }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- if not $root.Values.assignedUser }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  {{- if eq $component "api" }}
  {{- if not $root.Values.assignedUser }}
  fsGroup: 65532
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with $values.runtimeClassName }}
runtimeClassName: {{ . | quote }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
tolerations:
  # By default a lost node's pods are replaced after 5 minutes, which is longer than a heartbeat.
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  {{- with $values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    {{- /* A Deployment's old pods stay during an upgrade, and must not count in the spread. A StatefulSet's do not stay. */}}
    {{- if not (has $component (list "inspect" "fetch" "source")) }}
    matchLabelKeys: [pod-template-hash]
    {{- end }}
    labelSelector:
      matchLabels: {{- include "lazaret.selector" . | nindent 8 }}
{{- end -}}

{{/* What every container has. It takes (list $ IMAGE PROBED_PORT). */}}
{{- define "lazaret.container" -}}
{{- $image := (index . 0).Values.image -}}
{{- $name := index . 1 -}}
{{- $repository := required "set image.repository, or give helm the dist/images/values.yaml that make images wrote" $image.repository -}}
name: {{ $name }}
{{- with get $image.digests $name }}
image: {{ printf "%s/%s@%s" $repository $name . | quote }}
imagePullPolicy: IfNotPresent
{{- else }}
{{- $missing := printf "image.digests has no %s and image.tag is empty: a release has the source image only if it was made with SOURCE=on" $name }}
image: {{ printf "%s/%s:%s" $repository $name (required $missing $image.tag) | quote }}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
# No exec probe: it would inherit the container's secrets, and be dumpable.
startupProbe:
  httpGet: {path: /healthz, port: {{ index . 2 }}}
  periodSeconds: 1
  failureThreshold: 330
livenessProbe:
  httpGet: {path: /healthz, port: {{ index . 2 }}}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: {{ index . 2 }}}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end -}}

{{/* A component's Service. It takes (list $ COMPONENT NAME PORT). */}}
{{- define "lazaret.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "lazaret.metadata" (list (index . 0) (index . 2)) | nindent 2 }}
spec:
  selector: {{- include "lazaret.selector" . | nindent 4 }}
  ports:
    - {name: {{ index . 2 }}, port: {{ index . 3 }}}
{{- end -}}

{{- define "lazaret.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "lazaret.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lazaret.selector" . | nindent 6 }}
{{- end -}}
