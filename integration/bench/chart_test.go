//go:build kafka

package bench

import (
	"fmt"
	"slices"
	"strings"
)

// chart draws each subject's median rate as a bar, and its range as a line.
func chart(cases []*throughputCase, subjects []subject) string {
	const width, left, barWidth, line = 720, 190, 430, 22
	most := 0.0
	for _, c := range cases {
		for _, m := range c.measured {
			most = max(most, slices.Max(m.rate))
		}
	}
	var body strings.Builder
	y := 24
	fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">Records a second: median and range</text>`+"\n", y)
	for _, c := range cases {
		y += line + 8
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y, c.name)
		for _, s := range subjects {
			rate := c.of(s).rate
			if rate == nil {
				continue
			}
			x := func(rate float64) float64 { return left + rate/most*barWidth }
			y += line
			fmt.Fprintf(&body, `<text x="20" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="16" fill="%s"/>`,
				y, s.name, left, y-13, x(rate.median())-left, s.colour)
			fmt.Fprintf(&body, `<path d="M%.0f %dH%.0f" stroke="#222"/><text x="%.0f" y="%d">%s</text>`+"\n",
				x(slices.Min(rate)), y-5, x(slices.Max(rate)), x(slices.Max(rate))+8, y, figure(rate.median()))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d" width="%[1]d" font-family="sans-serif" `+
		`font-size="14" fill="#222">`+"\n"+`<rect width="%[1]d" height="%[2]d" fill="#fff"/>`+"\n%[3]s</svg>\n", width, y+16, body.String())
}
