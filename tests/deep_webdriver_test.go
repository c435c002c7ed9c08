//go:build deep

package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/lazaret-sandbox/lazaret/internal/stack"
	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// A driven browser is one that speaks WebDriver.
type driven struct {
	*testing.T
	session string
}

func drive(t *testing.T, s service, driver, capabilities string) driven {
	t.Helper()
	screen, err := s.Start("xvfb", false, nil, testkit.NeedProgram(t, "Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1280x1024x24")
	testkit.Must(t, err)
	var display string
	testkit.Eventually(t, "Xvfb has a display", func() bool {
		display = regexp.MustCompile(`(?m)^\d+$`).FindString(read(t, screen.Log))
		return display != ""
	})
	address := stack.FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	env := []string{"DISPLAY=:" + display, "HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "NO_AT_BRIDGE=1"}
	_, err = s.Start("driver", false, env, testkit.NeedProgram(t, driver), "--port="+port)
	testkit.Must(t, err)
	testkit.Eventually(t, "the driver listens", func() bool { return stack.Listens(t.Context(), address) })

	b := driven{t, "http://" + address + "/session"}
	opened, err := ask[struct{ SessionID string }](b, "POST", "", `{"capabilities":{"alwaysMatch":`+capabilities+`}}`)
	testkit.Must(t, err)
	b.session += "/" + opened.SessionID
	t.Cleanup(func() { _, _ = ask[json.RawMessage](b, "DELETE", "", "") })
	return b
}

func ask[Value any](b driven, method, path, body string) (value Value, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(b.Context()), 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, b.session+path, bytes.NewBufferString(body))
	if err != nil {
		return value, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || response.StatusCode != http.StatusOK {
		return value, fmt.Errorf("%s: %.300s: %v", path, answer.Value, err) //nolint:errorlint // It may be nil.
	}
	return value, json.Unmarshal(answer.Value, &value)
}

func quoted(text string) []byte {
	encoded, _ := json.Marshal(text) // Any string can be encoded.
	return encoded
}

func (b driven) post(path, body string) {
	b.Helper()
	_, err := ask[json.RawMessage](b, "POST", path, body)
	testkit.Must(b, err)
}

func (b driven) open(address string) {
	b.Helper()
	b.post("/url", fmt.Sprintf(`{"url":%s}`, quoted(address)))
}

func (b driven) evaluate(script string) (string, error) {
	return ask[string](b, "POST", "/execute/sync", fmt.Sprintf(`{"script":%s,"args":[]}`, quoted("return String("+script+")")))
}

func (b driven) await(script, want string) {
	b.Helper()
	testkit.Must(b, stack.Await(b.Context(), 30*time.Second, func() error {
		if got, err := b.evaluate(script); err != nil || got != want {
			return fmt.Errorf("%s gives %q, want %q: %v", script, got, want, err) //nolint:errorlint // It may be nil.
		}
		return nil
	}))
}

// element waits for one, and gives its path.
func (b driven) element(selector string) string {
	b.Helper()
	b.await(fmt.Sprintf("document.readyState == 'complete' && !!document.querySelector(%q)", selector), "true")
	found, err := ask[map[string]string](b, "POST", "/element", fmt.Sprintf(`{"using":"css selector","value":%s}`, quoted(selector)))
	testkit.Must(b, err)
	return "/element/" + found["element-6066-11e4-a52e-4f735466cecf"]
}

func (b driven) click(selector string) { b.Helper(); b.post(b.element(selector)+"/click", "{}") }

func (b driven) write(selector, text string) {
	b.Helper()
	b.post(b.element(selector)+"/value", fmt.Sprintf(`{"text":%s}`, quoted(text)))
}
