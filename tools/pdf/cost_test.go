package pdf

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"image/jpeg"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

const caption = "BT/F1 24 Tf 72 700 Td(Caption)Tj ET "

// withImage gives a page whose image is object 6.
func withImage(content, entries string, data []byte, others ...string) []byte {
	return testpdf.PDF{
		Resources: "/XObject<</I 6 0 R>>/Font<</F1 5 0 R>>", Content: testpdf.Stream("", content+"400 0 0 500 72 72 cm /I Do"),
		Objects: append([]string{testpdf.Stream("/Subtype/Image/BitsPerComponent 8/ColorSpace/DeviceRGB"+entries, string(data))}, others...),
	}.Bytes()
}

// jpegOf gives a real JPEG with 4:2:0 subsampling, whose frame header is then changed.
func jpegOf(t testing.TB, marker byte, width, height uint16) []byte {
	t.Helper()
	var encoded bytes.Buffer
	testkit.Must(t, jpeg.Encode(&encoded, image.NewRGBA(image.Rect(0, 0, 64, 64)), nil))
	_, header, _ := bytes.Cut(encoded.Bytes(), []byte{0xff, 0xc0})
	encoded.Bytes()[encoded.Len()-len(header)-1] = marker
	binary.BigEndian.PutUint16(header[3:], height)
	binary.BigEndian.PutUint16(header[5:], width)
	return encoded.Bytes()
}

// jpxOf gives the start of a codestream with three components in one tile.
func jpxOf(width, height uint32) []byte {
	data, _ := binary.Append([]byte("\xff\x4f\xff\x51\x00\x2f\x00\x00"), binary.BigEndian, []uint32{width, height, 0, 0, width, height, 0, 0})
	return append(data, "\x00\x03\x07\x01\x01\x07\x01\x01\x07\x01\x01"...)
}

func TestAnImageThatCannotBeDrawnWithinTheLimitsIsRefused(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 2)
	const small, large = "/Width 64/Height 64", "/Width 14000/Height 14000"
	for name, file := range map[string][]byte{
		"a progressive JPEG":           withImage(caption, large+"/Filter/DCTDecode", jpegOf(t, 0xc2, 14000, 14000)),
		"one that claims to be small":  withImage(caption, small+"/Filter[/DCTDecode]", jpegOf(t, 0xc2, 14000, 14000)),
		"one inside another filter":    withImage(caption, large+"/Filter[/ASCIIHexDecode/DCTDecode]", fmt.Appendf(nil, "%x>", jpegOf(t, 0xc2, 14000, 14000))),
		"JPEG 2000, Legal at 600 dpi":  withImage(caption, "/Width 5100/Height 8400/Filter/JPXDecode", jpxOf(5100, 8400)),
		"a soft mask":                  withImage(caption, small+"/SMask 7 0 R", nil, testpdf.Stream("/Subtype/Image/Width 25000/Height 25000/BitsPerComponent 8/ColorSpace/DeviceGray", "")),
		"rows that would take minutes": withImage(caption, "/Width 46000/Height 46000", nil),
	} {
		report := inspect(t, inspector, file, Options{})
		if expect(t, report, "refused render_failed"); report.Reason != ImageTooLarge || report.RenderedPages != 0 {
			t.Errorf("%s: %+v", name, report)
		}
	}
	expect(t, inspect(t, inspector, withImage("", small+"/Filter/DCTDecode", jpegOf(t, 0xc0, 64, 64)), Options{}), "passed")

	tiles := slices.Repeat([]string{testpdf.Stream("/Subtype/Image/Width 2480/Height 3508/Filter/JPXDecode", string(jpxOf(2480, 3508)))}, 60)
	if report := inspect(t, inspector, testpdf.PDF{Objects: tiles}.Bytes(), Options{}); report.Reason != TooSlow {
		t.Errorf("60 scans for one page: %+v", report)
	}
}

