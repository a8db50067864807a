package extjson

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

const compactJSON = `{"_id":{"$oid":"6955b9005eed0a11ce000000"},"at":{"$date":"2026-01-01T00:00:00.05Z"},` +
	`"s":"größe\n","":"",` +
	`"n":[0,-0,-0.0,0.10,-7,2147483648,-2147483648,19.99,1e3,123456789012345678,0.1234567890123,true,null],` +
	`"o":{"a":{},"b":[[]]},"l":{"$numberLong":"1"},` +
	`"w":[{"$numberInt":"-2147483648"},{"$numberDouble":"10.5"},{"$numberDouble":"5"},{"$numberLong":"-3000000000"},` +
	`{"$date":{"$numberLong":"1767225600000"}}]}`

// requireFastPathMatchesParser checks that, if the fast path accepts input, the general parser returns the same BSON.
func requireFastPathMatchesParser(t *testing.T, input []byte) (isAccepted bool) {
	t.Helper()
	generalParser := jsonParser{input: input, maxOutputLength: rawbson.MaxDocumentBytes}
	fastParser := generalParser
	actual, isAccepted := fastParser.parseCompactDocument(nil)
	if isAccepted {
		require.NoError(t, generalParser.parseDocument(), "%s", input)
		require.Equal(t, generalParser.output, actual, "%s", input)
	}
	return isAccepted
}

func TestFastPathMatchesParser(t *testing.T) {
	require.True(t, requireFastPathMatchesParser(t, []byte(compactJSON)))
	for i := range len(compactJSON) {
		requireFastPathMatchesParser(t, []byte(compactJSON[:i]))
		for _, replacement := range append(strings.Split(" 09.-e,:\"\\${}[]\x00", ""), "") {
			requireFastPathMatchesParser(t, []byte(compactJSON[:i]+replacement+compactJSON[i+1:]))
			requireFastPathMatchesParser(t, []byte(compactJSON[:i]+replacement+compactJSON[i:]))
		}
	}
}

func FuzzFastPath(f *testing.F) {
	f.Add([]byte(compactJSON))
	f.Fuzz(func(t *testing.T, input []byte) { requireFastPathMatchesParser(t, input) })
}
