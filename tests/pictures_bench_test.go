package tests

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

// pagesOfText gives full pages. Coloured ones have a banner, a chart and blue text.
func pagesOfText(pages int, coloured bool) []byte {
	var content strings.Builder
	if coloured {
		content.WriteString("0.8 0.1 0.1 rg 0 730 612 62 re f\n")
		for bar := range 12 {
			fmt.Fprintf(&content, "%.2f 0.6 %.2f rg %d 40 30 %d re f\n", float64(bar)/12, 1-float64(bar)/12, 72+40*bar, 20+bar*37%90)
		}
		content.WriteString("0.1 0.2 0.6 rg\n")
	}
	content.WriteString("BT /F1 10 Tf 12 TL 72 712 Td\n")
	for line := range 46 {
		fmt.Fprintf(&content, "(Line %d. A ship waits in quarantine until its papers, its cargo and its crew have each been inspected.) '\n", line)
	}
	return testpdf.PDF{Content: testpdf.Stream("", content.String()+"ET"), ExtraPages: pages - 1}.Bytes()
}

// BenchmarkPictures takes each file to its verdict through two idle services in turn, of which one asks for no pictures.
func BenchmarkPictures(b *testing.B) {
	services := [2]service{serve(b, newStack(b), "--pictures=0"), serve(b, newStack(b))}
	for _, s := range services {
		s.once(b, "supervisor", nil, lazaret, "supervise")
		awaitReason(b, s.api, "")
	}
	sent := 0
	// It also fetches a picture, so that the storing of them is over before the other service's turn.
	measure := func(b *testing.B, side int, file []byte) (toVerdict, toPicture time.Duration) {
		sent++
		started := time.Now()
		got, err := services[side].api.Check(b.Context(), fmt.Sprint(sent), file)
		if testkit.Must(b, err); got.State != "checked" || (len(got.Pictures) > 0) != (side == 1) {
			b.Fatalf("%+v", got)
		}
		if toVerdict = time.Since(started); side == 1 {
			_, err = services[side].api.Picture(b.Context(), got.ID, len(got.Pictures))
			testkit.Must(b, err)
		}
		return toVerdict, time.Since(started)
	}
	for _, test := range []struct {
		name string
		file []byte
	}{
		{"1 page", pagesOfText(1, false)},
		{"1 coloured page", pagesOfText(1, true)},
		{"20 pages", pagesOfText(20, false)},
		{"20 coloured pages", pagesOfText(20, true)},
		{"200 coloured pages", pagesOfText(200, true)},
		{"8 MiB", incompressible(8 << 20)},
	} {
		b.Run(test.name, func(b *testing.B) {
			var verdicts, pictures [2][]time.Duration
			for round := 0; b.Loop(); round++ {
				for _, side := range []int{round % 2, 1 - round%2} {
					toVerdict, toPicture := measure(b, side, test.file)
					verdicts[side], pictures[side] = append(verdicts[side], toVerdict), append(pictures[side], toPicture)
				}
			}
			without, with := medianMilliseconds(verdicts[0]), medianMilliseconds(verdicts[1])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(without, "without-ms")
			b.ReportMetric(with, "with-ms")
			b.ReportMetric(with/without, "with/without")
			b.ReportMetric(medianMilliseconds(pictures[1]), "last-picture-ms")
		})
	}
}
