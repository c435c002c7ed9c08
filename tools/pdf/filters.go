package pdf

import (
	"bytes"
	"compress/flate"
	"encoding/ascii85"
	"errors"
	"io"
	"slices"
)

// maxDecoded bounds one object stream or table, and so the memory for it.
const maxDecoded = 32 << 20

// decode returns the data of an object stream or an attachment. It reports false if a viewer may get other data:
// because of damage, a filter that decode lacks, or a dictionary that can be read in two ways.
func (c *census) decode(raw rawStream) (data []byte, isWhole bool) {
	return c.decodeAs(raw, c.key != nil)
}

// bytesOf returns the bytes between "stream" and "endstream". It reports false if no line break follows "stream".
func (c *census) bytesOf(raw rawStream) (encoded []byte, isClear bool) {
	afterReturn, hadReturn := bytes.CutPrefix(bytes.TrimLeft(c.content[raw.start:], " \t"), []byte("\r"))
	afterFeed, hadFeed := bytes.CutPrefix(afterReturn, []byte("\n"))
	encoded, _, _ = bytes.Cut(afterFeed, []byte("endstream"))
	c.allowance -= len(c.content) - raw.start - len(afterFeed) + len(encoded)
	return encoded, hadReturn || hadFeed
}

func (c *census) decodeAs(raw rawStream, isEncrypted bool) (data []byte, isWhole bool) {
	if c.exhausted() {
		return nil, false
	}
	encoded, isClear := c.bytesOf(raw)
	if isClear && isEncrypted {
		encoded, isClear = c.decryptStream(raw, encoded)
	}
	filters, areSure := c.onlyList(raw.dictionary, "Filter")
	parameters, areAlsoSure := c.onlyList(raw.dictionary, "DecodeParms")
	// Only some viewers take /F and /DP for /Filter and /DecodeParms.
	if !isClear || !areSure || !areAlsoSure || c.hasAny(raw.dictionary, "F", "DP") {
		return nil, false
	}
	data, unused := encoded, -1
	for i, filter := range filters {
		var left int
		if data, left, isWhole = c.undo(c.nameOf(filter), data); !isWhole {
			return nil, false
		} else if i == 0 {
			unused = left
		}
	}
	if !isEncrypted && !c.endsInOnePlace(raw.dictionary, encoded, unused) {
		return nil, false
	}
	// With several filters, viewers differ in which one gets the parameters.
	parameters = slices.DeleteFunc(parameters, func(v value) bool { return v.count == 0 })
	switch {
	case len(parameters) == 0 || len(filters) == 0:
		return data, true
	case len(parameters) > 1 || len(filters) > 1 || !slices.Contains([]string{"FlateDecode", "Fl"}, c.nameOf(filters[0])):
		return nil, false
	}
	return c.undoPrediction(data, parameters[0])
}

// endsInOnePlace reports whether a viewer that goes by /Length gets the same data as one that looks for endstream.
// unused is how many bytes follow the filter's own end, or -1 if it has none.
func (c *census) endsInOnePlace(dict value, encoded []byte, unused int) bool {
	least, most := len(bytes.TrimRight(encoded, "\r\n \t")), len(encoded)
	if unused >= 0 {
		least, most = min(least, len(encoded)-unused), len(c.content)
	}
	isOff := func(length value) bool {
		return length.kind != scalar || int(length.at) < least || int(length.at) > most
	}
	return !c.has(dict, isOff, "Length") && (unused >= 0 || c.hasAny(dict, "Length"))
}

// undo decodes one filter. unused is how many bytes follow the end of Flate data, or -1.
func (c *census) undo(filter string, encoded []byte) (data []byte, unused int, isWhole bool) {
	var err error
	unused = -1
	switch filter {
	case "FlateDecode", "Fl":
		source := bytes.NewReader(encoded[min(2, len(encoded)):]) // Viewers check neither zlib's header nor its sum.
		if data, err = io.ReadAll(io.LimitReader(flate.NewReader(source), maxDecoded+1)); err == nil {
			unused = source.Len()
		}
	case "ASCIIHexDecode", "AHx":
		encoded, _, _ = bytes.Cut(encoded, []byte(">"))
		if data = unhex(encoded, false); !bytes.Equal(data, unhex(encoded, true)) {
			err = errSyntax
		}
	case "ASCII85Decode", "A85":
		encoded, _, _ = bytes.Cut(encoded, []byte("~"))
		data, err = io.ReadAll(io.LimitReader(ascii85.NewDecoder(bytes.NewReader(encoded)), maxDecoded+1))
	default:
		return nil, 0, false
	}
	const startingCost = 8 << 10
	c.allowance -= startingCost + len(encoded) + len(data)
	return data, unused, len(data) <= maxDecoded && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) && !c.exhausted()
}

