package pdf

import (
	"bytes"
	"math"
)

type tokenKind uint8

const (
	endOfData tokenKind = iota
	openDictionary
	closeDictionary
	openArray
	closeArray
	nameToken
	stringToken
	hexToken
	numberToken
	referenceToken
	// wordToken is a keyword, or any run of bytes that is no other token.
	wordToken
)

// A token's text has no slash or brackets. The text of a reference is the object's number.
type token struct {
	kind tokenKind
	text []byte
}

func (t token) is(word string) bool {
	return t.kind == wordToken && bytes.HasPrefix(t.text, []byte(word))
}

// A lexer splits PDF syntax into tokens, and never fails.
type lexer struct {
	data []byte
	at   int
	// odd is set by anything that viewers may split in different ways.
	odd bool
	// skippedFrom and skippedTo span the last run of comments and space.
	skippedFrom, skippedTo int
	// work counts the bytes that were looked at, also those that were then given back.
	work int
	// unclosed is where a string begins that never ends, or 0.
	unclosed int
	// longTo is where the last long string ends, or 0.
	longTo int
}

type byteClass uint8

const (
	regular byteClass = iota
	numeric
	space
	// oddSpace is space only to PDFium.
	oddSpace
	delimiter
)

var classes = func() (classes [256]byteClass) {
	for class, members := range map[byteClass]string{numeric: "0123456789+-.", space: "\x00\t\n\f\r ", oddSpace: "\x80\xff", delimiter: "()<>[]{}/%"} {
		for _, member := range []byte(members) {
			classes[member] = class
		}
	}
	return classes
}()

func (l *lexer) has(prefix string) bool { return bytes.HasPrefix(l.data[l.at:], []byte(prefix)) }

func (l *lexer) peek() byteClass {
	if l.at == len(l.data) {
		return delimiter
	}
	return classes[l.data[l.at]]
}

// skipSpace skips space and comments. It remembers the last run of comments, since the search for headers starts again
// at each number inside it.
func (l *lexer) skipSpace() {
	firstComment := -1
	for l.at < len(l.data) {
		if class := l.peek(); class == space || class == oddSpace {
			l.at, l.work, l.odd = l.at+1, l.work+1, l.odd || class == oddSpace
			continue
		}
		if l.data[l.at] != '%' {
			break
		}
		if l.at >= l.skippedFrom && l.at < l.skippedTo {
			l.at = l.skippedTo
			break
		}
		if firstComment < 0 {
			firstComment = l.at
		}
		for ; l.at < len(l.data) && l.data[l.at] != '\r' && l.data[l.at] != '\n'; l.at++ {
			l.work++
		}
	}
	if firstComment >= 0 {
		l.skippedFrom, l.skippedTo = firstComment, l.at
	}
}

func (l *lexer) next() token {
	if l.skipSpace(); l.at == len(l.data) {
		return token{}
	}
	if l.peek() == numeric {
		return l.numberOrReference()
	}
	start := l.at
	l.at++
	defer func() { l.work += l.at - start }()
	switch first := l.data[start]; {
	case first == '[':
		return token{kind: openArray}
	case first == ']':
		return token{kind: closeArray}
	case first == '<' && l.has("<"):
		l.at++
		return token{kind: openDictionary}
	case first == '>' && l.has(">"):
		l.at++
		return token{kind: closeDictionary}
	case first == '<':
		text, _, _ := bytes.Cut(l.data[l.at:], []byte(">"))
		l.at, l.odd = min(l.at+len(text)+1, len(l.data)), l.odd || bytes.ContainsAny(text, "/<([%")
		return token{hexToken, text}
	case first == '(':
		text := l.restOfString()
		if len(text) >= longString {
			l.longTo = l.at
		}
		return token{stringToken, text}
	case first == '/':
		return token{nameToken, l.restOfWord(start + 1)}
	case classes[first] == delimiter:
		return token{wordToken, l.data[start:l.at]}
	}
	return token{wordToken, l.restOfWord(start)}
}

func (l *lexer) restOfWord(start int) []byte {
	for l.peek() <= numeric {
		l.at++
	}
	return l.data[start:l.at]
}

func (l *lexer) restOfString() []byte {
	start := l.at
	for depth := 1; l.at < len(l.data); l.at++ {
		switch l.data[l.at] {
		case '\\':
			l.at++
		case '(':
			depth++
		case ')':
			if depth--; depth == 0 {
				l.at++
				return l.data[start : l.at-1]
			}
		}
	}
	l.at, l.odd, l.unclosed = len(l.data), true, start
	return l.data[start:]
}

// number reads everything that some viewer takes for part of a number, such as the exponent in 5e1.
func (l *lexer) number() []byte {
	start := l.at
	for l.at < len(l.data) {
		isExponent := l.at > start && l.data[l.at]|0x20 == 'e' && l.at+1 < len(l.data) && classes[l.data[l.at+1]] == numeric
		if l.peek() != numeric && !isExponent {
			break
		}
		l.at++
	}
	l.work += l.at - start
	return l.data[start:l.at]
}

// generationAnd moves past a number and the keyword if they come next, as in the rest of "12 0 R".
func (l *lexer) generationAnd(keyword string) (generation []byte, found bool) {
	start := l.at
	l.skipSpace()
	generation = l.number()
	if l.skipSpace(); len(generation) == 0 || !l.has(keyword) {
		l.at = start
		return nil, false
	}
	l.at += len(keyword)
	return generation, true
}

// isGlued reports whether some viewers split a number in two, at a sign inside it.
func isGlued(number []byte) bool { return bytes.ContainsAny(number[1:], "+-") }

// gluedAnd moves past the keyword if it follows such a number, as in "12+0 R".
func (l *lexer) gluedAnd(number []byte, keyword string) bool {
	start := l.at
	if isGlued(number) {
		if l.skipSpace(); l.has(keyword) {
			l.at += len(keyword)
			return true
		}
	}
	l.at = start
	return false
}

func (l *lexer) numberOrReference() token {
	text := l.number()
	if generation, found := l.generationAnd("R"); (found && isGlued(generation)) || (!found && l.gluedAnd(text, "R")) {
		l.odd = true
		return token{kind: referenceToken} // It has no number that all viewers agree on.
	} else if found {
		_, isPlain := plainNumber(generation)
		l.odd = l.odd || !isPlain || classes[l.data[l.at-2]] != space || l.peek() <= numeric
		return token{referenceToken, text}
	}
	l.odd = l.odd || bytes.ContainsAny(text[1:], "+-eE") || bytes.Count(text, []byte(".")) > 1
	return token{numberToken, text}
}

// plainNumber reads a whole number that every viewer reads in the same way.
func plainNumber(text []byte) (uint32, bool) {
	digits, number := bytes.TrimPrefix(text, []byte("+")), 0
	for _, digit := range digits { // strconv would allocate an error for each number that is not whole.
		if number = 10*number + int(digit-'0'); digit < '0' || digit > '9' || number > math.MaxInt32 {
			return 0, false
		}
	}
	return uint32(number), len(digits) > 0
}
