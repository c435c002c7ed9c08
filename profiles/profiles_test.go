package profiles

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Profile {
	t.Helper()
	profile, err := Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func TestMistakesAreNamed(t *testing.T) {
	const head = "extends = 'base'\n[[syscalls]]\n"
	for text, want := range map[string]string{
		"extends = 'base'\n\nprogam = 'x'":                              `test:3: unknown key "progam"`,
		head + "names = ['read']\nwhen_ = []":                           `test:4: unknown key "syscalls.when_"`,
		head + "names = [\n'read',\n'raed']":                            `test:5: unknown system call "raed"`,
		head + "names = ['socketcall']":                                 `test:3: unknown system call "socketcall"`,
		head + "names = ['dup']\nerrno = 'EFOO'":                        `test:4: unknown errno "EFOO"`,
		head + "names = ['dup']\nerrno = ''":                            `test:4: unknown errno ""`,
		head + "names = ['dup']\narch = 'x86'":                          `test:4: unknown architecture "x86"`,
		head + "names = ['dup']\nwhen = ['arg0 != 1']":                  `test:4: "arg0 != 1" is neither`,
		head + "names = ['dup']\nwhen = ['arg6 == 1']":                  `test:4: "arg6 == 1" is neither`,
		head + "names = ['dup']\nwhen = ['arg0 == O_FOO']":              `test:4: unknown constant "O_FOO"`,
		head + "names = ['dup']\nwhen = ['arg0 & 1 == 2']":              `test:4: in "arg0 & 1 == 2" the mask`,
		head + "names = ['dup']\nwhen = ['arg0 & 0x6b657930 == 0']":     "reserved number",
		head + "names = ['dup']\nwhen = ['arg0 == 0x6b65793100000000']": "reserved number",
		head + "names = ['dup']\nwhen = ['arg0 & SELF == SELF']":        "reserved number",
		"extends = 'base'\n[[paths]]\nread = ['/etc/..$PREFIX']":        "have no other $",
		head + "names = ['dup']\nwhen = [{}]":                           "as a string",
		head + "names = ['dup']\nwhen = ['arg0==1', 'arg0&1==1']":       "two conditions on arg0",
		head + "names = ['read']\nerrno = 'EPERM'":                      "contradicts",
		head + "names = ['execve']\nerrno = 'EPERM'":                    "contradicts",
		head + "why = 'nothing'":                                        "has no names",
		"extends = 'base'\n[[paths]]\nread = ['etc']":                   `test:3: path "etc" must begin`,
		"extends = 'base'\n[[paths]]\nread = ['$HOME/x']":               `test:3: path "$HOME/x" must begin`,
		"extends = 'base'\n[[env]]\nname = 'A=B'":                       "cannot be the name",
		"extends = 'base'\n[limits]\ncpu_seconds = { max = -1 }":        "test:3:",
		"extends = 'base'\n[limits]\ncpu_seconds = { why = 'none' }":    "limits.cpu_seconds needs a max",
		"extends = '../base'":                                           "no such file",
		"extends = 'base":                                               "test:1:",
		"":                                                              "limits.address_space_mib needs a max",
	} {
		if _, err := Parse("test", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestDigestFollowsRulesAndNothingElse(t *testing.T) {
	const text = "extends = 'base'\n[[syscalls]]\nnames = ['dup']\nwhen = ['arg0 == 1']\nwhy = '''a\nb'''\n"
	digest := mustParse(t, text).Digest()
	for _, same := range []string{
		strings.ReplaceAll(text, "\n", "\r\n"), "\uFEFF" + text, "# note\n" + text, strings.Replace(text, "a\nb", "c", 1),
	} {
		if mustParse(t, same).Digest() != digest {
			t.Errorf("%q has another digest", same)
		}
	}
	for _, change := range []string{
		"errno = 'EPERM'", "arch = 'arm64'", "[scratch]\nwritable = true", "[limits]\nopen_files = { max = 65 }",
		"[[paths]]\nread = ['/x']", "[[env]]\nname = 'A'", "[[syscalls]]\nnames = ['dup3']",
	} {
		if mustParse(t, text+change).Digest() == digest {
			t.Errorf("%q does not change the digest", change)
		}
	}
}

func TestLoadReadsAFileOnlyWhenAskedTo(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, size := range map[string]int{"qpdf": 0, "big.toml": maxFileBytes} {
		text := "extends = 'base'\ndescription = 'a file'\n" + strings.Repeat("#", size)
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]bool{"qpdf": false, "./qpdf": true} {
		if profile, err := Load(name); err != nil || (profile.Description == "a file") != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Load("big.toml"); err == nil || !strings.Contains(err.Error(), "at most 256 KiB") {
		t.Errorf("a file above the limit: %v", err)
	}
}

// The loader itself is the oracle.
func TestLibrariesAreThoseThatTheLoaderUses(t *testing.T) {
	for _, program := range []string{"qpdf", "pdfinfo", "pdftoppm", "true"} {
		resolved, err := mustParse(t, "extends = 'base'").Resolve(program)
		if err != nil {
			t.Fatal(err)
		}
		listing, err := exec.CommandContext(t.Context(), "ldd", resolved.Executable).Output()
		if err != nil {
			t.Fatal(err)
		}
		var want, got []string
		for word := range strings.FieldsSeq(string(listing)) {
			if filepath.IsAbs(word) {
				want = append(want, filepath.Clean(word))
			}
		}
		for _, grant := range resolved.Grants[1:] {
			if grant.Path != "/etc/ld.so.cache" {
				got = append(got, grant.Path)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %q\nwant %q", program, got, want)
		}
	}
}

func TestAProgramCannotNameOtherFilesAsItsLibraries(t *testing.T) {
	dir := t.TempDir()
	build := exec.CommandContext(t.Context(), "sh", "-ec", `
		echo 'int f(void) { return 0; }' | gcc -shared -x c - -o secret -Wl,-soname,secret
		echo 'int f(void); int main(void) { return f(); }' | gcc -x c - -x none ./secret -o program '-Wl,-rpath,$ORIGIN'`)
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	base := mustParse(t, "extends = 'base'")
	if resolved, err := base.Resolve(dir + "/program"); err != nil || !slices.Contains(resolved.Grants, Grant{dir + "/secret", ReadFile, "Its libraries"}) {
		t.Fatalf("control: its library was not granted: %v", err)
	}
	if err := os.WriteFile(dir+"/secret", []byte("password"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := base.Resolve(dir + "/program"); err == nil || !strings.Contains(err.Error(), "needs secret, which was not found") {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range Names() {
		text, _ := builtIn.ReadFile(name + extension)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		profile, err := Parse("fuzz", text)
		if err != nil {
			return
		}
		for _, limit := range profile.Limits.ByKey() {
			if limit.Max == 0 {
				t.Errorf("%s is unlimited", limit.Key)
			}
		}
		for _, rule := range profile.Syscalls {
			for _, condition := range rule.When {
				if condition.Arg > 5 || condition.Mask == 0 || condition.Value&^condition.Mask != 0 {
					t.Errorf("accepted %+v", condition)
				}
			}
		}
	})
}

func FuzzIndexCache(f *testing.F) {
	f.Add("\x00libz.so\x00/a/libz.so\x00/b/libz.so\x00/c/libz.so.1\x00")
	f.Fuzz(func(t *testing.T, cache string) {
		for _, name := range []string{"libz.so", "z.so"} {
			paths := named(indexCache(cache), name)
			if slices.ContainsFunc(paths, func(path string) bool { return filepath.Base(path) != name || !strings.Contains(cache, path) }) {
				t.Errorf("made up %q", paths)
			}
		}
	})
}

func FuzzParseBinary(f *testing.F) {
	program, err := os.ReadFile("/bin/true")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(program)
	f.Fuzz(func(t *testing.T, file []byte) {
		b, err := parseBinary("/bin/program", bytes.NewReader(file))
		if err != nil {
			return
		}
		if !bytes.HasPrefix(file, []byte("\x7fELF")) || slices.ContainsFunc(b.needed, func(name string) bool { return !bytes.Contains(file, []byte(name+"\x00")) }) {
			t.Errorf("made up %+v", b)
		}
	})
}

func TestAProfileCanExtendAFileBesideIt(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"parent.toml": "extends = 'base'\nthreads.max = 2\nprocesses = { max = 2, execute = ['/bin/a'] }\nscratch = { writable = true, max_mib = 3 }",
		"child.toml":  "extends = 'parent.toml'\nprocesses.execute = ['/bin/b']\nscratch.max_files = 4",
		"cycle.toml":  "extends = 'cycle.toml'",
	} {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	child, err := Load(dir + "/child.toml")
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(child.Threads.Max, child.Processes, child.Scratch); got != "2 {2 [/bin/a /bin/b] } {true 3 4 }" {
		t.Error(got)
	}
	if _, err := Load(dir + "/cycle.toml"); err == nil || !strings.Contains(err.Error(), "extends itself") {
		t.Error("a cycle gives ", err)
	}
}
