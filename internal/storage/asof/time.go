package asof

import (
	"fmt"
	"strings"
	"time"
)

// timeLayouts are the accepted forms of a time. time.Parse also accepts a fraction after the seconds.
var timeLayouts = func() []string {
	layouts := []string{time.DateOnly}
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
			layouts = append(layouts, time.DateOnly+"T"+clock+zone, time.DateOnly+" "+clock+zone)
		}
	}
	return layouts
}()

// ParseTime parses an ISO 8601 time. A time without an offset is in UTC, as in the output of queries.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range timeLayouts {
		if parsedTime, err := time.Parse(layout, strings.ToUpper(strings.TrimSpace(text))); err == nil {
			return parsedTime.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf(
		"%q is not a time such as 2027-01-31T09:30:00Z, '2027-01-31 09:30' or 2027-01-31", text)
}

func formatTime(point time.Time) string    { return point.UTC().Format(time.RFC3339Nano) }
func formatMillis(unixMillis int64) string { return formatTime(time.UnixMilli(unixMillis)) }
