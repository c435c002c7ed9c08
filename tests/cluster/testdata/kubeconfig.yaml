kind: Config
apiVersion: v1
clusters:
  - name: here
    cluster:
      server: https://$NODE:6443
      certificate-authority: $DIR/apiserver.crt
users:
  - name: tester
    user:
      token: $TOKEN
contexts:
  - name: here
    context: {cluster: here, user: tester, namespace: lazaret}
current-context: here
