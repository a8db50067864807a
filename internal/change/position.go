package change

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Position is a MongoDB cluster time, used as a boundary: writes at that time or later are after the position.
// The JSON keys are stored names, used in the load records of mongo_dump.
type Position struct {
	Seconds uint32 `json:"Seconds"`
	// Ordinal counts the writes within the second.
	Ordinal uint32 `json:"Ordinal"`
}

var clusterTimePattern = regexp.MustCompile(`^82([0-9A-F]{8})([0-9A-F]{8})`)

// ParseLSNPosition returns the cluster time in the prefix of a resume token or any other LSN.
func ParseLSNPosition(lsn string) (Position, bool) {
	matches := clusterTimePattern.FindStringSubmatch(lsn)
	if matches == nil {
		return Position{}, false
	}
	seconds, _ := strconv.ParseUint(matches[1], 16, 32)
	ordinal, _ := strconv.ParseUint(matches[2], 16, 32)
	return Position{uint32(seconds), uint32(ordinal)}, true
}

// ParsePosition parses the result of Position.String, an RFC 3339 time, or an LSN. It rounds down, so that no later
// write is excluded.
func ParsePosition(input string) (Position, error) {
	input = strings.TrimSpace(input)
	if position, ok := ParseLSNPosition(input); ok {
		return position, nil
	}
	timeText, ordinalText, hasOrdinal := strings.Cut(input, "/")
	timestamp, err := time.Parse(time.RFC3339, timeText)
	var ordinal uint64
	if err == nil && hasOrdinal {
		ordinal, err = strconv.ParseUint(ordinalText, 10, 32)
	}
	if err != nil || timestamp.Unix() <= 0 || timestamp.Unix() > math.MaxUint32 {
		return Position{}, fmt.Errorf("%q is not a position: use the output of kyma-connect position, "+
			"or a time such as 2027-01-02T15:04:05Z", input)
	}
	return Position{uint32(timestamp.Unix()), uint32(ordinal)}, nil
}

// Time returns the position as a UTC time with a resolution of one second.
func (p Position) Time() time.Time { return time.Unix(int64(p.Seconds), 0).UTC() }

func (p Position) String() string {
	return fmt.Sprintf("%s/%d", p.Time().Format(time.RFC3339), p.Ordinal)
}

// LSN returns a string that sorts above the resume tokens of all writes before the position, and below those of all
// other writes. The same is true of the snapshot LSNs that have it as their prefix.
func (p Position) LSN() string { return fmt.Sprintf("82%08X%08X", p.Seconds, p.Ordinal) }
