package status

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// FormatText returns the report in human-readable form.
func (r *Report) FormatText() string {
	var output strings.Builder
	switch {
	case r.Source == nil:
	case r.Running:
		fmt.Fprintf(&output, "Pipeline %s is running, as process %d on %s.\n", r.ID, r.PID, r.Host)
	case r.UpdatedAt.IsZero():
		fmt.Fprintf(&output, "Pipeline %s has not run yet.\n", r.ID)
	default:
		fmt.Fprintf(&output, "Pipeline %s is not running; it was last seen %s.\n", r.ID, humanize.Time(r.UpdatedAt))
	}
	if source := r.Source; source != nil && source.Reachable {
		fmt.Fprintf(&output,
			"Source %s is reachable: MongoDB %s, %s. Connections: %d in use, %d open, at most %d to each server.\n",
			source.Address, source.Version, source.Topology, source.Pool.InUse, source.Pool.Open, source.Pool.Size)
	} else if source != nil {
		fmt.Fprintf(&output, "Source %s is not reachable.\n", source.Address)
	}
	if r.Source != nil && r.Source.LastError != nil {
		fmt.Fprintf(&output, "Source error: %s\n", *r.Source.LastError)
	}
	if r.LastError != nil {
		fmt.Fprintf(&output, "Last error: %s\n", *r.LastError)
	}
	table := tabwriter.NewWriter(&output, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nCOLLECTION\tPHASE\tROWS\tPER SECOND\tLAG\tLAST EVENT\tNOTES")
	for _, collection := range r.Collections {
		phase := string(collection.Phase)
		lag := "-"
		lastEvent := "-"
		if collection.Snapshot != nil {
			phase += fmt.Sprintf(" %.0f%%", min(99, collection.Snapshot.Percent))
		}
		if collection.LagSeconds != nil {
			lag = formatLag(*collection.LagSeconds)
		}
		if collection.LastEventAt != nil {
			lastEvent = collection.LastEventAt.Format(time.RFC3339)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", escapeName(collection.Namespace), phase,
			humanize.Comma(collection.RowsSynced), humanize.CommafWithDigits(collection.EventsPerSec, 1),
			lag, lastEvent, strings.Join(r.listNotes(collection), "; "))
	}
	_ = table.Flush()
	r.writeCurrentTables(&output)
	r.writeDamagedTables(&output)
	for _, collection := range r.Collections {
		collection.writeMixedFields(&output)
	}
	return output.String()
}

func formatLag(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(100 * time.Millisecond).String()
}

// escapeName escapes the characters of name that a terminal would interpret.
func escapeName(name string) string {
	quotedName := strconv.Quote(name)
	return quotedName[1 : len(quotedName)-1]
}

func (r *Report) listNotes(collection Collection) (notes []string) {
	if collection.RowsFailed > 0 {
		notes = append(notes, english.Plural(int(collection.RowsFailed), "row", "")+
			" failed, and went to an error route")
	}
	if collection.DisabledReason != nil {
		notes = append(notes, *collection.DisabledReason)
	}
	if collection.LastError != nil && (r.LastError == nil || *collection.LastError != *r.LastError) {
		notes = append(notes, *collection.LastError)
	}
	for _, drift := range collection.SchemaDrift {
		notes = append(notes, fmt.Sprintf("%q is demoted: expected %s, got %s",
			drift.Field, drift.ColumnType, drift.ActualType))
	}
	return notes
}
