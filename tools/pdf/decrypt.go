package pdf

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/md5" //nolint:gosec // The format prescribes it.
	"crypto/rc4" //nolint:gosec // The format prescribes it.
	"io"
	"regexp"
	"slices"
	"sync"

	"github.com/lazaret-sandbox/lazaret/sandbox"
)

// A file with a permissions password is judged like any other, so the census must read its
// strings and object streams. qpdf works out the key, and the census decrypts with it.

// A method is a cipher, by its name in a PDF.
type method string

const (
	byRC4    method = "V2"
	byAES128 method = "AESV2"
	byAES256 method = "AESV3"
)

// A fileKey opens an encrypted file.
type fileKey struct {
	method method
	key    []byte
}

// askForKey asks qpdf for the file's key. It returns nil unless the empty password opens the file, and gives every
// viewer the same key.
func (j *inspection) askForKey(ctx context.Context, by method) (*fileKey, error) {
	found, asOwner := &fileKey{method: by}, true
	code, err := j.qpdf.run(ctx, invocation{
		inputs: []*sandbox.Input{j.input}, codes: qpdfCodes,
		args: []string{"--json=2", "--json-key=encrypt", "--show-encryption-key", inputName},
		stdout: func(untrusted io.Reader) {
			r := &documentReader{jsonReader: newJSONReader(untrusted)}
			r.only("encrypt", func() {
				r.object(func(key []byte) {
					switch string(key) {
					case "ownerpasswordmatched":
						asOwner = string(r.word()) != "false"
					case "parameters":
						r.only("key", func() { found.key = unhex(r.text(), false) })
					default:
						r.skip()
					}
				})
			})
		},
	})
	// With AES-256 the owner's password can lead to a key of its own.
	isUsable := (by == byAES256 && len(found.key) == 32 && !asOwner) || (by == byAES128 && len(found.key) == 16) ||
		(by == byRC4 && len(found.key) >= 5 && len(found.key) <= 16)
	if err != nil || code == qpdfFailed || !isUsable {
		return nil, err
	}
	return found, nil
}

var encryptionKeys = []string{"Filter", "V", "Length", "O", "U", "OE", "UE", "Perms", "CF", "StmF", "StrF", "EFF", "Type", "CFM", "AuthEvent"}

// soleMethod gives the cipher of all strings and streams, or "" if viewers may differ on that.
func (c *census) soleMethod() method {
	var settings value
	for i, trailer := range c.trailers {
		own, isSure := c.only(trailer, "Encrypt")
		if !isSure || own.kind != dictionary || (i > 0 && own.at != settings.at) || !slices.ContainsFunc(c.written(trailer, "Root"), isReference) {
			return ""
		}
		settings = own
	}
	version, _ := c.onlyNumber(settings, "V", 0)
	switch {
	case c.laterGenerations: // An object's key depends on its generation, which some viewers take from the table and others from its header.
		return ""
	case !c.isPlainSettings(settings) || !c.isNamed(settings, "Filter", "Standard"):
		return ""
	case (version == 1 || version == 2) && !c.hasAny(settings, "CF", "StmF", "StrF", "EFF"):
		return byRC4
	}
	name, _ := c.only(settings, "StmF")
	filters, _ := c.only(settings, "CF")
	filter, _ := c.only(filters, c.nameOf(name))
	isOther := func(v value) bool { return c.nameOf(v) != c.nameOf(name) }
	if filters.count != 1 || c.nameOf(name) == "Identity" || !c.hasAny(settings, "StrF") || c.has(settings, isOther, "StrF", "EFF") || !c.isPlainSettings(filter) {
		return ""
	}
	chosen, _ := c.only(filter, "CFM")
	if by := method(c.nameOf(chosen)); (version == 4 && (by == byRC4 || by == byAES128)) || (version == 5 && by == byAES256) {
		return by
	}
	return ""
}

