package pdf

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"image"
	"image/jpeg"
	"sync"
)

const (
	rasterDPI = 150
	// An A0 page has 35 million pixels. A row must fit in [pixelBuffer].
	maxRasterPixels = 40_000_000
	maxRasterSide   = 20_000
	// rasterOutput is what one pdftoppm may be asked to print, and is well within its profile's limit.
	rasterOutput    = 128 << 20
	largestUserUnit = 75_000
)

// A raster is a PDF that is made of nothing but pixels. All that it takes from a parser is the number of pixels, their
// colours and the pages' scale.
type raster struct {
	// budget is the bytes that a page can take, if the copy is to stay within the size limit.
	budget int
	mutex  sync.Mutex
	pages  map[int]rasterPage
}

type rasterPage struct {
	width, height int
	// format has the image's entries that say how to read its data.
	format string
	data   []byte
}

// add keeps the best of a page's encodings that fits the budget, or else the smallest.
func (r *raster) add(number int, page pageImage) {
	samples, colours := page.rgb, "/DeviceRGB"
	var picture image.Image
	if grey, isGrey := page.grey(); isGrey {
		samples, colours, picture = grey.Pix, "/DeviceGray", grey
	}
	best := rasterPage{page.width, page.height, colours + "/BitsPerComponent 8/Filter/FlateDecode", deflate(samples)}
	// Lossless photographs would make a file of a few pages needlessly large.
	enough := min(r.budget, page.width*page.height/4)
	try := func(format string, encode func() []byte) {
		if len(best.data) > enough {
			if data := encode(); len(data) < len(best.data) {
				best.format, best.data = colours+format, data
			}
		}
	}
	if picture == nil && len(best.data) > enough {
		picture = page.rgba()
	}
	asJPEG := func(quality int) func() []byte {
		return func() []byte {
			var data bytes.Buffer
			_ = jpeg.Encode(&data, picture, &jpeg.Options{Quality: quality}) // It writes to memory, and the sides are within its limit.
			return data.Bytes()
		}
	}
	const isJPEG = "/BitsPerComponent 8/Filter/DCTDecode"
	try(isJPEG, asJPEG(90))
	if enough = r.budget; len(samples) < len(page.rgb) {
		for _, bits := range []int{4, 2, 1} {
			try(fmt.Sprintf("/BitsPerComponent %d/Filter/FlateDecode", bits), func() []byte { return deflate(fewerShades(samples, page.width, bits)) })
		}
	} else {
		try(isJPEG, asJPEG(60))
		try(isJPEG, asJPEG(30))
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.pages[number] = best
}

func deflate(data []byte) []byte {
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write(data) // It writes to memory.
	_ = packer.Close()
	return packed.Bytes()
}

// fewerShades packs grey pixels into that many bits each. Each row starts a new byte.
func fewerShades(grey []byte, width, bits int) []byte {
	stride, lightest := divideUp(width*bits, 8), 1<<bits-1
	packed := make([]byte, stride*len(grey)/width)
	for i, shade := range grey {
		at := i % width * bits
		packed[i/width*stride+at/8] |= byte((int(shade)*lightest+127)/255) << (8 - bits - at%8)
	}
	return packed
}

// bytes writes the file. Objects 1 and 2 are the catalog and the page tree, and each page has three more.
func (r *raster) bytes(layouts []pageLayout) []byte {
	file, table := bytes.NewBufferString("%PDF-1.6\n%\xe2\xe3\xcf\xd3\n"), []byte("0000000000 65535 f \n")
	count := 1
	object := func(entries string, data []byte) {
		table = fmt.Appendf(table, "%010d 00000 n \n", file.Len())
		if data == nil {
			fmt.Fprintf(file, "%d 0 obj\n<<%s>>\nendobj\n", count, entries)
		} else {
			fmt.Fprintf(file, "%d 0 obj\n<<%s/Length %d>>\nstream\n%s\nendstream\nendobj\n", count, entries, len(data), data)
		}
		count++
	}
	var kids []byte
	for i := range len(r.pages) {
		kids = fmt.Appendf(kids, "%d 0 R\n", 3+3*i)
	}
	object("/Type/Catalog/Pages 2 0 R", nil)
	object(fmt.Sprintf("/Type/Pages/Count %d/Kids[%s]", len(r.pages), kids), nil)
	for number := 1; number <= len(r.pages); number++ {
		page := r.pages[number]
		width, height := float64(page.width)*72/rasterDPI, float64(page.height)*72/rasterDPI
		entries := fmt.Sprintf("/Type/Page/Parent 2 0 R/MediaBox[0 0 %.2f %.2f]/Contents %d 0 R/Resources<</XObject<</I %d 0 R>>>>", width, height, count+1, count+2)
		if unit := layouts[number-1].unit; len(unit) == 1 && unit[0] > 0 && unit[0] <= largestUserUnit {
			entries += fmt.Sprintf("/UserUnit %.4f", unit[0])
		}
		object(entries, nil)
		object("", fmt.Appendf(nil, "%.2f 0 0 %.2f 0 0 cm/I Do", width, height))
		object(fmt.Sprintf("/Type/XObject/Subtype/Image/Width %d/Height %d/ColorSpace%s", page.width, page.height, page.format), page.data)
	}
	fmt.Fprintf(file, "xref\n0 %d\n%strailer\n<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n", count, table, count, file.Len())
	return file.Bytes()
}
