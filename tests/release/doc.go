// Package release tests make release. The tests of its refusals and of pushing are quick and always run.
// The test of the commands in docs/releases.md builds everything twice, so only make test-release runs it.
package release
