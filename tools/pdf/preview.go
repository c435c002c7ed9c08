package pdf

import (
	"image"
	"image/color"
	"math"

	"golang.org/x/image/draw"
)

const (
	// sheetSide bounds a contact sheet however many pages it shows.
	sheetSide = 2560
	gutter    = 8
)

// A contactSheet is a square grid of pages. Different pages can be drawn at once.
type contactSheet struct {
	*image.RGBA
	columns, cell int
}

func newContactSheet(pages int) *contactSheet {
	columns := int(math.Ceil(math.Sqrt(float64(pages))))
	rows := (pages + columns - 1) / columns
	cell := min(pageSide+gutter, sheetSide/columns)
	canvas := image.NewRGBA(image.Rect(0, 0, columns*cell+gutter, rows*cell+gutter))
	draw.Draw(canvas, canvas.Rect, image.NewUniform(color.Gray{Y: 0x60}), image.Point{}, draw.Src)
	return &contactSheet{canvas, columns, cell}
}

func (s *contactSheet) draw(number int, page pageImage) {
	source := page.rgba()
	room := image.Pt(s.cell-gutter, s.cell-gutter)
	size := source.Rect.Max.Mul(room.X).Div(max(page.width, page.height))
	cell := image.Pt((number-1)%s.columns, (number-1)/s.columns).Mul(s.cell).Add(image.Pt(gutter, gutter))
	place := image.Rectangle{Max: size}.Add(cell).Add(room.Sub(size).Div(2))
	draw.BiLinear.Scale(s.RGBA, place, source, source.Rect, draw.Src, nil)
}
