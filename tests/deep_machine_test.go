//go:build deep

package tests

import (
	"bytes"
	"compress/zlib"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lazaret-sandbox/lazaret/internal/testkit"
	"github.com/lazaret-sandbox/lazaret/internal/testpdf"
)

var machineUnits = []string{"lazaret-api", "lazaret-checker", "lazaret-clamd"}

// machineTools is read by the scripts in the guest. Its patience is for emulation on a busy host.
const machineTools = `
export DEBIAN_FRONTEND=noninteractive
eventually() { for try in $(seq 120); do eval "$1" && return; sleep 2; done; echo "never: $1"; return 1; }
call() { path=$1; shift; curl -sS --fail-with-body "http://127.0.0.1:480/v1/$path" "$@"; }
as() { token=$(. /etc/lazaret/secrets/api.env && eval echo "\$LAZARET_$1_TOKEN"); shift; call "$@" -H "Authorization: Bearer $token"; }
show() { systemctl show --value -p "$2" "$1"; }
tell() { echo "n$1" | setpriv --reuid "$2" --regid "$(id -g "$2")" "$3" timeout 10 socat -t 10 - UNIX-CONNECT:/var/lib/lazaret-clamd/clamd.sock; }
metric() { curl -s "http://127.0.0.1:$1/metrics" | grep -qx "lazaret_$2"; }
ready() { eventually 'metric 8083 "checker_has_session 1" && metric 482 "scanner_ready 1"'; }
propose() { as SUBMIT "proposals?subject=test&proposer=$2" -H "Idempotency-Key: $2" -F "file=@$1" | jq -er .id; }
verdict() { eventually "as SUBMIT 'proposals/$1?wait=15s' | jq -er 'select(.state != \"checking\") | .state + \" \" + .code'"; }
expect() { read -r got; echo "$got"; [ "${got%% *}" = "$1" ]; }
served() { call "accepted/$(cat "/published-$1")" | cmp - /good.pdf; }
publish() {
	id=$(propose /good.pdf "$1")
	verdict "$id" | expect checked
	echo "$id" >"/published-$1"
	if served "$1"; then echo "it was served before its approval"; return 1; fi
	as REVIEW "proposals/$id/decision" --json "{\"decision\": \"approve\", \"sha256\": \"$(sha256sum </good.pdf | cut -c1-64)\"}"
	served "$1"
}
`

