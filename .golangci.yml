version: "2"

run:
  build-tags: [deep, seccomp]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        # Files that were written to have their Close checked by hand.
        - (*os.File).Close
        - (*os.Root).Close
        - (*debug/elf.File).Close
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (io.ReadCloser).Close
        - (*io.PipeWriter).Close
        - golang.org/x/sys/unix.Close
        # To buffers and tables, whose errors show at Flush, and to stderr.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - pattern: BestEffort
          msg: it succeeds while enforcing nothing
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
