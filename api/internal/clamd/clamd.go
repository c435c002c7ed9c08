// Package clamd speaks clamd's protocol: one command a connection. It decides
// nothing; package scanner does.
package clamd

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ErrFault marks an ERROR, a timeout or a cut reply, after which clamd is not to be trusted.
var ErrFault = errors.New("clamd fault")

const (
	maxReply  = 1024
	chunkSize = 64 << 10
)

// An Address is host:port, or the absolute path of a Unix socket.
type Address string

// A Version holds the versions of clamd and of its daily signatures. Date is zero if clamd has no daily signatures.
type Version struct {
	Engine     string
	Signatures int64
	Date       time.Time
}

var versionSyntax = regexp.MustCompile(`^(ClamAV [0-9][0-9A-Za-z.+-]{0,31})(?:/([0-9]{1,10})/(.*))?$`)

// Version asks clamd for its versions. clamd must run in UTC, since its date has no time zone.
func (a Address) Version(ctx context.Context) (Version, error) {
	reply, err := a.exchange(ctx, "VERSION", nil)
	if err != nil {
		return Version{}, err
	}
	return parseVersion(reply)
}

func parseVersion(reply string) (Version, error) {
	parts := versionSyntax.FindStringSubmatch(reply)
	if parts == nil {
		return Version{}, errors.New("clamd's answer to VERSION is no version")
	}
	version := Version{Engine: parts[1]}
	if date, err := time.Parse(time.ANSIC, parts[3]); err == nil {
		version.Signatures, _ = strconv.ParseInt(parts[2], 10, 64) // Ten digits at most.
		version.Date = date
	}
	return version, nil
}

// Scan gives the name of what clamd found, or "" for exactly "stream: OK".
func (a Address) Scan(ctx context.Context, content io.Reader) (threat string, err error) {
	reply, err := a.exchange(ctx, "INSTREAM", content)
	if err != nil {
		return "", err
	}
	return parseScan(reply)
}

var threatSyntax = regexp.MustCompile(`^stream: ([A-Za-z0-9][A-Za-z0-9._:/{}-]{0,127}) FOUND$`)

func parseScan(reply string) (threat string, err error) {
	switch parts := threatSyntax.FindStringSubmatch(reply); {
	case reply == "stream: OK":
		return "", nil
	case parts != nil:
		return parts[1], nil
	case strings.HasSuffix(reply, "FOUND"):
		return "Unnamed", nil
	}
	return "", errors.New("clamd's answer to INSTREAM is neither OK nor FOUND")
}

// Reload asks clamd to read its signatures again.
func (a Address) Reload(ctx context.Context) error {
	_, err := a.exchange(ctx, "RELOAD", nil)
	return err
}

// Shutdown asks clamd to exit, and fails only if the command could not be sent. clamd closes its port without
// replying, but exits only when its scans have ended.
func (a Address) Shutdown(ctx context.Context) error {
	if _, err := a.exchange(ctx, "SHUTDOWN", nil); !errors.Is(err, ErrFault) {
		return err
	}
	return nil
}

// exchange sends one command and reads the reply. It obeys the deadline of ctx but not its cancellation, so that a
// client that hangs up cannot look like a fault of clamd.
func (a Address) exchange(ctx context.Context, command string, content io.Reader) (string, error) {
	network := "tcp"
	if strings.HasPrefix(string(a), "/") {
		network = "unix"
	}
	connection, err := new(net.Dialer).DialContext(ctx, network, string(a))
	if err != nil {
		return "", err
	}
	defer connection.Close()
	deadline, _ := ctx.Deadline()
	if err := connection.SetDeadline(deadline); err != nil {
		return "", err
	}

	// Past its StreamMaxLength clamd stops reading, and its ERROR can still be read.
	_, writeErr := io.WriteString(connection, "z"+command+"\x00")
	if content != nil && writeErr == nil {
		if writeErr = stream(connection, content); errors.Is(writeErr, errUnreadable) {
			return "", writeErr
		}
	}
	reply, err := bufio.NewReader(io.LimitReader(connection, maxReply)).ReadString(0)
	reply = strings.TrimSuffix(reply, "\x00")
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: no whole answer to %s: %w", ErrFault, command, err)
	case strings.HasSuffix(reply, "ERROR"):
		return "", fmt.Errorf("%w: it answered %s with ERROR", ErrFault, command)
	case writeErr != nil && !strings.HasSuffix(reply, "FOUND"):
		return "", fmt.Errorf("%w: it answered before it had read all of %s: %w", ErrFault, command, writeErr)
	}
	return reply, nil
}

var errUnreadable = errors.New("the content cannot be read")

// stream writes content as length-prefixed chunks. It sends the empty final chunk only if all of content was read.
func stream(to io.Writer, content io.Reader) error {
	chunk := make([]byte, 4+chunkSize)
	for size := -1; size != 0; {
		var err error
		if size, err = io.ReadFull(content, chunk[4:]); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
		binary.BigEndian.PutUint32(chunk, uint32(size))
		if _, err := to.Write(chunk[:4+size]); err != nil {
			return err
		}
	}
	return nil
}
