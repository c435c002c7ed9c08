kind: Namespace
apiVersion: v1
metadata:
  name: lazaret
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# In place of a provisioner.
kind: PersistentVolume
apiVersion: v1
metadata:
  name: disk
spec:
  capacity: {storage: 20Gi}
  accessModes: [ReadWriteOnce]
  local: {path: $DIR/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]
