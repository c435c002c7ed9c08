package tests

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
	"golang.org/x/sync/errgroup"
)

// A loadedAPI has PostgreSQL and clamd to itself, and stand-in checkers.
type loadedAPI struct {
	service
	sent *atomic.Int64
}

// bothAPIs gives the released one first.
func bothAPIs(b *testing.B) (apis [2]loadedAPI) {
	const checkers = 4
	http.DefaultTransport.(*http.Transport).MaxIdleConnsPerHost = 32
	for i, bin := range []string{testkit.NeedPath(b, "RELEASED"), filepath.Dir(lazaret)} {
		parts, _, _ := newStackOnPostgres(b)
		parts.Bin = bin
		apis[i] = loadedAPI{serve(b, parts, fmt.Sprint("--inspect-replicas=", checkers), "--session-life=15m"), new(atomic.Int64)}
		for id := range checkers {
			go newStandInChecker(b, apis[i].api, parts.Secrets.Inspect, fmt.Sprint(id)).passAll(b.Context())
		}
		awaitReason(b, apis[i].api, "")
	}
	return apis
}

// incompressible is like a real PDF, whose streams are compressed already.
func incompressible(size int) []byte {
	data := make([]byte, size-1000)
	_, _ = rand.Read(data)
	return testpdf.PDF{Objects: []string{testpdf.Stream("", string(data))}}.Bytes()
}

// upload takes a file to its verdict.
func (a loadedAPI) upload(ctx context.Context, file []byte) (stack.Proposal, error) {
	key := fmt.Sprint(a.sent.Add(1))
	proposal, err := a.api.Propose(ctx, key, key, file)
	if err == nil {
		proposal, err = a.api.Get(ctx, proposal.ID, "30s")
	}
	if err == nil && proposal.State != "checked" {
		err = fmt.Errorf("%+v", proposal)
	}
	return proposal, err
}

// BenchmarkAPIUploads has the two APIs take turns, with 16 uploads under way.
func BenchmarkAPIUploads(b *testing.B) {
	apis := bothAPIs(b)
	for _, load := range []struct{ size, count int }{{225_000, 400}, {8 << 20, 16}} {
		b.Run(fmt.Sprint(load.size, " bytes"), func(b *testing.B) {
			file, took := incompressible(load.size), [2][]time.Duration{}
			for b.Loop() {
				for i, api := range apis {
					var uploads errgroup.Group
					uploads.SetLimit(16)
					started := time.Now()
					for range load.count {
						uploads.Go(func() error { _, err := api.upload(b.Context(), file); return err })
					}
					testkit.Must(b, uploads.Wait())
					took[i] = append(took[i], time.Since(started))
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(1000*load.count)/medianMilliseconds(took[0]), "released/s")
			b.ReportMetric(float64(1000*load.count)/medianMilliseconds(took[1]), "uploads/s")
			b.ReportMetric(medianMilliseconds(took[0])/medianMilliseconds(took[1]), "ratio")
		})
	}
}

// BenchmarkAPISmallBesideLarge times small uploads to their verdict, alone and beside one large upload after another.
func BenchmarkAPISmallBesideLarge(b *testing.B) {
	apis, small, large := bothAPIs(b), incompressible(225_000), incompressible(8<<20)
	var alone, beside [2][]time.Duration
	measure := func(api loadedAPI) (took []time.Duration) {
		for range 40 {
			time.Sleep(30 * time.Millisecond) // Without a pause, most would fall between two large ones.
			started := time.Now()
			_, err := api.upload(b.Context(), small)
			testkit.Must(b, err)
			took = append(took, time.Since(started))
		}
		return took
	}
	for b.Loop() {
		for i, api := range apis {
			alone[i] = append(alone[i], measure(api)...)
			var stream errgroup.Group
			var done atomic.Bool
			stream.Go(func() (err error) {
				for err == nil && !done.Load() {
					_, err = api.upload(b.Context(), large)
				}
				return err
			})
			beside[i] = append(beside[i], measure(api)...)
			done.Store(true)
			testkit.Must(b, stream.Wait())
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, prefix := range []string{"released-", ""} {
		b.ReportMetric(medianMilliseconds(alone[i]), prefix+"alone-ms")
		b.ReportMetric(medianMilliseconds(beside[i])/medianMilliseconds(alone[i]), prefix+"beside/alone")
	}
}

// BenchmarkAPISlowReaders has 500 readers of one published file take 16 KiB a second each, for 15 s.
func BenchmarkAPISlowReaders(b *testing.B) {
	apis, file := bothAPIs(b), incompressible(8<<20)
	for b.Loop() {
		for i, prefix := range []string{"released-", ""} {
			api := apis[i].api
			proposal, err := apis[i].upload(b.Context(), file)
			if err == nil {
				_, err = api.Approve(b.Context(), proposal)
			}
			testkit.Must(b, err)
			before := residentMiB(b, api.PID(), "VmRSS")
			var refused atomic.Int32
			var readers sync.WaitGroup
			for range 500 {
				readers.Go(func() {
					if readSlowly(b.Context(), strings.TrimPrefix(api.URL, "http://"), proposal.ID, 15*time.Second) != nil {
						refused.Add(1)
					}
				})
			}
			readers.Wait()
			b.ReportMetric(residentMiB(b, api.PID(), "VmHWM")-before, prefix+"added-MiB")
			b.ReportMetric(float64(refused.Load()), prefix+"refused")
		}
	}
	b.ReportMetric(0, "ns/op")
}

func readSlowly(ctx context.Context, address, id string, length time.Duration) error {
	until := time.Now().Add(length)
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer connection.Close()
	fmt.Fprintf(connection, "GET /v1/accepted/%s HTTP/1.1\r\nHost: lazaret\r\n\r\n", id)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d", response.StatusCode)
	}
	for ; err == nil && time.Now().Before(until); time.Sleep(time.Second) {
		_, err = io.CopyN(io.Discard, response.Body, 16<<10)
	}
	return err
}