// undoPrediction handles PNG's predictors, with one byte a pixel, which is what tables use.
func (c *census) undoPrediction(data []byte, parameters value) (plain []byte, isWhole bool) {
	const none, firstOfPNG = 1, 10
	predictor, isSure := c.onlyNumber(parameters, "Predictor", none)
	if isSure && predictor <= none {
		return data, true
	}
	columns, areSure := c.onlyNumber(parameters, "Columns", 1)
	colours, _ := c.onlyNumber(parameters, "Colors", 1)
	bits, _ := c.onlyNumber(parameters, "BitsPerComponent", 8)
	if !isSure || !areSure || predictor < firstOfPNG || columns < 1 || columns > maxDecoded || colours != 1 || bits != 8 {
		return nil, false
	}
	above := make([]byte, min(columns, len(data)))
	for row := range slices.Chunk(data, columns+1) {
		var left, corner byte
		for i, b := range row[1:] {
			switch row[0] {
			case 0:
			case 1:
				b += left
			case 2:
				b += above[i]
			case 3:
				b += byte((int(left) + int(above[i])) / 2)
			case 4:
				b += paeth(left, above[i], corner)
			default:
				return nil, false
			}
			left, corner, above[i] = b, above[i], b
		}
		plain = append(plain, above[:len(row)-1]...)
	}
	return plain, true
}

// paeth gives the neighbour that is nearest to left + above - corner.
func paeth(left, above, corner byte) byte {
	distance := func(b byte) int {
		difference := int(left) + int(above) - int(corner) - int(b)
		return max(difference, -difference)
	}
	return slices.MinFunc([]byte{left, above, corner}, func(x, y byte) int { return distance(x) - distance(y) })
}

// only returns the one value that a dictionary has under a key, which is of kind absent if the key is missing. It
// reports false if there are several values, or a dangling reference.
func (c *census) only(dict value, key string) (found value, isSure bool) {
	all := c.get(dict, key)
	if len(all) == 0 {
		return value{}, len(c.written(dict, key)) == 0
	}
	differs := func(v value) bool { return v.kind != all[0].kind || v.at != all[0].at }
	return all[0], !slices.ContainsFunc(all, differs) && all[0].kind != unknowable && all[0].kind != reference
}

// onlyList is [census.only] for an array. Any other value counts as a list of one.
func (c *census) onlyList(dict value, key string) (list []value, isSure bool) {
	found, isSure := c.only(dict, key)
	switch found.kind {
	case absent:
		return nil, isSure
	case array:
		if c.resolved += int(found.count); c.exhausted() {
			return nil, false
		}
		for i := range c.members(found) {
			element := c.resolve(c.members(found)[i : i+1])
			if list, isSure = append(list, element...), isSure && len(element) == 1; !isSure {
				return nil, false
			}
		}
		return list, isSure
	default:
		return []value{found}, isSure
	}
}

func (c *census) onlyNumber(dict value, key string, otherwise int) (number int, isSure bool) {
	found, isSure := c.only(dict, key)
	if found.kind == absent && isSure {
		return otherwise, true
	} else if !isSure || found.kind != scalar || found.at == oddNumber {
		return 0, false
	}
	return int(found.at), true
}

func (c *census) onlyNumbers(dict value, key string) (numbers []int, areSure bool) {
	list, areSure := c.onlyList(dict, key)
	for _, element := range list {
		numbers, areSure = append(numbers, int(element.at)), areSure && element.kind == scalar && element.at != oddNumber
	}
	return numbers, areSure
}
