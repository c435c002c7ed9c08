package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
)

// completions gives what is typed before Tab, and the last word afterwards.
var completions = map[string]string{
	"che":                          "check",
	"check --max-p":                "--max-pages",
	"check --wall na":              "namespaces",
	"check --wall=br":              "--wall=broker",
	"check --allow inv":            "invoice-xml",
	"check --json my":              "my scan.pdf",
	"disarm --output m":            "mail",
	"check --jobs my":              "my",
	"check --pix":                  "--pix",
	"profile sh":                   "show",
	"profile show --format b":      "bpf",
	"profile lint qp":              "qpdf",
	"run --profile pdfi":           "pdfinfo",
	"run --profile ow":             "own.toml",
	"run --profile base -- cat my": "my scan.pdf",
	"completion f":                 "fish",
}

// completionHome has the script under that name, and the files that completions expects.
func completionHome(t *testing.T, shell, name string) string {
	t.Helper()
	testkit.NeedProgram(t, shell)
	home := t.TempDir()
	testkit.Must(t, os.Mkdir(home+"/mail", 0o700))
	for file, content := range map[string]string{name: testkit.Output(t, lazaret, "completion", shell), "my scan.pdf": "", "own.toml": ""} {
		testkit.Must(t, os.WriteFile(filepath.Join(home, file), []byte(content), 0o600))
	}
	return home
}

func TestTabCompletesInATerminal(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct{ shell, flags, load string }{
		"bash":         {"bash", "--norc", "source _lazaret"},
		"zsh, sourced": {"zsh", "-f", "autoload compinit; compinit -u -D; source ./_lazaret"},
		"zsh on fpath": {"zsh", "-f", "fpath+=($PWD); autoload compinit; compinit -u -D"},
	} {
		t.Run(name, func(t *testing.T) {
			home := completionHome(t, way.shell, "_lazaret")
			keys := way.load + "\n" + `lazaret() { printf '%s\n' "${@: -1}" >>typed; }` + "\n"
			var want []string
			for typed, word := range completions {
				keys, want = keys+"lazaret "+typed+"\t\n", append(want, word)
			}
			terminal := command(t, testkit.NeedProgram(t, "script"), "-qec", way.shell+" "+way.flags+" -i", "/dev/null")
			terminal.Dir, terminal.Stdin = home, strings.NewReader(keys+"exit\n")
			terminal.Env = []string{"HOME=" + home, "TERM=xterm", "PATH=" + os.Getenv("PATH")}
			shown := run(t, terminal)
			// Shells differ in whether they leave a slash after a directory, or an equals sign after a flag.
			if got := regexp.MustCompile(`[/=]\n`).ReplaceAllString(read(t, home+"/typed"), "\n"); got != strings.Join(want, "\n")+"\n" {
				t.Errorf("got %q, want %q\n%+v", got, want, shown)
			}
		})
	}
}

func TestFishCompletes(t *testing.T) {
	t.Parallel()
	home := completionHome(t, "fish", "lazaret.fish")
	for typed, want := range completions {
		fish := command(t, "fish", "--no-config", "-c", "source lazaret.fish; complete -C $argv[1]", "lazaret "+typed)
		fish.Dir, fish.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
		if strings.HasSuffix(typed, " "+want) {
			want = ""
		}
		got := run(t, fish)
		if first, _, _ := strings.Cut(got.stdout, "\t"); strings.TrimRight(first, "/\n") != want || got.stderr != "" {
			t.Errorf("%s: want %q, got %+v", typed, want, got)
		}
	}
}

func TestTheManPageHasEveryFlagAndNothingOfTheHost(t *testing.T) {
	t.Parallel()
	page := testkit.Output(t, lazaret, "man")
	groff := command(t, testkit.NeedProgram(t, "groff"), "-man", "-ww", "-Tascii", "-P-cbou")
	groff.Stdin = strings.NewReader(page)
	shown := run(t, groff)
	if shown.code != 0 || shown.stderr != "" {
		t.Fatalf("%+v", shown)
	}
	listed := regexp.MustCompile(`(?m)^  ([a-z]+(?: [a-z]+)?)`).FindAllStringSubmatch(testkit.Output(t, lazaret, "--help"), -1)
	for _, name := range listed {
		_, section, found := strings.Cut(shown.stdout, "\n   lazaret "+name[1]+"\n")
		if section, _, _ = strings.Cut(section, "\n   lazaret "); !found {
			t.Errorf("it lacks %s", name[1])
		}
		help := testkit.Output(t, append(append([]string{lazaret}, strings.Fields(name[1])...), "--help")...)
		for _, flag := range regexp.MustCompile(`(?m)^ +(--[a-z-]+)`).FindAllStringSubmatch(help, -1) {
			if flag[1] != "--version" && !strings.Contains(section, flag[1]) {
				t.Errorf("it lacks %s of %s", flag[1], name[1])
			}
		}
	}
	if len(listed) < 10 {
		t.Errorf("the help lists only %q", listed)
	}
	if testkit.Output(t, "env", "GOMAXPROCS=37", lazaret, "man") != page {
		t.Error("the page depends on the number of cores")
	}
}
