apiVersion: v1
kind: PersistentVolume
metadata: {name: uploads}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadOnlyMany]
  hostPath: {path: $DIR/uploads}
  claimRef: {namespace: lazaret, name: uploads}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec:
  accessModes: [ReadOnlyMany]
  resources: {requests: {storage: 1Gi}}
