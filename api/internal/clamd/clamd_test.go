package clamd

import (
	"strings"
	"testing"
	"time"
)

func TestVersionsAsClamdGivesThem(t *testing.T) {
	for reply, want := range map[string]Version{
		"ClamAV 1.4.6/27000/Sat Dec  5 01:00:00 2026": {"ClamAV 1.4.6", 27000, time.Date(2026, 12, 5, 1, 0, 0, 0, time.UTC)},
		"ClamAV 1.4.6": {Engine: "ClamAV 1.4.6"},
		"ClamAV 1.4.6/4294967295/invalid timestam": {Engine: "ClamAV 1.4.6"},
		"stream: OK":        {},
		"ClamAV <script>/1": {},
	} {
		if got, err := parseVersion(reply); got != want || (err != nil) != (want == Version{}) {
			t.Errorf("%q: %+v, %v", reply, got, err)
		}
	}
}

func FuzzReplies(f *testing.F) {
	for _, reply := range []string{
		"stream: OK", "stream: OK ", "OK", "stream: OK\nstream: X FOUND", "stream: Eicar-Test-Signature.UNOFFICIAL FOUND",
		"stream: \x1b[2J FOUND", "ClamAV 1.4.6/27000/Sat Dec  5 01:00:00 2026",
	} {
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		threat, err := parseScan(reply)
		if (threat == "" && err == nil) != (reply == "stream: OK") || (threat != "") != strings.HasSuffix(reply, "FOUND") {
			t.Errorf("%q, %v", threat, err)
		}
		version, _ := parseVersion(reply)
		if kept := threat + version.Engine; len(kept) > 128 || strings.ContainsFunc(kept, func(r rune) bool { return r < ' ' || r > '~' || r == '<' }) {
			t.Errorf("kept %q", kept)
		}
	})
}
