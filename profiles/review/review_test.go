package review

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/profiles"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

var architectures = []profiles.Arch{profiles.AMD64, profiles.ARM64}

// extending parses lines that are added to base, with ; between them and "call" for a rule's head.
func extending(t *testing.T, lines string) *profiles.Profile {
	t.Helper()
	text := strings.NewReplacer("; ", "\n", "call ", "[[syscalls]]\nnames = ", "decline ", "[[declined]]\nnames = ", "read [", "[[paths]]\nread = [").Replace(lines)
	profile, err := profiles.Parse("test", []byte("extends = 'base'\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return profile
}

func TestEveryBuiltInProfile(t *testing.T) {
	never := strings.Fields(`socket socketpair connect bind clone clone3 fork vfork execveat kill tkill ptrace
		process_vm_readv mount unshare setns chroot io_uring_setup bpf keyctl add_key prctl ioctl open openat2 creat
		truncate ftruncate chmod fchmod fchmodat utimensat unlink unlinkat rename renameat mkdir mkdirat memfd_create`)
	for _, name := range profiles.Names() {
		t.Run(name, func(t *testing.T) {
			profile, err := profiles.Load(name)
			if err != nil {
				t.Fatal(err)
			}
			forGo := name == "go" || profile.Extends == "go"
			for _, arch := range architectures {
				allowed := Allowed(profile, arch)
				most := 40
				if forGo {
					most = 50
				}
				if len(allowed) > most || !slices.Contains(allowed, "read") {
					t.Errorf("%s: allows %d calls: %q", arch, len(allowed), allowed)
				}
				for _, call := range allowed {
					// Lint holds clone to threads.
					if slices.Contains(never, string(call)) && (!forGo || call != "clone") && (name != "untar" || call != "mkdirat") {
						t.Errorf("%s: allows %s", arch, call)
					}
				}
				if filter, err := profile.Filter(arch); err != nil || len(filter) < len(allowed) {
					t.Errorf("%s: compiles to %d instructions: %v", arch, len(filter), err)
				}
			}
			if findings, err := Lint(profile); err != nil || findings != nil {
				t.Error(findings, err)
			}
			if listing, err := os.ReadFile("../../docs/policy/" + name + ".txt"); err != nil || string(listing) != Explain(profile, nil) {
				t.Errorf("docs/policy/%s.txt is out of date: run make policy, and review the change", name)
			}
			limits := profile.Limits
			got := [...]uint32{limits.AddressSpaceMiB.Max, limits.CPUSeconds.Max, limits.FileSizeMiB.Max, limits.OpenFiles.Max}
			if (!forGo && got != [...]uint32{512, 15, 10, 64}) || profile.Scratch.Writable != (name == "untar") {
				t.Errorf("limits %v, scratch %v", got, profile.Scratch)
			}
		})
	}
}

func TestNoListingIsLeftOver(t *testing.T) {
	if listings, err := os.ReadDir("../../docs/policy"); err != nil || len(listings) != len(profiles.Names()) {
		t.Error(listings, err)
	}
}

func rulesOf(grants []Grant) string {
	var rules []string
	for _, grant := range grants {
		rules = append(rules, grant.Rule)
	}
	return strings.Join(rules, "; ")
}

func TestBeyondGoesByMeaning(t *testing.T) {
	for _, c := range []struct{ a, b, gained, lost string }{
		{"call ['fsync', 'dup3']", "call ['dup3']; why = 'x'; call ['fsync', 'read']", "", ""},
		{"call ['fsync']; when = ['arg0 == F_SETFD']", "call ['fsync']; when = ['arg0==0x2']", "", ""},
		{"call ['fsync']", "call ['fsync']; when = ['arg0 & 1 == 0']; call ['fsync']; when = ['arg0 & 1 == 1']", "", ""},
		{"call ['fsync']", "call ['fsync']; arch = 'amd64'; call ['fsync']; arch = 'arm64'", "", ""},
		{"call ['dup2']", "call ['dup2']; arch = 'amd64'", "", ""},
		{"call ['fsync']; arch = 'amd64'", "call ['fsync']", "allow fsync on arm64", ""},
		{"", "call ['socket', 'read']", "allow socket", ""},
		{"", "call ['openat']", "allow openat", ""},
		{"call ['fsync']; when = ['arg0 == 1']", "call ['fsync']; when = ['arg0 & 0xffffffff == 1']", "allow fsync if arg0 & 0xffffffff == 1", ""},
		{"call ['fsync']; when = ['arg0 == 1']", "call ['fsync']; when = ['arg1 == 1']", "allow fsync if arg1 == 1", "allow fsync if arg0 == 1"},
		// The blank is an odd number, but a process id need not be.
		{"call ['kill']; when = ['arg0 & 1 == 1']", "call ['kill']; when = ['arg0 == SELF']", "allow kill if arg0 == SELF", "allow kill if arg0 & 1 == 1"},
		{"call ['kill']", "call ['kill']; when = ['arg0 == SELF']", "", "allow kill"},
		{"", "call ['execve']", "allow execve", ""},
		{"", "call ['fsync']; errno = 'EPERM'", "answer EPERM to fsync", ""},
		{"call ['fsync']; errno = 'EPERM'", "call ['fsync']", "allow fsync", ""},
		{"call ['fsync']; errno = 'EPERM'", "call ['fsync']; errno = 'ENOSYS'", "", ""},
		{"", "decline ['fsync', 'getuid', 'read']", "decline fsync", ""},
		{"decline ['fsync']", "call ['fsync']; errno = 'EPERM'", "", ""},
		{"decline ['fsync']", "call ['fsync']; when = ['arg0 == 1']", "allow fsync if arg0 == 1", "decline fsync"},
		{"", "call ['getuid']", "allow getuid", ""},
		{"read ['/usr/share']", "read ['/usr//share/', '/usr/share/a']", "", ""},
		{"read ['/usr/share']", "read ['/usr/shared']", "read /usr/shared", "read /usr/share"},
		{"read ['/usr/share']", "read ['/usr/share/a/../../lib', '/usr/share']", "read /usr/share/a/../../lib", ""},
		{"read ['$PREFIX']", "read ['$ORIGIN/a']", "", "read $PREFIX"},
		{"read ['/usr']", "read ['/usr', '$PREFIX/share']", "read $PREFIX/share", ""},
		{"read ['/']", "read ['$PREFIX']", "", "read /"},
		{"", "[limits]; cpu_seconds = { max = 16 }; open_files = { max = 9 }", "cpu_seconds 16, above 15", "open_files 64, above 9"},
		{"", "[scratch]; writable = true", "write $SCRATCH", ""},
		{"", "[[env]]; name = 'HOME'; value = '/'", "HOME=/", "HOME=$SCRATCH"},
	} {
		a, b := extending(t, c.a), extending(t, c.b)
		if gained, lost := rulesOf(Beyond(a, b)), rulesOf(Beyond(b, a)); gained != c.gained || lost != c.lost {
			t.Errorf("from %q to %q: gained %q, lost %q", c.a, c.b, gained, lost)
		}
	}
}

func TestBeyondAgreesWithTryingEveryArgument(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	rules := func() (text string, allowed uint64) {
		for range random.IntN(12) {
			masks := [2]int{1 + random.IntN(7), 1 + random.IntN(7)}
			values := [2]int{random.IntN(8) & masks[0], random.IntN(8) & masks[1]}
			text += fmt.Sprintf("call ['fsync']; when = ['arg0 & %d == %d', 'arg3 & %d == %d']; ", masks[0], values[0], masks[1], values[1])
			for args := range 64 {
				if args%8&masks[0] == values[0] && args/8&masks[1] == values[1] {
					allowed |= 1 << args
				}
			}
		}
		return text, allowed
	}
	const pairs = 500
	widened := 0
	for range pairs {
		a, allowedByA := rules()
		b, allowedByB := rules()
		wider := allowedByB&^allowedByA != 0
		if wider {
			widened++
		}
		if wider != (Beyond(extending(t, a), extending(t, b)) != nil) {
			t.Fatalf("from %q to %q, wider is %v", a, b, wider)
		}
	}
	if widened < 30 || pairs-widened < 30 {
		t.Errorf("%d of %d pairs are wider", widened, pairs)
	}
}

func TestLintNamesWhatIsWrong(t *testing.T) {
	for lines, want := range map[string]string{
		"call ['fsync']": "allow fsync: has no why",
		"call ['socket']; errno = 'EPERM'; why = ' '":                             "answer EPERM to socket: has no why",
		"decline ['fsync']":                                                       "decline fsync: has no why",
		"read ['/usr/lib']":                                                       "read /usr/lib: has no why",
		"[limits]; cpu_seconds = { max = 1 }":                                     "cpu_seconds 1: has no why",
		"[scratch]; writable = true":                                              "write $SCRATCH: has no why",
		"[[env]]; name = 'A'":                                                     "A=: has no why",
		"call ['fsync', 'connect']; why = 'x'":                                    "allow connect: breaks: no sockets",
		"call ['clone']; why = 'x'":                                               "can start processes",
		"call ['clone']; when = ['arg0 == 17']; why = 'x'":                        "can start processes",
		"call ['execve']; why = 'x'":                                              "programs that no list names",
		"call ['tgkill']; why = 'x'":                                              "no signals to others",
		"call ['fchmod']; why = 'x'":                                              "cannot change its input",
		"call ['openat']; when = ['arg2 == 3']; why = 'x'":                        "can get past Landlock",
		"call ['prlimit64']; when = ['arg0 == 0']; why='x'":                       "or change its own",
		"call ['futex']; why = 'x'":                                               "shared futex",
		"call ['prctl']; why = 'x'":                                               "dies with its parent",
		"call ['prctl']; when = ['arg0 == 22']; why = 'x'":                        "not known to keep",
		"call ['prctl']; when = ['arg0 == PR_CAPBSET_READ']; why = 'x'":           "",
		"call ['clone']; when = ['arg0 == CLONE_THREAD|CLONE_NEWNET']; why = 'x'": "no namespaces",
		"read ['/var/lib/lazaret']; why = 'x'":                                    "not known to be harmless",
		"read ['/usr/lib/ssl/private']; why = 'x'":                                "secrets",
		"read ['/usr/lib/ssl/certs']; why = 'x'":                                  "leads to /etc/ssl/certs",
		"read ['/usr']; why = 'x'":                                                "not known to be harmless",
		"read ['/etc/fonts.secret']; why = 'x'":                                   "not known to be harmless",
		"[threads]; max = 4":                                                      "threads 4: has no why",
		"[processes]; max = 4; execute = ['/home/a/b']; why = 'x'":                "execute /home/a/b: can show a home",
		"[processes]; max = 4; execute = ['/bin/sh']; why = 'x'; [threads]; max = 1; why = 'x'": "",
		"call ['userfaultfd']; arch = 'arm64'; why = 'x'":                                       "not known to keep",
		"read ['/']; why = 'x'":                          "other processes",
		"read ['//proc/self/']; why = 'x'":               "other processes",
		"read ['$PREFIX']; why = 'x'":                    "other processes",
		"read ['/home/ann/fonts']; why = 'x'":            "a home directory",
		"read ['/dev/shm']; why = 'x'":                   "other jobs",
		"read ['/etc']; why = 'x'":                       "secrets",
		"read ['/usr/share/a/../../../proc']; why = 'x'": "has ..",
		"call ['clone']; when = ['arg0 == 0x50f00']; why = 'A thread'; read ['/usr/share/a', '/dev/null', '/etc/ImageMagick-7/a']; why = 'x'": "",
	} {
		findings, err := Lint(extending(t, lines))
		var got []string
		for _, finding := range findings {
			got = append(got, finding.Rule+": "+finding.Fault)
		}
		if err != nil || len(got) != min(len(want), 1) || !strings.Contains(strings.Join(got, ""), want) {
			t.Errorf("%s: %q, %v", lines, got, err)
		}
	}
}

func TestTheListingIsTheFilter(t *testing.T) {
	profile, err := profiles.Load("pdftoppm")
	if err != nil {
		t.Fatal(err)
	}
	for _, arch := range architectures {
		filter, filterErr := profile.Filter(arch)
		listing, err := Disassemble(profile, arch)
		if filterErr != nil || err != nil {
			t.Fatal(filterErr, err)
		}
		var assembled []unix.SockFilter
		for _, fields := range regexp.MustCompile(`(?m)^ *\d+  (0x\w+) +(\d+) +(\d+)  (0x\w+)`).FindAllStringSubmatch(listing, -1) {
			number := func(i int) uint64 { n, _ := strconv.ParseUint(fields[i], 0, 32); return n }
			assembled = append(assembled, unix.SockFilter{Code: uint16(number(1)), Jt: uint8(number(2)), Jf: uint8(number(3)), K: uint32(number(4))})
		}
		if !slices.Equal(assembled, filter) {
			t.Errorf("%s: the listing assembles to something else", arch)
		}
		want := []string{"== " + string(arch), "A = arg2.low", "== SELF", "== LAUNCH_KEY.high", "answer ENOSYS", "violation"}
		for _, call := range Allowed(profile, arch) {
			want = append(want, "== "+string(call)+" go to")
		}
		for _, part := range want {
			if !strings.Contains(listing, part) {
				t.Errorf("%s: the listing lacks %q", arch, part)
			}
		}
	}
}

// runc's reading of the OCI profile, written as a profile again, must allow the same but for execve.
func TestRuncReadsTheOCIProfileAsTheSamePolicy(t *testing.T) {
	original, err := profiles.Parse("test", []byte("extends = 'pdftoppm'\n[scratch]\nwritable = true"))
	if err != nil {
		t.Fatal(err)
	}
	var lines string
	for _, arch := range architectures {
		var spec specs.LinuxSeccomp
		encoded, _ := json.Marshal(OCI(original, arch))
		if err := json.Unmarshal(encoded, &spec); err != nil {
			t.Fatal(err)
		}
		read, err := specconv.SetupSeccomp(&spec)
		if err != nil || read.DefaultAction != configs.KillProcess || !slices.Equal(read.Architectures, []string{string(arch)}) {
			t.Fatalf("%+v, %v", read, err)
		}
		for _, call := range read.Syscalls {
			lines += fmt.Sprintf("call ['%s']; arch = '%s'; when = [", call.Name, arch)
			for _, arg := range call.Args {
				lines += map[configs.Operator]string{
					configs.EqualTo: fmt.Sprintf("'arg%d == %d',", arg.Index, arg.Value), configs.MaskEqualTo: fmt.Sprintf("'arg%d & %d == %d',", arg.Index, arg.Value, arg.ValueTwo),
				}[arg.Op]
			}
			if lines += "]; "; call.Action != configs.Allow {
				lines += fmt.Sprintf("errno = '%s'; ", unix.ErrnoName(unix.Errno(*call.ErrnoRet)))
			}
		}
	}
	again, base := extending(t, lines), extending(t, "")
	again.Syscalls = again.Syscalls[len(base.Syscalls):]
	original.Syscalls = append(original.Syscalls, profiles.WriteRules...)
	const gained = "allow tgkill if arg0 == 1 on amd64; allow execve on amd64; allow tgkill if arg0 == 1 on arm64; allow execve on arm64"
	if got, lost := rulesOf(callsBeyond(original, again)), rulesOf(callsBeyond(again, original)); got != gained || lost != "allow tgkill if arg0 == SELF" {
		t.Errorf("gained %s; lost %s", got, lost)
	}
}

func FuzzReview(f *testing.F) {
	f.Add("[[syscalls]]\nnames = ['fsync']\nwhen = ['arg0 & 3 == 1']\n[[paths]]\nread = ['$ORIGIN/..']")
	f.Fuzz(func(t *testing.T, text string) {
		profile, err := profiles.Parse("test", []byte("extends = 'base'\n"+text))
		if err != nil {
			return
		}
		if _, err := Lint(profile); err != nil || Beyond(profile, profile) != nil {
			t.Error("it differs from itself: ", err)
		}
	})
}

func TestAWiderTreeOrScratchIsWider(t *testing.T) {
	const narrow = "[scratch]; writable = true; max_mib = 8; [threads]; max = 2; [processes]; max = 2; execute = ['/bin/sh']"
	for change, want := range map[[2]string]string{
		{"max_mib = 8", "max_mib = 9"}:                                     "write $SCRATCH, up to 9 MiB in 10000 files",
		{"[threads]; max = 2", "[threads]; max = 3"}:                       "threads 3, above 2",
		{"max = 2; execute", "max = 3; execute"}:                           "processes 3, above 2",
		{"/bin/sh", "/bin/bash"}:                                           "execute /bin/bash",
		{"[processes]; max = 2; execute = ['/bin/sh']", "call ['execve']"}: "processes with no bound of their own",
		{"max_mib = 8", "max_mib = 7"}:                                     "",
	} {
		if got := rulesOf(Beyond(extending(t, narrow), extending(t, strings.Replace(narrow, change[0], change[1], 1)))); got != want {
			t.Errorf("%q: got %q, want %q", change, got, want)
		}
	}
}

func TestACallIsDescribedByName(t *testing.T) {
	const address = 0x7ffd_0000_1000
	for want, args := range map[string][6]uint64{
		"openat(AT_FDCWD, _, O_WRONLY|O_CLOEXEC|O_CREAT, 0644)": {0xffffff9c, address, 0x80041, 0o644},
		"socket(AF_INET6, SOCK_DGRAM|SOCK_CLOEXEC, 0)":          {10, 0x80002},
		"clone(SIGCHLD|CLONE_VFORK|CLONE_VM)":                   {0x4111},
		"futex(_, FUTEX_WAKE|FUTEX_PRIVATE_FLAG, 1)":            {address, 129, 1},
		"ioctl(1, TIOCSTI, _)":                                  {1, 0x5412, address},
		"ioctl(1, 0x1234, 0)":                                   {1, 0x1234},
		"kill(-1, SIGKILL)":                                     {1<<64 - 1, 9},
		"bpf":                                                   {1, 2},
	} {
		name, _, _ := strings.Cut(want, "(")
		if got := Describe(profiles.Syscall(name), args); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
