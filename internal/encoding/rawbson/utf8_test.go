package rawbson_test

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// Each sequence is at each offset of a text of each length, including the offsets in its spare capacity.
func TestIsValidUTF8MatchesStandardLibrary(t *testing.T) {
	t.Parallel()
	for _, sequence := range []string{"a", "é", "注", "\xff", "\x80"} {
		for length := range 80 {
			for offset := range length + 20 {
				buffer := bytes.Repeat([]byte("a"), 110)
				copy(buffer[offset:], sequence)
				for _, text := range [][]byte{buffer[:length], buffer[:length:length]} {
					require.Equal(t, utf8.Valid(text), rawbson.IsValidUTF8(text), "%q", text)
				}
			}
		}
	}
}
