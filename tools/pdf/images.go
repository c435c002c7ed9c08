package pdf

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
)

// An imageCost is what pdftoppm is expected to need for one image, at whatever size it is drawn.
type imageCost struct {
	width, height int
	// memory is in bytes, and is 0 for an image that is decoded row by row.
	memory float64
	time   time.Duration
}

// imageCosts holds the cost of every image in a file, whether or not a page shows it.
type imageCosts struct {
	// all is sorted with the slowest image first.
	all []imageCost
	// brokenJPEG says that a JPEG image has no readable header. Poppler skips such an image silently.
	brokenJPEG bool
}

// These are nanoseconds for one sample, as measured with Poppler 22.12 and rounded up.
const (
	nanosForRows      = 2.5
	nanosForWholeJPEG = 4
	nanosForJPX       = 12
	// nanosForCMYK is added for each pixel.
	nanosForCMYK = 25
)

// A frame is an image's size as its decoder takes it.
type frame struct {
	width, height int
	// samples is the number of samples in a pixel. Subsampling can make it a fraction.
	samples float64
	// streams says that the decoder holds only a few rows at a time.
	streams bool
}

func (c *census) weighImages() (costs imageCosts) {
	end := len(c.content)
	for i, raw := range slices.Backward(c.streams) {
		if c.exhausted() {
			break
		}
		if i+1 < len(c.streams) && c.streams[i+1].start > raw.start {
			end = c.streams[i+1].start
		}
		if c.hasAny(raw.dictionary, "Width") {
			c.allowance -= end - min(raw.start, end) // Many streams can begin at one place.
			data := c.content[min(raw.start, end):end]
			if c.key != nil {
				data, _ = c.bytesOf(raw)
				data, _ = c.decryptStream(raw, data) // An image that does not decrypt counts as broken.
			}
			cost, broken := c.weighImage(raw.dictionary, data)
			costs.all, costs.brokenJPEG = append(costs.all, cost), costs.brokenJPEG || broken
		}
	}
	slices.SortStableFunc(costs.all, func(a, b imageCost) int { return int(b.time - a.time) })
	return costs
}

func (c *census) weighImage(dict value, data []byte) (cost imageCost, brokenJPEG bool) {
	size := frame{width: c.largest(dict, "Width"), height: c.largest(dict, "Height"), samples: 3}
	if c.largest(dict, "BitsPerComponent") <= 1 || c.isNamed(dict, "ColorSpace", "DeviceGray") {
		size.samples = 1
	}
	filters := c.get(dict, "Filter")
	if len(filters) > 0 && filters[0].kind == array {
		filters = c.resolve(c.members(filters[0]))
	}
	position := func(names ...string) int {
		return slices.IndexFunc(filters, func(v value) bool { return slices.Contains(names, c.nameOf(v)) })
	}

	// If another filter hides the image's header, assume the dictionary's size and the decoder's worst case.
	bytesEach, nanosEach := 0.0, nanosForRows
	switch jpeg, jpx := position("DCTDecode", "DCT"), position("JPXDecode"); {
	case jpeg >= 0:
		if own, found := jpegFrame(data); found && jpeg == 0 {
			size = own
		} else {
			brokenJPEG = jpeg == 0
		}
		if !size.streams {
			bytesEach, nanosEach = 2, nanosForWholeJPEG
		}
	case jpx >= 0:
		if own, found := jpxFrame(data); found && jpx == 0 {
			size = own
		}
		bytesEach, nanosEach = 4.125, nanosForJPX // An int32, and a share of the code blocks.
	}
	pixels := float64(size.width) * float64(size.height)
	cost = imageCost{width: size.width, height: size.height, memory: pixels * size.samples * bytesEach}
	nanos := pixels * size.samples * nanosEach
	if c.isNamed(dict, "ColorSpace", "DeviceCMYK") {
		nanos += pixels * nanosForCMYK
	}
	cost.time = time.Duration(min(nanos, float64(time.Hour)))
	for _, mask := range c.get(dict, "SMask") { // Poppler holds the whole mask in memory while it draws the image.
		cost.memory += float64(c.largest(mask, "Width")) * float64(c.largest(mask, "Height"))
	}
	return cost, brokenJPEG
}

// largest gives the largest whole number that a key can stand for, or 0.
func (c *census) largest(dict value, key string) (number int) {
	for _, v := range c.get(dict, key) {
		if v.kind == scalar && v.at != oddNumber {
			number = max(number, int(v.at))
		}
	}
	return number
}

// jpegFrame returns a JPEG's frame. It reads the segments up to the first scan, and skips stray bytes between them as
// libjpeg does.
func jpegFrame(data []byte) (size frame, found bool) {
	const baseline, extended, progressive, arithmetic, arithmeticProgressive, firstRestart, start, scan = 0xc0, 0xc1, 0xc2, 0xc9, 0xca, 0xd0, 0xd8, 0xda
	components := 0
	for _, data, _ = bytes.Cut(data, []byte{0xff, start}); len(data) >= 4; {
		marker, length := data[1], int(binary.BigEndian.Uint16(data[2:]))
		if data[0] != 0xff || marker < baseline || marker == 0xff || (marker >= firstRestart && marker <= start) {
			data = data[1:]
			continue
		}
		segment := data[4:min(2+max(length, 2), len(data))]
		switch data = data[4+len(segment):]; marker {
		case baseline, extended, progressive, arithmetic, arithmeticProgressive:
			if len(segment) < 9 || len(segment) != 6+3*int(segment[5]) {
				return frame{}, false
			}
			size = frame{height: int(binary.BigEndian.Uint16(segment[1:])), width: int(binary.BigEndian.Uint16(segment[3:]))}
			size.streams, components = marker != progressive && marker != arithmeticProgressive, int(segment[5])
			across, down := byte(1), byte(1)
			for component := range slices.Chunk(segment[6:], 3) {
				size.samples += float64(component[1]>>4) * float64(component[1]&15)
				across, down = max(across, component[1]>>4), max(down, component[1]&15)
			}
			size.samples /= float64(across) * float64(down)
		case scan:
			// If the components come in scans of their own, libjpeg holds them all, as for a progressive image.
			size.streams = size.streams && len(segment) > 0 && int(segment[0]) == components
			return size, components > 0
		}
	}
	return frame{}, false
}

// jpxFrame reads the SIZ segment, with which every JPEG 2000 codestream begins.
func jpxFrame(data []byte) (size frame, found bool) {
	const componentsAt = 38
	_, segment, _ := bytes.Cut(data, []byte{0xff, 0x4f, 0xff, 0x51})
	if len(segment) < componentsAt {
		return frame{}, false
	}
	field := func(at int) int { return int(binary.BigEndian.Uint32(segment[at:])) }
	size = frame{width: field(4) - field(12), height: field(8) - field(16)}
	components, each := int(binary.BigEndian.Uint16(segment[componentsAt-2:])), segment[componentsAt:]
	if size.width < 1 || size.height < 1 || len(each) < 3*components {
		return frame{}, false
	}
	for component := range slices.Chunk(each[:3*components], 3) {
		size.samples += 1 / float64(max(component[1], 1)) / float64(max(component[2], 1))
	}
	return size, true
}
