// Package tests holds what crosses packages: tests of the built binary, of the
// repository's rules, and the benchmarks. Those with the build tag "deep" need
// root, programs from outside Debian, or a corpus.
package tests
