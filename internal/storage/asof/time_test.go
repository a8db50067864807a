package asof

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseTime(t *testing.T) {
	for text, expected := range map[string]string{
		"2027-01-31":                     "2027-01-31T00:00:00Z",
		"2027-01-31 09:30":               "2027-01-31T09:30:00Z",
		" 2027-01-31t09:30:15z\n":        "2027-01-31T09:30:15Z",
		"2027-01-31T09:30:15.123456":     "2027-01-31T09:30:15.123456Z",
		"2027-01-31T09:30:15.5+02:00":    "2027-01-31T07:30:15.5Z",
		"2027-01-31 09:30:15,25-05":      "2027-01-31T14:30:15.25Z",
		"2027-01-31 09:30:15 +0530":      "2027-01-31T04:00:15Z",
		"2027-01-31 09:30:15.000001 UTC": "2027-01-31T09:30:15.000001Z",
	} {
		actual, err := ParseTime(text)
		require.NoError(t, err)
		assert.Equal(t, expected, formatTime(actual))
	}
	for _, text := range []string{"", "yesterday", "01/02/2027", "2027-02-30", "2027-01-31 09:30 CET", "1801387800"} {
		_, err := ParseTime(text)
		assert.ErrorContains(t, err, "is not a time such as", text)
	}
}
