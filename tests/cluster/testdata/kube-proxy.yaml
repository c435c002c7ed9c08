kind: KubeProxyConfiguration
apiVersion: kubeproxy.config.k8s.io/v1alpha1
clientConnection:
  kubeconfig: $DIR/kubeconfig.yaml
mode: nftables
# So that an answer from a pod on the same bridge comes back through the node.
nftables:
  masqueradeAll: true
# Zero leaves the host's settings alone.
oomScoreAdj: 0
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
