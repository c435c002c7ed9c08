package service_test

import (
	"fmt"
	"image/jpeg"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/api/internal/testkit"
)

// onePicture announces three bytes.
const onePicture = `,"pictures":[{"width":1,"height":1}]`

func (w *world) picture(id, page string) answer {
	w.t.Helper()
	return w.call(submit, "GET", "/v1/proposals/"+id+"/pictures/"+page, "")
}

// pictured gives a new proposal that is checked, and has a picture.
func (w *world) pictured(c checker, content string) answer {
	w.t.Helper()
	id := w.propose("ann", content).ID
	w.attach(c, w.lease(c), passed+onePicture, "rgb").is("204")
	w.picture(id, "1").is("200")
	return w.get(id)
}

func TestPicturesAreTheCheckersPixelsInTheAPIsEncoding(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c, sizes := w.polling("a"), `,"pictures":[{"width":513,"height":9},{"width":3,"height":512}]`
		id, lease := w.propose("ann", "file").ID, w.lease(c).shows(`"pictures":20`)
		w.picture(id, "1").is("409 not_checked")
		w.attach(c, lease, passed+sizes, strings.Repeat("\xf0\x10\x80", 513*9)+strings.Repeat("\x40", 3*3*512)).is("204")
		w.attach(c, lease, passed+sizes, strings.Repeat("a replay", 9999)).is("204")
		w.get(id).is("200 checked").shows(sizes)
		for page, want := range map[string][5]int{"1": {513, 9, 0xf0, 0x10, 0x80}, "2": {3, 512, 0x40, 0x40, 0x40}} {
			got := w.picture(id, page).is("200")
			picture, err := jpeg.Decode(strings.NewReader(got.body))
			testkit.Must(t, err)
			red, green, blue, _ := picture.At(2, 8).RGBA()
			for i, value := range []int{picture.Bounds().Dx(), picture.Bounds().Dy(), int(red >> 8), int(green >> 8), int(blue >> 8)} {
				slack := 0
				if i >= 2 {
					slack = 3 // JPEG keeps the size exactly, but not the colours.
				}
				if value < want[i]-slack || value > want[i]+slack {
					t.Errorf("page %s has %d for %d", page, value, want[i])
				}
			}
			if got.header.Get("Content-Type") != "image/jpeg" || got.header.Get("X-Content-Type-Options") != "nosniff" || got.header.Get("Cache-Control") != "no-store" {
				t.Error(got.header)
			}
		}
		for _, page := range []string{"0", "3", "-1", "one", "99999999999999999999"} {
			w.picture(id, page).is("404 not_found")
		}
		path := "/v1/proposals/" + id + "/pictures/1"
		w.call(review, "GET", path, "").is("200")
		w.call("", "GET", path, "").is("401 unauthorized")
		w.call("other"+review, "GET", path, "").is("404 not_found")
		w.start(off).picture(id, "1").is("404 checking_off")
	}, twoApps)
}

func TestPicturesAreBoundedAndOnlyForACheckedFile(t *testing.T) {
	w := newWorld(t, testkit.SQLite(t))
	c := w.polling("a")
	many := func(count int) string {
		return `,"pictures":[` + strings.Repeat(`{"width":1,"height":1},`, count-1) + `{"width":1,"height":1}]`
	}
	w.propose("ann", "bounds")
	lease := w.lease(c)
	for _, size := range [][2]int{{0, 1}, {1, 514}, {-1, -1}, {1 << 32, 1 << 32}} {
		w.attach(c, lease, passed+fmt.Sprintf(`,"pictures":[{"width":%d,"height":%d}]`, size[0], size[1]), "rgb").is("400 invalid_request")
	}
	w.attach(c, lease, passed+many(21), "").is("400 invalid_request")
	w.attach(c, lease, passed+strings.Repeat(" ", 16<<10), "").is("400 invalid_request")
	w.attach(w.checker("b"), lease, passed+onePicture, "rgb").is("409 stale_lease")
	w.report(c, lease, refused).is("204")

	for name, test := range map[string]struct {
		through                      *world
		facts, pixels, want, picture string
	}{
		"refused":         {w, refused + onePicture, "rgb", "200 failed malformed", "409 not_checked"},
		"blocked":         {w, using("invoice-xml") + onePicture, "rgb", "200 blocked inconclusive", "409 not_checked"},
		"more than pages": {w, passed + many(3), "rgbrgbrgb", "200 checked", "404 not_found"},
		"not asked for":   {w.start(func(s *setup) { s.Proposals.Pictures = 0 }), passed + onePicture, "rgb", "200 checked", "404 not_found"},
		"cut short":       {w, passed + many(2), "rgbrg", "200 checked", "404 not_found"},
	} {
		id := w.propose("ann", name).ID
		test.through.attach(c, w.lease(c), test.facts, test.pixels).is("204")
		w.get(id).is(test.want).shows(`!"pictures":`)
		w.picture(id, "1").is(test.picture)
	}
	if w.count("blobs") != w.count("proposals") {
		t.Error("pictures were stored")
	}
}

func TestPicturesGoWithTheirFile(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		approved, rejected, undecided := w.pictured(c, "approved"), w.pictured(c, "rejected"), w.pictured(c, "undecided")
		w.decide(approved, "approve").is("200 approved").shows(`"pictures":`)
		w.decide(rejected, "reject").is("200 rejected").shows(`!"pictures":`)
		w.picture(rejected.ID, "1").is("409 not_checked")
		w.Advance(7 * 24 * time.Hour)
		w.upkeep()
		w.picture(undecided.ID, "1").is("409 not_checked")
		if w.picture(approved.ID, "1").is("200"); w.count("blobs") != 2 {
			t.Error(w.count("blobs"), " blobs are left")
		}
		w.erase(approved.ID).is("204")
		if w.picture(approved.ID, "1").is("404 not_found"); w.count("blobs")+w.count("pieces")+w.count("jobs") != 0 {
			t.Error("something is left")
		}
	}, func(s *setup) { s.Proposals.UndecidedRetention = 24 * time.Hour })
}

func TestTheVerdictDoesNotWaitForItsPictures(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.polling("a")
		// meanwhile runs when the API has the result, and asks for its pixels.
		report := func(content string, meanwhile func(id string, lease answer)) string {
			id, lease := w.propose("ann", content).ID, w.lease(c).is("200")
			w.attachFrom(c, lease, passed+onePicture, io.MultiReader(readerFunc(func() { meanwhile(id, lease) }), strings.NewReader("rgb"))).is("204")
			return id
		}
		var early sync.WaitGroup
		report("awaited", func(id string, _ answer) {
			w.get(id).is("200 checked").shows(`"pictures":`)
			early.Go(func() { w.picture(id, "1").is("200") })
		})
		early.Wait()
		report("erased", func(id string, _ answer) { w.erase(id).is("204") })
		replayed := report("overdue", func(id string, lease answer) {
			w.Advance(10 * time.Second)
			w.get(id).is("200 checked").shows(`!"pictures":`)
			w.picture(id, "1").is("404 not_found")
			w.attach(c, lease, passed+onePicture, "rgb").is("204")
		})
		if w.picture(replayed, "1").is("200"); w.count("blobs") != 4 {
			t.Error(w.count("blobs"), " blobs for two files and their pictures")
		}
	})
}
