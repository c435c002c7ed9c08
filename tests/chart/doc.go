// Package chart tests what Helm renders from images/chart. Its tests are deep ones, since they need helm.
package chart
