package inventory

import (
	"cmp"
	"slices"
)

// An Outcome is how an ingest ended.
type Outcome string

// The outcomes. The first three come with a snapshot.
const (
	Ingested    Outcome = "ingested"
	NoManifest  Outcome = "no-manifest"
	IngestError Outcome = "ingest-error"
	Unavailable Outcome = "source-unavailable"
	Rejected    Outcome = "source-rejected"
)

// HasSnapshot reports whether the archive was scanned.
func (o Outcome) HasSnapshot() bool { return o == Ingested || o == NoManifest || o == IngestError }

// A Code says why an outcome is not [Ingested].
type Code string

// The codes that the API assigns itself, as opposed to those that a worker reports.
const (
	NoReference        Code = "no_reference"
	MalformedReference Code = "malformed_reference"
	SlugMismatch       Code = "slug_mismatch"
	NothingFound       Code = "no_manifest"
	BrokenManifest     Code = "broken_manifest"
	LeaseExpired       Code = "lease_expired"
	// WorkerFailed also stands for any unknown code that a worker reports.
	WorkerFailed Code = "worker_failed"
)

type ending struct {
	outcome Outcome
	message string
}

var ownEndings = map[Code]ending{
	"":             {Ingested, "The manifests were found and read."},
	NothingFound:   {NoManifest, "The archive has no manifest that pins packages, such as go.mod, package-lock.json or requirements.txt."},
	BrokenManifest: {IngestError, "A manifest did not parse. The snapshot says which, and why."},
	NoReference:    {Unavailable, "There is no source_ref."},
	SlugMismatch:   {Rejected, "The reference's repository is not the configured organisation, a slash and the slug."},
	LeaseExpired:   {Rejected, "Two attempts did not finish."},
}

// orderlyEndings are reported by a worker, and are not retried.
var orderlyEndings = map[Code]ending{
	"not_found":    {Unavailable, "The repository or the commit is missing, or private."},
	"forge_failed": {Unavailable, "The forge failed, or gave no whole answer."},

	MalformedReference:   {Rejected, "The reference is malformed. A PUT of it says how."},
	"off_host_redirect":  {Rejected, "The forge redirected to another host or port. If that is its object store, turn SERVE_DIRECT off for its archives."},
	"download_timeout":   {Rejected, "The download took more than 120 seconds."},
	"archive_too_large":  {Rejected, "The archive is larger than 100 MiB."},
	"expanded_too_large": {Rejected, "The archive expands to more than 512 MiB, or to more than 640 MiB on disk."},
	"too_many_members":   {Rejected, "The archive has more than 100,000 members."},
	"too_many_packages":  {Rejected, "There are more than 50,000 packages or 5,000 manifests, or they have more than 16 MiB of text."},
	"malformed_archive":  {Rejected, "What the forge gave is no whole .tar.gz."},
	"revision_mismatch":  {Rejected, "The archive does not say that it is of that commit."},
	"absolute_path":      {Rejected, "A member of the archive has an absolute path."},
	"parent_path":        {Rejected, "A member of the archive has .. in its path."},
	"outside_root":       {Rejected, "A member of the archive is outside its one top-level directory. If the forge has PREFIX_ARCHIVE_FILES=false, the worker needs --unprefixed-archives."},
	"path_too_long":      {Rejected, "A member of the archive has a path of more than 2,048 bytes, or a name of more than 255."},
	"duplicate_member":   {Rejected, "Two members of the archive have one path."},
	"link":               {Rejected, "The archive holds a symbolic or hard link. Remove it, or mark it export-ignore in .gitattributes."},
	"device":             {Rejected, "The archive holds a device."},
	"fifo":               {Rejected, "The archive holds a FIFO."},
	"unsupported_member": {Rejected, "A member of the archive is neither a file nor a directory."},
}

// abnormalEndings restart the worker, and are final at the second attempt.
var abnormalEndings = map[Code]ending{
	"timeout":           {Rejected, "Two attempts did not finish; the second ran out of time."},
	"crashed":           {Rejected, "Two attempts did not finish; the second crashed."},
	"limit_exceeded":    {Rejected, "Two attempts did not finish; the second needed more memory or CPU time than is allowed."},
	"sandbox_violation": {Rejected, "Two attempts did not finish; the second did something that is forbidden."},
	WorkerFailed:        {Rejected, "The scan was tried more than once, and in the end the worker itself failed. Try again with a new key."},
}

func (c Code) ending() ending { return cmp.Or(ownEndings[c], orderlyEndings[c], abnormalEndings[c]) }

// Outcome returns the outcome that the code leads to.
func (c Code) Outcome() Outcome { return c.ending().outcome }

// Message returns the sentence that explains a code to a person. No text in it comes from a worker.
func Message(code Code) string { return code.ending().message }

// Judge returns the code for a worker's report, and whether the attempt was abnormal. The code is "" only if there are
// manifests and none is broken.
func Judge(failure Code, manifests []Manifest) (code Code, abnormal bool) {
	_, orderly := orderlyEndings[failure]
	_, known := abnormalEndings[failure]
	switch {
	case orderly || known:
		return failure, known
	case failure != "":
		return WorkerFailed, true
	case len(manifests) == 0:
		return NothingFound, false
	case slices.ContainsFunc(manifests, func(m Manifest) bool { return m.Status != Parsed && m.Status != Partial }):
		return BrokenManifest, false
	}
	return "", false
}
