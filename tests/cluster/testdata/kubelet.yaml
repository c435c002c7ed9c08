kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
clusterDNS: [$NODE]
clusterDomain: cluster.local
resolvConf: ""

# Nothing else is on its network, so kubectl logs needs no certificates.
authorization:
  mode: AlwaysAllow
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}

# It must change nothing on the host, nor care how full that is.
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
volumePluginDir: /run/plugins
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 1Mi