// machineRoot installs what the packages depend on, since that would take long under emulation. The packages are left in /1.0.0 and /1.0.1.
func machineRoot(t *testing.T) string {
	t.Helper()
	programs, packed, root := t.TempDir(), t.TempDir(), t.TempDir()+"/root"
	testkit.Output(t, "sh", "-ec", `cp "$0/lazaret" "$0/lazaret-api" "$0/lazaret-clamd" "$1"; cp ../LICENSE "$1/LICENSES"
		for version in 1.0.0 1.0.1; do ../scripts/dist "$1" "$2/$version" amd64 $version; done; rm "$2"/*/*.tar.gz`, filepath.Dir(lazaret), programs, packed)
	packages := []string{"linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "apparmor", "apt", "curl", "jq", "socat"}
	depends := testkit.Output(t, "sh", "-ec", `for deb in "$0"/1.0.0/*.deb; do dpkg-deb --field "$deb" Depends; done`, packed)
	packages = append(packages, strings.Fields(regexp.MustCompile(`\(.*?\)|,|lazaret`).ReplaceAllString(depends, ""))...)
	testkit.Output(t, slices.Concat([]string{"../scripts/debian-root", os.Getenv("SUITE"), root}, packages)...)

	// Debian's own clamd runs too, on its usual port. Its updates are masked, since the guest has no network.
	testkit.Output(t, "sh", "-ec", `
		mv "$1"/* "$0"
		umask 022
		../internal/stack/test-signatures "$0/var/lib/clamav"
		cd "$0"
		printf 'TCPAddr 127.0.0.1\nTCPSocket 3310\n' >>etc/clamav/clamd.conf
		printf '[Service]\nExecStart=/usr/sbin/clamd --foreground=true\n' >etc/systemd/system/clamav-daemon.service
		for unit in clamav-freshclam clamav-freshclam-once; do ln -s /dev/null etc/systemd/system/$unit.service; done`, root, packed)

	var hungry bytes.Buffer // It saves the graphics state until the renderer has no memory or time left.
	packer := zlib.NewWriter(&hungry)
	_, err := packer.Write(bytes.Repeat([]byte("q "), 3_000_000))
	testkit.Must(t, errors.Join(err, packer.Close()))
	for name, content := range map[string][]byte{
		"tools":      []byte(machineTools),
		"good.pdf":   testpdf.PDF{}.Bytes(),
		"hungry.pdf": testpdf.PDF{Content: testpdf.Stream("/Filter/FlateDecode", hungry.String())}.Bytes(),
	} {
		testkit.Must(t, os.WriteFile(filepath.Join(root, name), content, 0o600))
	}
	return root
}

func TestMachineRunsTheServiceFromItsPackages(t *testing.T) {
	testkit.NeedRoot(t)
	if runtime.GOARCH != "amd64" || os.Getenv("SUITE") == "" {
		testkit.Unavailable(t, "it needs an amd64 host, and SUITE, which make sets")
	}
	g := startGuest(t, machineRoot(t))
	step := func(name, script string) bool {
		return t.Run(name, func(t *testing.T) { t.Log(g.run(t, ". /tools; units='"+strings.Join(machineUnits, " ")+"'\n"+script)) })
	}

	installed := step("an upload is checked, approved and served after apt install", `
		grep -x '/usr/sbin/clamd (enforce)' /sys/kernel/security/apparmor/profiles
		systemctl start clamav-daemon
		show clamav-daemon MainPID >/run/debians
		mkdir /etc/lazaret
		printf 'LAZARET_TEST_SIGNATURES=true\nLAZARET_PROBE_LISTEN=127.0.0.2:8085\n' >/etc/lazaret/clamd.env
		apt-get -qq install /1.0.0/*.deb
		ready
		publish first
		journalctl -o cat -u lazaret-checker | grep 'the self-test passed.*landlock'
		sha256sum /etc/lazaret/*.env /etc/lazaret/secrets/* >/kept`)
	if !installed {
		return
	}
	step("each unit scores 2.0 or better", `
		for unit in $units; do systemd-analyze security --threshold=20 $unit >/run/score; tail -n 1 /run/score; done`)
	step("each unit has its own user and only its own secrets", `
		variables() { tr '\0' '\n' <"/proc/$(show "$1" MainPID)/environ"; }
		variables lazaret-api | grep -q ^LAZARET_REVIEW_TOKEN=
		if variables lazaret-checker | grep TOKEN || variables lazaret-clamd | grep -E 'TOKEN|SECRET'; then exit 1; fi
		reads() { setpriv --reuid "$1" --regid "$1" --clear-groups head -c 1 "$2" >/dev/null 2>&1; }
		for unit in $units; do
			grep -q "^Uid:.$(id -u $unit)\b" "/proc/$(show $unit MainPID)/status"
			for file in /etc/lazaret/secrets/api.env /etc/lazaret/secrets/checker.env; do
				reads root $file
				if reads $unit $file; then exit 1; fi
			done
		done
		database=/var/lib/lazaret-api/lazaret.db
		reads lazaret-api $database
		if reads lazaret-checker $database || reads lazaret-clamd $database; then exit 1; fi`)
	step("all listen on loopback, and only the API can reach clamd or take its place", `
		awk '$4 == "0A" { print; all++; if ($2 !~ /^......7F:/) open++ } END { exit open || all < 5 }' /proc/net/tcp /proc/net/tcp6
		tell PING lazaret-api --groups=lazaret-clamd | grep PONG
		for user in nobody lazaret-checker; do
			if tell PING $user --clear-groups | grep PONG; then exit 1; fi
		done
		creates() { setpriv --reuid "$1" --regid "$(id -g "$1")" "$2" touch /var/lib/lazaret-clamd/other; }
		if creates nobody --clear-groups || creates lazaret-api --groups=lazaret-clamd; then exit 1; fi
		creates lazaret-clamd --clear-groups
		# The probes were moved to another loopback address, to show the checker's address filter.
		join='echo $$ >/sys/fs/cgroup/system.slice/lazaret-checker.service/cgroup.procs'
		reach='curl -sf -m 10 --interface 127.0.0.1 http://127.0.0.2:8085/healthz'
		sh -ec "$join; curl -sf http://127.0.0.1:482/healthz"
		sh -ec "$reach"
		if sh -ec "$join; $reach"; then exit 1; fi
		grep ' /dev/shm tmpfs .*size=49152k' "/proc/$(show lazaret-checker MainPID)/mounts"`)
	// A listener that could bind is ended by timeout, with exit code 124.
	step("no ordinary user can take the API's ports, and the API can take no other below 1024", `
		listens() { port=$1; shift; timeout 5 "$@" socat "TCP4-LISTEN:$port,bind=127.0.0.1,reuseaddr,fork" /dev/null || [ $? = 124 ]; }
		nobody='setpriv --reuid nobody --regid nogroup --clear-groups'
		systemctl stop lazaret-api
		listens 8080 $nobody
		for port in 480 481 482; do
			listens $port
			if listens $port $nobody; then exit 1; fi
		done
		systemctl start lazaret-api
		ready
		join='echo $$ >/sys/fs/cgroup/system.slice/lazaret-api.service/cgroup.procs; exec "$@"'
		listens 483
		listens 8080 sh -ec "$join" -
		if listens 483 sh -ec "$join" -; then exit 1; fi
		for unit in $units; do sed -n 's/^CapBnd:.0*\(.\)/\1/p' "/proc/$(show $unit MainPID)/status"; done | xargs | grep -x '400 0 0'`)
	step("clamd comes back after a shutdown or a kill, and Debian's is left alone", `
		tell SHUTDOWN lazaret-api --groups=lazaret-clamd || true
		eventually '[ "$(show lazaret-clamd NRestarts)" = 1 ] && curl -sf http://127.0.0.2:8085/readyz'
		show clamav-daemon MainPID | cmp - /run/debians
		systemctl is-active clamav-daemon
		systemctl kill --signal KILL lazaret-clamd # That leaves the socket behind.
		eventually '[ "$(show lazaret-clamd NRestarts)" = 2 ] && curl -sf http://127.0.0.2:8085/readyz'
		ready`)
	// Each file has two attempts. RestartUSecNext is the delay that systemd would choose for one more restart.
	step("abnormal jobs restart the checker with no growing delay", `
		for sender in 1 2 3; do
			{ cat /hungry.pdf; printf "%${sender}s"; } >/run/hungry.pdf
			verdict "$(propose /run/hungry.pdf hungry-$sender)" | expect failed
		done
		eventually '[ "$(show lazaret-checker NRestarts)" -ge 6 ]'
		journalctl -o short-monotonic -u lazaret-checker _PID=1 | grep -E 'Deactivated|Scheduled restart'
		systemctl show lazaret-checker -p RestartUSecNext -p StartLimitIntervalUSec | sort | xargs | grep -x 'RestartUSecNext=1s StartLimitIntervalUSec=0'
		ready
		publish second`)
	g.reboot(t)
	step("the data survives a reboot", `
		ready
		served first`)
	step("the data, settings and secrets survive an upgrade", `
		for unit in $units; do show $unit InvocationID; done >/run/before
		apt-get -qq install /1.0.1/*.deb
		if for unit in $units; do show $unit InvocationID; done | grep -Ff /run/before; then exit 1; fi
		sha256sum -c /kept
		ready
		served first
		publish third`)
	step("a backup can be made, and the checker enlarged, as the docs say", `
		runuser -u lazaret-api -- lazaret-api backup --database /var/lib/lazaret-api/lazaret.db /var/lib/lazaret-api/backup.db
		grep -q "$(cat /published-first)" /var/lib/lazaret-api/backup.db
		systemctl edit --stdin lazaret-checker <<'END'
`+blocks(t, "../docs/one-machine.md", "ini")[0]+`END
		systemctl restart lazaret-checker
		ready
		grep ' /dev/shm tmpfs .*size=147456k' "/proc/$(show lazaret-checker MainPID)/mounts"`)
	step("the unit also allows the broker, for kernels without Landlock", `
		printf '[Service]\nExecStart=\nExecStart=/usr/bin/lazaret supervise --wall broker\n' | systemctl edit --stdin --drop-in broker lazaret-checker
		systemctl restart lazaret-checker
		eventually 'journalctl -o cat -u lazaret-checker | grep "the self-test passed.*broker"'
		publish brokered`)
	// The API's metrics listener stands in for a mirror that has nothing.
	step("without the setting, clamd takes only real signatures", `
		echo LAZARET_MIRROR=http://127.0.0.1:482 >/etc/lazaret/clamd.env
		systemctl restart lazaret-clamd
		eventually 'journalctl -o cat -u lazaret-clamd | grep "the next one starts in a minute"'
		journalctl -o cat -u lazaret-clamd | grep 'file not found: http://127.0.0.1:482/daily.cvd'
		test -s /var/lib/lazaret-clamd/official/freshclam.dat
		test ! -e /var/lib/clamav/official
		if curl -sf http://127.0.0.1:8084/readyz; then exit 1; fi`)
	step("a purge keeps the published files, and says so", `
		apt-get -qq purge lazaret-service | grep '/var/lib/lazaret-api is kept'
		if systemctl is-active $units; then exit 1; fi
		test ! -e /etc/lazaret
		mkdir /etc/lazaret
		echo LAZARET_TEST_SIGNATURES=true >/etc/lazaret/clamd.env
		apt-get -qq install /1.0.1/lazaret-service_*.deb
		eventually 'served first'
		if grep secrets/api /kept | sha256sum -c; then exit 1; fi`)
}