// isPlainSettings reports whether an encryption dictionary has only known keys, each once. Its strings are not
// encrypted, so it must not double as a link.
func (c *census) isPlainSettings(dict value) bool {
	return dict.kind == dictionary && int(dict.count) <= len(encryptionKeys) && !slices.ContainsFunc(c.members(dict), func(member value) bool {
		key := c.names[member.key]
		return !slices.Contains(encryptionKeys, key) || len(c.get(dict, key)) != 1 || (key == "UE" && member.kind != text)
	})
}

// forObject returns the function that decrypts an object's strings and its stream, or nil if there is no key. The
// function reports false for a wrong length or padding, from which each viewer recovers in its own way.
func (k *fileKey) forObject(header place) func([]byte) ([]byte, bool) {
	if k == nil {
		return nil
	}
	return func(encrypted []byte) ([]byte, bool) {
		key := k.key
		if k.method != byAES256 {
			salted := append(slices.Clone(key), byte(header.number), byte(header.number>>8), byte(header.number>>16), byte(header.generation), byte(header.generation>>8))
			if k.method == byAES128 {
				salted = append(salted, "sAlT"...)
			}
			key = new(md5.Sum(salted))[:min(len(key)+5, md5.Size)] //nolint:gosec // The format prescribes it.
		}
		plain := make([]byte, len(encrypted))
		if k.method == byRC4 || len(encrypted) == 0 {
			stream, _ := rc4.NewCipher(key) //nolint:gosec // The format prescribes it. Every key has a valid length.
			stream.XORKeyStream(plain, encrypted)
			return plain, true
		} else if len(encrypted)%aes.BlockSize != 0 || len(encrypted) == aes.BlockSize {
			return nil, false
		}
		block, _ := aes.NewCipher(key) // Every key has a valid length.
		plain = plain[aes.BlockSize:]
		cipher.NewCBCDecrypter(block, encrypted[:aes.BlockSize]).CryptBlocks(plain, encrypted[aes.BlockSize:])
		last := plain[len(plain)-1]
		plain, isPadded := bytes.CutSuffix(plain, bytes.Repeat([]byte{last}, int(last)))
		return plain, isPadded && last >= 1 && last <= aes.BlockSize
	}
}

// decryptStream decrypts a stream's bytes up to endstream. It fails unless /Length ends there too.
func (c *census) decryptStream(raw rawStream, encrypted []byte) ([]byte, bool) {
	length, isSure := c.onlyNumber(raw.dictionary, "Length", -1)
	// Viewers differ in whether they decrypt these two types.
	if !isSure || length < len(bytes.TrimRight(encrypted, "\r\n \t")) || length > len(encrypted) ||
		c.isNamed(raw.dictionary, "Type", "XRef") || c.isNamed(raw.dictionary, "Type", "Metadata") {
		return nil, false
	}
	return c.key.forObject(raw.place)(encrypted[:length])
}

// These match the strings whose bytes all viewers agree on. Some turn a bare CR into LF, and one byte of ciphertext changes what follows.
var (
	plainLiteral = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([^\\\r]|\\[nrtbf()\\]|\\[0-3][0-7][0-7]|\\[0-7]{1,2}([^0-7\\\r]|$))*$`)
	})
	plainHex = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\s*([0-9A-Fa-f]\s*[0-9A-Fa-f]\s*)*$`) })
)

// exactBytes returns a string's bytes. It reports false if viewers may read the string in different ways, or if it is
// too long to keep.
func exactBytes(t token) ([]byte, bool) {
	if len(t.text) > 4*maxText {
		return nil, false
	} else if t.kind == hexToken {
		return unhex(t.text, false), plainHex().Match(t.text)
	}
	content := unescape(t.text)
	return content, len(content) < maxText && plainLiteral().Match(t.text)
}

// encryptedText is [builder.wordyText] for a string of an encrypted file.
func (p *parser) encryptedText(t token) value {
	p.work += 16 * len(t.text) // Matching is that much slower than reading.
	if encrypted, isExact := exactBytes(t); isExact {
		if content, isWhole := p.decrypt(encrypted); isWhole {
			return p.wordyText(content, false)
		}
	}
	return value{kind: unsafeText}
}
