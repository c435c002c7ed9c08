// Package cluster installs the chart on a real one-node Kubernetes cluster.
//
// The cluster lives in namespaces and cgroups that the test makes. It has no route
// out, and changes no setting of the host. It needs root and cgroup v1.
package cluster
