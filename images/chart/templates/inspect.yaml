{{- $values := .Values.inspect }}
{{- $largest := include "lazaret.largestMiB" . }}
{{- /* Scratch holds the file, and the intermediate versions that lead to a disarmed copy. */}}
{{- $scratchMiB := add 16 (mul 4 $largest) }}
{{- /* With several CPUs, there is room for one more tool, such as one that is asked for its version. */}}
{{- $tools := add $values.cpus (min 1 (sub $values.cpus 1)) }}
{{ include "lazaret.checker" (list . "inspect" "checker") }}
            - {name: LAZARET_JOBS, value: {{ $values.cpus | int | quote }}}
            - {name: LAZARET_SCRATCH, value: /scratch}
          resources:
            requests: {{- toYaml $values.requests | nindent 14 }}
            limits:
              cpu: {{ $values.cpus | int }}
              # Room for every tool at its own limit, the volume, the download and its rewritten versions, and the supervisor with
              # gVisor's kernel. With less, one file could get the whole container killed, and go unreported.
              memory: {{ add (mul 512 $tools) $scratchMiB (mul 10 $largest) 384 }}Mi
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: {{ $scratchMiB }}Mi}
