package scanner_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/clamd"
	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/api/internal/verdict"
)

// shortTimeout is long enough for the scanner to notice a pause.
const shortTimeout = 5 * time.Second

// beginReload has a real clamd reload until end is called, since one of its databases is a FIFO.
func beginReload(t *testing.T, address clamd.Address, signatures string) (end func()) {
	t.Helper()
	slow := signatures + "/slow.hdb"
	testkit.Must(t, errors.Join(syscall.Mkfifo(slow, 0o600), address.Reload(t.Context())))
	var writer *os.File
	testkit.Eventually(t, "clamd is reading it", func() bool {
		writer, _ = os.OpenFile(slow, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return writer != nil
	})
	// clamd opens each database twice.
	const rule = "00000000000000000000000000000000:1:Nothing\n"
	testkit.Must(t, errors.Join(os.Remove(slow), os.WriteFile(slow, []byte(rule), 0o600)))
	end = sync.OnceFunc(func() {
		_, err := writer.WriteString(rule)
		testkit.Must(t, errors.Join(err, writer.Close()))
	})
	t.Cleanup(end)
	return end
}

// An interrupting file calls act before its first byte is read.
type interrupting struct {
	io.ReadSeeker
	once sync.Once
	act  func()
}

func (i *interrupting) Read(buffer []byte) (int, error) {
	i.once.Do(i.act)
	return i.ReadSeeker.Read(buffer)
}

func TestASlowReloadOfARealClamdOnlyPostponesAScan(t *testing.T) {
	for name, test := range map[string]struct {
		duringUpload bool
		lasts        time.Duration
	}{
		"begun before the scan":   {false, time.Hour},
		"begun during the upload": {true, time.Hour},
		"over within the timeout": {true, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			signatures := t.TempDir()
			testkit.Signatures(t, signatures, "now")
			s := newScanner(t, testkit.SQLite(t), testkit.RealClamd(t, signatures), time.Now, shortTimeout)
			testkit.Must(t, s.Ready(t.Context()))

			var end func()
			file := &interrupting{ReadSeeker: strings.NewReader("%PDF-"), act: func() {
				end = beginReload(t, s.Clamd, signatures)
				time.AfterFunc(test.lasts, end)
			}}
			if !test.duringUpload {
				file.once.Do(file.act)
			}
			got, late := s.Scan(t.Context(), file), test.lasts > shortTimeout
			if got.Postponed != late || (got.Outcome == verdict.ScanClean) == late || got.Stalled || got.Interrupted {
				t.Errorf("%+v", got)
			}
			if late && s.Ready(t.Context()) == nil {
				t.Error("it is ready during the reload")
			}

			// Nothing restarts this clamd, so it would be gone after a SHUTDOWN.
			end()
			testkit.Eventually(t, "it is ready", func() bool { return s.Ready(t.Context()) == nil })
			expect(t, s, "%PDF-", verdict.ScanClean)
			expect(t, s, testkit.EICAR, verdict.ScanInfected)
		})
	}
}

func TestAStalledScanIsAFaultWhileClamdAnswersOthers(t *testing.T) {
	t.Parallel()
	f := withFake(t, testkit.SQLite(t), shortTimeout)
	f.AnswerScans(testkit.Silence)
	if got := f.Scan(t.Context(), strings.NewReader("%PDF-")); !got.Stalled || got.Postponed || f.Count("SHUTDOWN") != 1 {
		t.Errorf("%+v, with %d SHUTDOWN", got, f.Count("SHUTDOWN"))
	}
}

func TestAFileThatSilencesClamdTwiceIsBlamed(t *testing.T) {
	t.Parallel()
	f := withFake(t, testkit.SQLite(t), shortTimeout)
	var frozen atomic.Bool
	f.Answer(func(_ string, content []byte) string {
		if string(content) == "bomb" {
			frozen.Store(true)
		}
		if frozen.Load() {
			return testkit.Silence
		}
		return ""
	})
	for shutdowns, blamed := range []bool{false, true} {
		frozen.Store(false)
		if got := f.Scan(t.Context(), strings.NewReader("bomb")); got.Stalled != blamed || got.Postponed == blamed || f.Count("SHUTDOWN") != shutdowns {
			t.Errorf("%+v, with %d SHUTDOWN", got, f.Count("SHUTDOWN"))
		}
	}
}
