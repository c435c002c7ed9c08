// Package pictures turns the raw pixels that a checker sends into JPEG files. It only
// encodes: any bytes are valid pixels, so there is nothing to parse.
package pictures

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"
)

const (
	// Most is how many of a file's pages get a picture.
	Most = 20
	// longestSide is the 512 pixels at which pages are drawn, which Poppler may round up.
	longestSide = 513
	// quality keeps small print legible.
	quality = 88
)

// A Size is in pixels.
type Size struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

// Valid reports whether a picture can have that size.
func (s Size) Valid() bool {
	return min(s.Width, s.Height) >= 1 && max(s.Width, s.Height) <= longestSide
}

// Encode reads one picture for each valid size, with three bytes a pixel, and gives their JPEG files.
func Encode(pixels io.Reader, sizes []Size) ([][]byte, error) {
	var encoding errgroup.Group
	encoding.SetLimit(runtime.GOMAXPROCS(0))
	files := make([][]byte, len(sizes))
	for i, size := range sizes {
		rgb := make([]byte, 3*size.Width*size.Height)
		if _, err := io.ReadFull(pixels, rgb); err != nil {
			_ = encoding.Wait() // The reader's error is the cause.
			return nil, err
		}
		encoding.Go(func() error {
			var file bytes.Buffer
			err := jpeg.Encode(&file, toImage(rgb, image.Rect(0, 0, size.Width, size.Height)), &jpeg.Options{Quality: quality})
			files[i] = file.Bytes()
			return err
		})
	}
	return files, encoding.Wait()
}

// toImage converts RGB pixels to an image. A page without colour, as most are, becomes a grey image, which encodes in
// half the time.
func toImage(rgb []byte, bounds image.Rectangle) image.Image {
	full, coloured := image.NewYCbCr(bounds, image.YCbCrSubsampleRatio444), false
	for i := range full.Y {
		if r, g, b := rgb[3*i], rgb[3*i+1], rgb[3*i+2]; r == g && g == b {
			full.Y[i], full.Cb[i], full.Cr[i] = r, 0x80, 0x80
		} else {
			full.Y[i], full.Cb[i], full.Cr[i] = color.RGBToYCbCr(r, g, b)
			coloured = true
		}
	}
	if coloured {
		return full
	}
	return &image.Gray{Pix: full.Y, Stride: full.YStride, Rect: bounds}
}
