//go:build deep

package tests

import (
	"bytes"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

func TestDeepFirefoxAndWebKitShowThePageAndItsPDFs(t *testing.T) {
	for _, browser := range []struct{ name, driver, capabilities string }{
		{"firefox", "geckodriver", `{"moz:firefoxOptions":{"prefs":{"network.dns.disabled":true}}}`},
		{"webkit", "WebKitWebDriver", `{}`},
	} {
		t.Run(browser.name, func(t *testing.T) {
			t.Parallel()
			s, _ := serveReviewers(t)
			b := drive(t, s, browser.driver, browser.capabilities)
			mine := s.checked(t, "study-17", "user-4", testpdf.PDF{Content: testpdf.Stream("", "1 0 0 rg 0 0 612 792 re f"), ExtraPages: 1}.Bytes())
			b.post("/window/rect", `{"width":1000,"height":900}`)
			b.open(s.api.URL)
			b.write("#token", s.Secrets.Review)
			b.click("main button")
			b.click(on(mine, "[data-page='1']"))
			b.click("#viewer-next")
			b.await(`(each => each.alt + each.naturalHeight)(document.querySelector("dialog[open] img"))`, "Page 2512")
			b.awaitRed("viewer", 0.2)
			b.click("dialog form button")
			b.await(deciding, "0")

			b.click(on(mine, ".decide summary"))
			b.write(on(mine, "textarea"), "Looks ")
			approve := topOf(on(mine, "[value=approve]"))
			was, err := b.evaluate(approve)
			testkit.Must(t, err)
			b.element(on(s.checked(t, "study-17", "user-5", letter("Study protocol", 8).Bytes()), ".pages"))
			b.await(fmt.Sprintf("Math.abs(%s - %s) <= 1 && document.activeElement.value", approve, was), "Looks ")
			b.write(on(mine, "textarea"), "right.")
			b.screenshot("deciding")
			b.open(s.api.URL + "/review/proposals/" + mine.ID + "/preview")
			b.awaitRed("preview", 0.5)

			b.open(s.api.URL)
			b.post("/window/rect", `{"width":320,"height":900}`) // A browser may keep its window wider.
			b.click(on(mine, ".decide summary"))
			b.await("innerWidth < 576 && "+overflowing, "")
			b.screenshot("narrow")
			b.click(on(mine, "[value=approve]"))
			b.await(`document.querySelector(".reason").textContent`, "Looks right.")
			s.expect(t, mine, "0s", "approved")
			b.post("/window/rect", `{"width":1000,"height":900}`)
			b.click("#sign-out button")
			b.element("#token")
			b.open(s.api.URL + "/v1/accepted/" + mine.ID)
			b.awaitRed("accepted", 0.5)
		})
	}
}

func (b driven) screenshot(name string) []byte {
	b.Helper()
	file, err := ask[[]byte](b, "GET", "/screenshot", "")
	testkit.Must(b, err)
	if *screenshots != "" {
		_, browser, _ := strings.Cut(b.Name(), "/")
		testkit.Must(b, os.WriteFile(filepath.Join(*screenshots, browser+"-"+name+".png"), file, 0o600))
	}
	return file
}

// awaitRed waits until the red page fills that share of the window. It goes by the pixels, since a viewer that is blank or tiny still has its document.
func (b driven) awaitRed(name string, share float64) {
	b.Helper()
	testkit.Eventually(b, "the page shows in the "+name, func() bool {
		picture, err := png.Decode(bytes.NewReader(b.screenshot(name)))
		testkit.Must(b, err)
		red, size := 0, picture.Bounds().Size()
		for i := range size.X * size.Y {
			if r, g, _, _ := picture.At(i%size.X, i/size.X).RGBA(); r > 0xe000 && g < 0x4000 {
				red++
			}
		}
		return float64(red) > share*float64(size.X*size.Y)
	})
}
