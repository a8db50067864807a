//go:build cgo

package query

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

func wrapLiterals(format, literals string) (values []string) {
	for literal := range strings.FieldsSeq(literals) {
		values = append(values, fmt.Sprintf(format, literal))
	}
	return values
}

// scalarPools lists values in Extended JSON. Those of a pool have one type, and include its boundary cases.
var scalarPools = [][]string{
	strings.Fields("0 7 -3 2147483647 -2147483648"),
	strings.Fields("5 2147483648 1152921504606846976 9007199254740993 9223372036854775807 -9223372036854775808"),
	strings.Fields("2.0 -4.0 3000000000.0 1e15"),
	wrapLiterals(`{"$numberDouble": %q}`, `9.99 0.1 -0.0 1e-7 1e-19 0.30000000000000004 1.2345678901234567e-5 1e300
		9223372036854775808 -9223372036854775808 NaN Infinity -Infinity`),
	wrapLiterals(`{"$numberDecimal": %q}`, `19.99 5 0 0E-30 1.50E+3 1E-18 -12345678901234567890.12345678901234
		0.12345678901234567 1E-19 1E+20 -0 NaN`),
	{`"a"`, `""`, `"null"`, `"it's \"é\"\n"`, `"[]"`, `{"$oid": "65a0000000000000000000ff"}`},
	wrapLiterals("%q", `12 -7 0 -0 007 1.10 1.5 5.0 -0.0 0.00 1e5 3000000000 9007199254740993 99999999999999999999
		0.30000000000000004 0.1234567890123456789 1234567890123456.5 1234567890123456789.1234567890123456`),
	append(wrapLiterals("%q", `2026-01-02 2026-02-30 0000-01-01 2026-01-02T03:04:05Z 2026-01-02T03:04:05.120Z
		2026-01-02T03:04:05.000001Z 2026-01-02T03:04-15:30 2026-01-02T03:04:05.1234560+01:00[Europe/Berlin]
		2026-01-02T03:04:05.1234567Z 2026-01-02T24:00:00Z 2026-01-02T03:04:05`), `"2026-01-02 03:04:05Z"`, `"12\n"`),
	append(wrapLiterals(`{"$date": {"$numberLong": %q}}`, `0 1767323045678 1767312000000 -86400000 -1
		9100000000000000`),
		`{"$timestamp": {"t": 1767323045, "i": 7}}`, `{"$timestamp": {"t": 1, "i": 1000000}}`),
	{"true", "false"},
	{
		`{"$minKey": 1}`, `{"$stringBytes": "/w=="}`,
		`{"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "03"}}`,
	},
}

// valueShape is the type that most values of a field or a member have.
type valueShape struct {
	pool    []string
	element *valueShape
	members []*valueShape
}

var memberKeys = []string{"price", "it's \"a\".b", "Price", "é"}

// documentGenerator generates values in Extended JSON. One in driftOdds does not have the expected shape.
type documentGenerator struct {
	*rand.Rand
	driftOdds int
}

func (g documentGenerator) generateShape(depth int, isElement bool) *valueShape {
	switch choice := g.IntN(10); {
	case depth > 0 && isElement && choice < 5:
		shape := &valueShape{}
		for range 1 + g.IntN(len(memberKeys)) {
			shape.members = append(shape.members, g.generateShape(depth-1, g.IntN(3) == 0))
		}
		return shape
	case depth > 0 && choice > 5:
		return &valueShape{element: g.generateShape(depth-1, true)}
	default:
		return &valueShape{pool: scalarPools[g.IntN(len(scalarPools))]}
	}
}

func (g documentGenerator) generateValue(shape *valueShape) string {
	if g.IntN(g.driftOdds) == 0 {
		shape = g.generateShape(2, g.IntN(4) == 0)
	}
	var parts []string
	switch {
	case g.IntN(12) == 0:
		return "null"
	case shape.pool != nil:
		return shape.pool[g.IntN(len(shape.pool))]
	case shape.element != nil:
		for range g.IntN(3) {
			parts = append(parts, g.generateValue(shape.element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	for i, member := range shape.members {
		if g.IntN(5) > 0 {
			parts = append(parts, fmt.Sprintf("%q: %s", memberKeys[i], g.generateValue(member)))
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
