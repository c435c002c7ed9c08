# Puts the pods that read untrusted files on a gVisor node pool. The selector and the
# toleration are those of GKE Sandbox; use your pool's. The nodes need a runsc of 2026
# or later, without --oci-seccomp: otherwise the checkers refuse to start, and say so.
inspect: &gvisor
  runtimeClassName: gvisor
  nodeSelector:
    sandbox.gke.io/runtime: gvisor
  tolerations:
    - {key: sandbox.gke.io/runtime, operator: Equal, value: gvisor, effect: NoSchedule}

fetch: *gvisor
source: *gvisor
clamd: *gvisor