func TestImagesThatFitAreNotRefused(t *testing.T) {
	profile, err := NewInspector(testkit.Open(t, ""), 1).pdftoppm.profile()
	testkit.Must(t, err)
	for name, file := range map[string][]byte{
		"a baseline JPEG, A0 at 300 dpi":    withImage("", "/Width 9933/Height 14043/Filter/DCTDecode", jpegOf(t, 0xc0, 9933, 14043)),
		"a progressive JPEG, A1 at 300 dpi": withImage("", "/Width 7016/Height 9933/Filter/DCTDecode", jpegOf(t, 0xc2, 7016, 9933)),
		"JPEG 2000, A4 at 600 dpi":          withImage("", "/Width 4961/Height 7016/Filter/JPXDecode", jpxOf(4961, 7016)),
	} {
		images := takeCensus(t.Context(), file, nil).weighImages()
		if err := images.refusal(1, profile.Limits); err != nil || len(images.all) != 1 || images.brokenJPEG {
			t.Errorf("%s: %v, %+v", name, err, images)
		}
	}
}

func TestAJPEGThatFailsWithoutAWordIsNoticed(t *testing.T) {
	file := withImage("", "/Width 64/Height 64/Filter/DCTDecode", []byte("\xff\xd8\xff junk junk junk"))
	expect(t, inspect(t, NewInspector(testkit.Open(t, ""), 2), file, Options{}), "refused render_failed")
}

func TestADecoderThatSaysItLackedMemoryRefusesTheFile(t *testing.T) {
	page := "P6\n512 1\n255\n" + fmt.Sprintf("%-1536s", "ink")
	inspector := withStandIn(t, "pdftoppm", "say", page, "Syntax Error: Size of tile data exceeds system limits<0a>\n", "0")
	if report := inspect(t, inspector, testpdf.PDF{}.Bytes(), Options{}); report.Reason != ImageTooLarge {
		t.Errorf("%+v", report)
	}
}

func TestASlowFileIsGivenUpBetweenRuns(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 1)
	// No machine draws these in the time, and none needs much of it for one page.
	slow := testpdf.PDF{Content: testpdf.Stream("", strings.Repeat("0 0 600 700 re f ", 100)), ExtraPages: 999}.Bytes()
	const allowed = 5 * time.Second
	leased, cancel := context.WithTimeout(t.Context(), allowed)
	defer cancel()
	byDeadline, err := inspector.Inspect(leased, bytes.NewReader(slow), Options{MaxPages: 1000})
	testkit.Must(t, err)
	for _, report := range []Report{byDeadline, inspect(t, inspector, slow, Options{MaxPages: 1000, Timeout: allowed})} {
		if expect(t, report, "refused render_failed"); report.Reason != TooSlow || !strings.Contains(report.Message, "of 1000 pages") {
			t.Errorf("%+v", report)
		}
	}
}

func TestWaitingForASlotIsNotTheFilesTime(t *testing.T) {
	inspector := NewInspector(testkit.Open(t, ""), 1)
	const allowed = 3 * time.Second
	testkit.Must(t, inspector.qpdf.slots.Acquire(t.Context(), 1))
	time.AfterFunc(allowed+allowed/10, func() { inspector.qpdf.slots.Release(1) })
	expect(t, inspect(t, inspector, twoPages, Options{Timeout: allowed}), "passed")
}

func FuzzImageHeaders(f *testing.F) {
	f.Add(jpegOf(f, 0xc2, 99, 99))
	f.Add(jpxOf(99, 99))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, filter := range []string{"DCTDecode", "JPXDecode"} {
			for _, cost := range takeCensus(t.Context(), withImage("", "/Width 9/Height 9/Filter/"+filter, data), nil).weighImages().all {
				if cost.time < 0 || !(cost.memory >= 0) {
					t.Errorf("%s: %+v", filter, cost)
				}
			}
		}
	})
}
