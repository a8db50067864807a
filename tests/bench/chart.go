package main

import (
	"fmt"
	"html"
	"math"
	"os"
	"strings"
)

// writeChart draws a group of bars for each shape. The first reference of each row is mongodump.
func writeChart(path string, comparisonRows []comparisonRow) error {
	const (
		width       = 720
		leftMargin  = 230
		rightMargin = 50
		topMargin   = 76
		barHeight   = 11
		groupGap    = 10
	)
	series := []struct {
		label, color string
		ratio        func(comparisonRow) float64
	}{
		{
			"to mongodump", "#8c959f", func(dataSeries comparisonRow) float64 {
				return dataSeries.computeRatio(result.computeRate, dataSeries.references[0])
			},
		},
		{"to the fastest peer", "#0969da", comparisonRow.computePeerRatio},
		{"without that peer's start-up", "#80ccff", comparisonRow.computePeerRatioAfterStartup},
	}
	maxRatio := 1.0
	groupHeight := len(series)*barHeight + groupGap
	for _, row := range comparisonRows {
		for _, dataSeries := range series {
			maxRatio = max(maxRatio, math.Ceil(dataSeries.ratio(row)))
		}
	}
	getBarLength := func(ratio float64) int { return int(ratio / maxRatio * (width - leftMargin - rightMargin)) }
	bottom := topMargin + len(comparisonRows)*groupHeight

	var svg strings.Builder
	drawRectangle := func(x, y, rectangleWidth, rectangleHeight int, color string) {
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, rectangleWidth,
			rectangleHeight, color)
	}
	drawText := func(x, y, size int, anchor, label string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-size="%d" text-anchor="%s">%s</text>`+"\n", x, y, size, anchor,
			html.EscapeString(label))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif">`+"\n",
		width, bottom+24)
	drawRectangle(0, 0, width, bottom+24, "#fff")
	drawText(leftMargin, 26, 15, "start", "kyma-connect's snapshot rate, as a ratio (longer is better)")
	drawRectangle(leftMargin+getBarLength(1), topMargin-groupGap, 1, bottom-topMargin+groupGap, "#d0d7de")
	drawText(leftMargin+getBarLength(1), bottom+14, 11, "middle", "1.0")
	for i, dataSeries := range series {
		drawRectangle(leftMargin+i*150, 42, barHeight, barHeight, dataSeries.color)
		drawText(leftMargin+i*150+barHeight+5, 52, 12, "start", dataSeries.label)
	}
	for rowIndex, row := range comparisonRows {
		drawText(leftMargin-8, topMargin+rowIndex*groupHeight+(groupHeight-groupGap)/2+4, 12, "end", row.title)
		for i, dataSeries := range series {
			ratio := dataSeries.ratio(row)
			y := topMargin + rowIndex*groupHeight + i*barHeight
			drawRectangle(leftMargin, y, getBarLength(ratio), barHeight-1, dataSeries.color)
			drawText(leftMargin+getBarLength(ratio)+4, y+barHeight-2, 10, "start", formatRatio(ratio))
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o666)
}
