package tests

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

func askClamd(t *testing.T, s *stack.Stack, content []byte) string {
	t.Helper()
	testkit.Eventually(t, "clamd listens", func() bool { return stack.Listens(t.Context(), s.Clamd) })
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Clamd)
	testkit.Must(t, err)
	defer connection.Close()
	fmt.Fprintf(connection, "nINSTREAM\n%s%s\x00\x00\x00\x00", binary.BigEndian.AppendUint32(nil, uint32(len(content))), content)
	reply, err := io.ReadAll(connection)
	testkit.Must(t, err)
	return strings.TrimSpace(string(reply))
}

func cpuOf(t *testing.T, pid int) (used time.Duration) {
	t.Helper()
	const tick = 10 * time.Millisecond
	for _, field := range strings.Fields(read(t, fmt.Sprintf("/proc/%d/stat", pid)))[13:15] {
		ticks, err := strconv.Atoi(field)
		testkit.Must(t, err)
		used += time.Duration(ticks) * tick
	}
	return used
}

func TestAJPEGScanCostsClamdLittle(t *testing.T) {
	var page bytes.Buffer
	testkit.Must(t, jpeg.Encode(&page, image.NewGray(image.Rect(0, 0, 2480, 3508)), nil))
	var scan testpdf.PDF
	for i := range 60 { // clamd scans equal images only once, so each gets a comment of its own.
		unique := fmt.Sprintf("\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00\xff\xfe\x00\x0a%08d%s", i, page.Bytes()[2:])
		scan.Objects = append(scan.Objects, testpdf.Stream("/Subtype/Image/Width 2480/Height 3508/BitsPerComponent 8/ColorSpace/DeviceGray/Filter/DCTDecode", unique))
	}
	s, keeper := startClamd(t)
	reply := askClamd(t, s, scan.Bytes())
	if used := cpuOf(t, childrenOf(t, keeper.PID())[0]); reply != "stream: OK" || used > time.Second {
		t.Errorf("%s, after %s of CPU", reply, used)
	}
}

func TestTheKeepersClamdNamesWhatItCannotOpen(t *testing.T) {
	s, _ := startClamd(t)
	if reply := askClamd(t, s, []byte("Rar!\x1a\x07\x01\x00 and what is packed")); !strings.Contains(reply, "Heuristics.Unsupported.RAR") {
		t.Error(reply)
	}
}
