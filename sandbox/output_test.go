package sandbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/sandbox"
)

func matches(text, pattern string) bool {
	return regexp.MustCompile("^(" + pattern + ")").MatchString(text)
}

// listing gives each path beneath a directory, with the content of a file, and the mode bits that must never come out.
func listing(t *testing.T, dir *os.Root) (all string) {
	t.Helper()
	testkit.Must(t, fs.WalkDir(dir.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if content, _ := dir.ReadFile(path); err == nil && entry.IsDir() {
			all += path + "/ "
		} else if err == nil {
			all += fmt.Sprintf("%s=%s%s ", path, content, strings.Trim((info.Mode()&^0o666).String(), "-"))
		}
		return err
	}))
	return strings.TrimSpace(all)
}

func newOutput(t *testing.T) *os.Root {
	t.Helper()
	output, err := os.OpenRoot(t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, output.Close()) })
	return output
}

func TestOnlyPlainFilesComeOutAndOnlyAfterAnExit(t *testing.T) {
	t.Parallel()
	const rules = waiting + "[scratch]\nwritable = true\nmax_mib = 8\nmax_files = 200\n[[syscalls]]\nnames = ['mkdir', 'mkdirat', 'unlink', 'unlinkat', 'ftruncate']\n"
	const special = "[[syscalls]]\nnames = ['symlink', 'symlinkat', 'mknod', 'mknodat']"
	standIn, deep := testkit.StandIn(t, t.TempDir(), "standin"), []string{"leave", "600"}
	for depth := range 66 {
		deep = append(deep, strings.Repeat("a/", depth+1))
	}
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		for _, c := range []struct {
			more       string
			args       []string
			want, left string
		}{
			{"", []string{"leave", "700", "a b.txt", "d/", "d/.é", "e/"}, "exited with code 0", "a b.txt=a b.txt d/ d/.é=d/.é e/"},
			{"", []string{"leave", "0", "unreadable"}, "exited with code 0", "unreadable=unreadable"},
			{"", []string{"lock-directory"}, "exited with code 0", "locked/ locked/file="},
			{"", []string{"leave", "600", "kept", "missing/b"}, "exited with code [1-9]", "kept=kept"},
			{"", []string{"leave-and-crash", "a"}, "crashed", ""},
			{"", []string{"leave-setuid"}, `left "a", which is setuid`, ""},
			{"", []string{"leave", "600", "fine", "a\x1b[2J"}, `left "a\\x1b\[2J", which has a control character`, ""},
			{"", []string{"leave", "600", "d/", "d/a\u202etxt.exe"}, `left "d/a\\u202etxt.exe"`, ""},
			{"", []string{"leave", "600", "\xff/", "\xff/a"}, `left "\\xff"`, ""},
			{"", []string{"leave", "600", "-rf"}, `left "-rf", which has a name that other tools act on`, ""},
			{"", []string{"leave", "600", ".Git/", ".Git/config"}, `left ".Git"`, ""},
			{"", []string{"leave-link"}, "made a forbidden system call: symlink", ""},
			{"", []string{"leave-device"}, "made a forbidden system call: mknod", ""},
			{"", []string{"hoard", "16", "0"}, "exceeded its scratch size limit", ""},
			{"", []string{"hoard", "16", "1"}, "exceeded its scratch size limit", ""},
			{"", []string{"hoard", "0", "0"}, "exceeded its file count limit", ""},
			{"", []string{"leave-sparse"}, "exceeded its scratch size limit", ""},
			{"", deep, "exceeded its file count limit", ""},
			// Landlock refuses to make these, and the broker to run a profile that could.
			{special, []string{"leave-link"}, `left "link", which is a symbolic link|exited with code 13`, "|fine=fine"},
			{special, []string{"leave-pipe"}, `left "pipe", which is a device, a pipe|exited with code 13`, "|fine=fine"},
			{special, []string{"leave-device"}, "exited with code (1|13)$", ""},
		} {
			if c.more != "" && box.Wall() == sandbox.Broker {
				continue
			}
			output, input := newOutput(t), newInput(t, box, "input", "")
			result, err := prepare(t, box, standIn, rules+c.more).Run(t.Context(), sandbox.Command{Args: c.args, Inputs: []*sandbox.Input{input}, Output: output})
			got := listing(t, output)
			if isLeft := got == c.left || (c.more != "" && matches(got, "("+c.left+")$")); err != nil || !matches(result.String(), c.want) || !isLeft {
				t.Errorf("%.40q: %v, %v, and %q came out; want %s, and %q", c.args, result, err, got, c.want, c.left)
			}
		}
	})
}

func TestOutputOverwritesNothingAndEntersNoDirectoryThatExists(t *testing.T) {
	standIn, elsewhere := testkit.StandIn(t, t.TempDir(), "standin"), t.TempDir()
	program := prepare(t, testkit.Open(t, ""), standIn, writable+"[[syscalls]]\nnames = ['mkdir', 'mkdirat']")
	for _, names := range [][]string{{"file"}, {"file/", "file/a"}, {"directory/", "directory/a"}, {"link"}, {"link/", "link/a"}} {
		output := newOutput(t)
		testkit.Must(t, errors.Join(output.WriteFile("file", []byte("mine"), 0o600), output.Mkdir("directory", 0o700), output.Symlink(elsewhere+"/new", "link")))
		before := listing(t, output)
		_, err := program.Run(t.Context(), sandbox.Command{Args: append([]string{"leave", "600", "a/", "a/b", "z"}, names...), Output: output})
		if escaped, _ := os.ReadDir(elsewhere); err == nil || listing(t, output) != before || len(escaped) > 0 {
			t.Errorf("%q: %v, and the output has %q", names, err, listing(t, output))
		}
	}
	if _, err := prepare(t, testkit.Open(t, ""), standIn, "").Run(t.Context(), sandbox.Command{Output: newOutput(t)}); err == nil {
		t.Error("a program that cannot write was given an output")
	}
}

func TestADirectoryAsInputIsReadOnlyAndLeadsNowhereElse(t *testing.T) {
	standIn := testkit.StandIn(t, t.TempDir(), "standin")
	testkit.EachWall(t, func(t *testing.T, box *sandbox.Sandbox) {
		input, err := box.NewDirectoryInput("tree", fstest.MapFS{"a/b": {Data: []byte("text")}, "out": {Data: []byte("/etc/passwd"), Mode: fs.ModeSymlink}})
		testkit.Must(t, err)
		defer func() { testkit.Must(t, input.Close()) }()
		program, output := prepare(t, box, standIn, writable), newOutput(t)
		for args, want := range map[[2]string]bool{{"cat", "tree/a/b"}: true, {"is-link", "tree"}: true, {"cat", "tree/out"}: false, {"create", "tree/a/b"}: false, {"create", "tree/new"}: false} {
			result, err := program.Run(t.Context(), sandbox.Command{Args: args[:], Inputs: []*sandbox.Input{input}, Output: output})
			if err != nil || result.Ending != sandbox.Exited || (result.Code == 0) != want || result.Files > 0 {
				t.Errorf("%q: %v with %d files, %v", args, result, result.Files, err)
			}
		}
	})
}
