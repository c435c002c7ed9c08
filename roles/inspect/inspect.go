// Package inspect does one leased inspect job: it downloads the bytes, inspects or
// disarms them, and reports the facts. The API decides the verdict.
package inspect

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/lazaret-sandbox/lazaret/apiclient"
	"github.com/lazaret-sandbox/lazaret/tools"
	"github.com/lazaret-sandbox/lazaret/tools/pdf"
	"golang.org/x/sys/unix"
)

// The codes for downloaded bytes that do not match the lease.
const (
	downloadFailed tools.FailureCode = "download_failed"
	digestMismatch tools.FailureCode = "digest_mismatch"
)

// longListingMilliseconds is about how long qpdf takes to print a listing of a few MiB.
const longListingMilliseconds = 100

// maxChangedPages keeps a result within its 16 KiB.
const maxChangedPages = 1000

// A Worker does jobs, one after another.
type Worker struct {
	inspector *pdf.Inspector
	tools.Provenance
}

// New returns a Worker. It fails if a tool is missing, too old, or does not work on this host.
func New(ctx context.Context, inspector *pdf.Inspector) (*Worker, error) {
	provenance, err := inspector.Provenance(ctx)
	return &Worker{inspector, provenance}, err
}

// Do does a job, and reports it if it can.
func (w *Worker) Do(ctx context.Context, job apiclient.Job) apiclient.Ending {
	report, err := w.inspect(ctx, job)
	if err != nil {
		return apiclient.Ending{Undelivered: err}
	}
	// An abnormal ending is reported whatever else went wrong, so that no tool can hide one.
	if report.HostFault && !report.FailureCode.Abnormal() {
		return apiclient.Ending{Unfit: true, Code: string(report.FailureCode), Detail: report.Message}
	}
	if report.Durations.Structure > longListingMilliseconds {
		defer debug.FreeOSMemory() // An idle process would hold on to the listing's memory for minutes.
	}
	result := w.result(job, report)
	return apiclient.Ending{
		Outcome: string(report.Outcome), Code: string(report.FailureCode), Detail: report.Message,
		Abnormal: report.FailureCode.Abnormal(),
		Undelivered: job.Call(ctx, "result", func(ctx context.Context, session *apiclient.Session) error {
			return session.Report(ctx, job.Lease, result)
		}),
	}
}

// inspect downloads the file, and inspects or disarms it. It fails if the API did not send the bytes. That says
// nothing about the file, so nothing is reported, and the job is offered again when its lease ends.
func (w *Worker) inspect(ctx context.Context, job apiclient.Job) (pdf.Disarming, error) {
	// The download gets at most half of the time, or a slow API would pass for a hostile file.
	downloading, cancel := context.WithTimeout(ctx, time.Until(job.WorkDeadline)/2)
	defer cancel()
	// A memfd's memory is freed the moment that it is closed, unlike the heap's.
	fd, err := unix.MemfdCreate("download", unix.MFD_CLOEXEC)
	if err != nil {
		report := pdf.Failure(tools.ToolUnavailable, os.NewSyscallError("memfd_create", err).Error())
		report.HostFault = true
		return pdf.Disarming{Report: report}, nil
	}
	file := os.NewFile(uintptr(fd), "download")
	defer file.Close()
	var wrong error
	err = job.Call(downloading, "bytes", func(ctx context.Context, session *apiclient.Session) error {
		err := session.Bytes(ctx, job.Lease, io.NewOffsetWriter(file, 0))
		if errors.Is(err, apiclient.ErrWrongLength) || errors.Is(err, apiclient.ErrWrongDigest) {
			wrong, err = err, nil
		}
		return err
	})
	switch {
	case err != nil:
		return pdf.Disarming{}, err
	case errors.Is(wrong, apiclient.ErrWrongDigest):
		return pdf.Disarming{Report: pdf.Failure(digestMismatch, wrong.Error())}, nil
	case wrong != nil:
		return pdf.Disarming{Report: pdf.Failure(downloadFailed, wrong.Error())}, nil
	}

	ctx, cancel = context.WithDeadline(ctx, job.WorkDeadline)
	defer cancel()
	content := io.NewSectionReader(file, 0, int64(job.Size))
	// An exception that this checker does not know covers nothing.
	options := pdf.Options{MaxBytes: job.Limits.MaxBytes, MaxPages: job.Limits.MaxPages, Allow: words[pdf.Exception](job.Allow), Pictures: job.Pictures}
	if job.Disarm {
		return w.inspector.Disarm(ctx, content, options)
	}
	report, err := w.inspector.Inspect(ctx, content, options)
	return pdf.Disarming{Report: report}, err
}

// words converts a list of strings to another string type. It never returns nil, which JSON would send as null.
func words[To, From ~string](list []From) []To {
	converted := []To{}
	for _, word := range list {
		converted = append(converted, To(word))
	}
	return converted
}

func (w *Worker) result(job apiclient.Job, report pdf.Disarming) apiclient.Result {
	result := apiclient.Result{
		LeaseID: job.LeaseID, Attempt: job.Attempt, SHA256: job.SHA256,
		Inspection: apiclient.Inspection{
			Outcome: string(report.Outcome), Pages: report.Pages, RenderedPages: report.RenderedPages,
			Encrypted: report.Encrypted, ActiveContent: words[string](report.ActiveContent), Exceptions: words[string](report.Exceptions), PDFVersion: report.PDFVersion,
		},
		FailureCode: string(report.FailureCode), Reason: string(report.Reason),
		Durations: map[string]int64{
			"structureMs": report.Durations.Structure, "renderMs": report.Durations.Render, "totalMs": report.Durations.Total,
		},
		ProfileDigests: w.ProfileDigests,
	}
	for _, picture := range report.Pictures {
		result.Pictures = append(result.Pictures, apiclient.Picture(picture))
	}
	if report.Outcome == pdf.Disarmed { // The original is refused. Another job inspects the copy.
		result.Inspection.Outcome, result.FailureCode = string(pdf.Refused), string(report.Refusal)
		result.Copy = &apiclient.Copy{
			SHA256: report.CopySHA256, Size: len(report.Copy), Content: report.Copy,
			Removed: words[string](report.Removed), SignatureVoided: report.SignatureVoided,
			ChangedPages: report.ChangedPages[:min(len(report.ChangedPages), maxChangedPages)],
		}
	}
	// Contract 1 has no name for the broker wall, and the API blocks a file whose result has a value that it does not know.
	if w.Wall == "landlock" || w.Wall == "namespaces" {
		result.Wall = w.Wall
	}
	return result
}
