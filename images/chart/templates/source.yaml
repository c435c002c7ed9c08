{{- $values := .Values.source }}
{{- if $values.enabled }}
{{ include "lazaret.checker" (list . "source" "source") }}
            - {name: LAZARET_FORGE, value: {{ quote $values.forge }}}
            - {name: LAZARET_SCRATCH, value: /scratch}
            - {name: LAZARET_VOLUME, value: /volume}
            {{- if $values.unprefixedArchives }}
            - {name: LAZARET_UNPREFIXED_ARCHIVES, value: "true"}
            {{- end }}
            {{- if $values.certificates }}
            - {name: SSL_CERT_DIR, value: /etc/forge}
            {{- end }}
          resources:
            requests: {{- toYaml (merge (dict "ephemeral-storage" "768Mi") $values.requests) | nindent 14 }}
            limits:
              cpu: 2
              # Room for Syft's whole address space, since gVisor ignores its lower limit, and for the supervisor.
              memory: {{ add 3328 512 }}Mi
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: volume, mountPath: /volume}
            {{- if $values.certificates }}
            - {name: certificates, mountPath: /etc/forge, readOnly: true}
            {{- end }}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: volume
          emptyDir: {sizeLimit: 768Mi}
        {{- with $values.certificates }}
        - name: certificates
          configMap: {name: {{ quote . }}}
        {{- end }}
{{- end }}
