// Package fetch does one leased fetch job: it downloads a link from a public
// address, and hands the bytes to the API. It parses nothing but HTTP.
package fetch

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"

	"github.com/lazaret-sandbox/lazaret/apiclient"
)

// A Code is one of the contract's failure codes for a fetch job.
type Code string

// FetchFailed blocks a proposal. The others fail it.
const (
	AddressRefused   Code = "address_refused"
	TooManyRedirects Code = "too_many_redirects"
	TooLarge         Code = "too_large"
	NotPDF           Code = "not_pdf"
	FetchFailed      Code = "fetch_failed"
)

// A Refusal is why a link gave no PDF.
type Refusal struct {
	Code Code
	// Detail is for the log. It holds nothing of the link or the answer.
	Detail string
}

func (r *Refusal) Error() string { return r.Detail }

// A Fetcher downloads links. It reaches the network only through its fields, which no setting can replace.
type Fetcher struct {
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Roots are the trusted certificate authorities, or nil for the system's.
	Roots *x509.CertPool
}

// New gives a fetcher on the real network.
func New() *Fetcher { return &Fetcher{Resolve: resolve, Dial: dial} }

// Do does a job, and reports it if it can.
func (f *Fetcher) Do(ctx context.Context, job apiclient.Job) apiclient.Ending {
	working, cancel := context.WithDeadline(ctx, job.WorkDeadline)
	defer cancel()
	ending := apiclient.Ending{Outcome: "fetched"}
	fetched, refusal := f.Download(working, job.URL, job.Limits.MaxBytes)
	if refusal != nil {
		ending = apiclient.Ending{Outcome: "refused", Code: string(refusal.Code), Detail: refusal.Detail}
		fetched.FailureCode = ending.Code
	}
	ending.Undelivered = job.Call(ctx, "fetched", func(ctx context.Context, session *apiclient.Session) error {
		return session.ReportFetched(ctx, job.Lease, fetched)
	})
	return ending
}
