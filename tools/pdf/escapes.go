package pdf

import (
	"bytes"
	"strings"
)

func hexDigit(b byte) (digit byte, valid bool) {
	switch {
	case b >= '0' && b <= '9':
		return b - '0', true
	case b|0x20 >= 'a' && b|0x20 <= 'f':
		return b | 0x20 - 'a' + 10, true
	}
	return 0, false
}

// readingsOfName gives what viewers make of a name's escapes. They differ where a # is not followed by two
// hex digits: Poppler takes a bad second digit for 0, and PDFium goes on counting past F. A NUL ends a name in C.
func readingsOfName(written []byte) [][]byte {
	if bytes.IndexByte(written, '#') < 0 {
		return [][]byte{written}
	}
	counted := func(b byte) byte {
		if b >= 'a' && b <= 'z' {
			b -= 'a' - 'A'
		}
		if b > '9' {
			return b - 'A' + 10
		}
		return b - '0'
	}
	var byPoppler, byPDFium []byte
	for i := 0; i < len(written); i++ {
		if written[i] != '#' || i+2 >= len(written) {
			byPoppler, byPDFium = append(byPoppler, written[i]), append(byPDFium, written[i])
			continue
		}
		high, _ := hexDigit(written[i+1])
		low, _ := hexDigit(written[i+2])
		byPoppler, byPDFium = append(byPoppler, high<<4|low), append(byPDFium, counted(written[i+1])<<4+counted(written[i+2]))
		i += 2
	}
	byPoppler, _, _ = bytes.Cut(byPoppler, []byte{0})
	if byPDFium, _, _ = bytes.Cut(byPDFium, []byte{0}); bytes.Equal(byPoppler, byPDFium) {
		return [][]byte{byPoppler}
	}
	return [][]byte{byPoppler, byPDFium}
}

// unescape gives at most maxText bytes of a literal string.
func unescape(written []byte) (text []byte) {
	for i := 0; i < len(written) && len(text) < maxText; i++ {
		b := written[i]
		if b == '\\' && i+1 < len(written) {
			i++
			if b = written[i]; b >= '0' && b <= '7' {
				b -= '0'
				for end := i + 2; i < end && i+1 < len(written) && written[i+1] >= '0' && written[i+1] <= '7'; i++ {
					b = b<<3 | (written[i+1] - '0')
				}
			} else if control := strings.IndexByte("nrtbf", b); control >= 0 {
				b = "\n\r\t\b\f"[control]
			}
		}
		text = append(text, b)
	}
	return text
}

// unhex decodes hex digits, and skips other bytes. With badIsZero it reads each other byte, except space, as 0, as
// Poppler does in a string.
func unhex(written []byte, badIsZero bool) (text []byte) {
	count := 0
	for _, b := range written {
		digit, valid := hexDigit(b)
		switch {
		case !valid && (!badIsZero || classes[b] == space):
			continue
		case count%2 == 0:
			text = append(text, digit<<4)
		default:
			text[len(text)-1] |= digit
		}
		count++
	}
	return text
}
