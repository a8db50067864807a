package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/term"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
)

const (
	progressLogInterval = 10 * time.Second
	// maxSummaryTables is the maximum number of tables that a summary lists.
	maxSummaryTables     = 10
	defaultTerminalWidth = 80
)

// progressDisplay shows the progress of a running pipeline, and prints a summary when the pipeline stops.
type progressDisplay struct {
	config    pipelineconfig.Config
	pipeline  *streamstate.Pipeline
	startTime time.Time
	cancel    context.CancelFunc
	wg        sync.WaitGroup
}

func startProgressDisplay(
	config pipelineconfig.Config, pipeline *streamstate.Pipeline, logger *service.Logger,
) *progressDisplay {
	ctx, cancel := context.WithCancel(context.Background())
	display := &progressDisplay{config: config, pipeline: pipeline, startTime: time.Now(), cancel: cancel}
	printsRows := config.HasOutput("stdout") && term.IsTerminal(int(os.Stdout.Fd()))
	if term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" && !printsRows {
		display.wg.Go(func() { pipeline.Host.Progress.DrawBars(ctx, os.Stderr, getTerminalWidth) })
	} else {
		display.wg.Go(func() { pipeline.Host.Progress.LogPeriodically(ctx, progressLogInterval, logger.Infof) })
	}
	return display
}

func getTerminalWidth() int {
	width, _, _ := term.GetSize(int(os.Stderr.Fd()))
	return cmp.Or(max(width, 0), defaultTerminalWidth)
}

func (d *progressDisplay) stop(isSuccess bool) {
	if d == nil {
		return
	}
	d.cancel()
	d.wg.Wait()
	if isSuccess && d.config.HasOutput("kyma_extent") {
		fmt.Fprint(os.Stderr, formatSummary(d.pipeline.GetTableStats(), time.Since(d.startTime),
			formatQueryFlag(d.config)))
	}
}

// formatSummary lists the tables that received rows, largest first, and suggests a query that starts with queryFlag.
// It deletes the other entries from statsByTable.
func formatSummary(statsByTable map[string]streamstate.TableStats, elapsed time.Duration, queryFlag string) string {
	elapsed = elapsed.Round(10 * time.Millisecond)
	maps.DeleteFunc(statsByTable, func(_ string, stats streamstate.TableStats) bool { return stats.RowCount == 0 })
	if len(statsByTable) == 0 {
		return fmt.Sprintf("Nothing new to commit; done in %s.\n", elapsed)
	}
	tableNames := slices.SortedFunc(maps.Keys(statsByTable), func(a, b string) int {
		return cmp.Or(cmp.Compare(statsByTable[b].RowCount, statsByTable[a].RowCount), cmp.Compare(a, b))
	})
	var totalRowCount int64
	var tableList strings.Builder
	for i, tableName := range tableNames {
		rowCount := statsByTable[tableName].RowCount
		totalRowCount += rowCount
		if i < maxSummaryTables {
			fmt.Fprintf(&tableList, "%15s  %s\n", humanize.Comma(rowCount), formatSQLName(tableName))
		} else if i == maxSummaryTables {
			fmt.Fprintf(&tableList, "%15s  and %d more\n", "", len(tableNames)-i)
		}
	}
	exampleQuery := "SELECT * FROM " + formatSQLName(tableNames[0]) + " LIMIT 5"
	return fmt.Sprintf("Committed %s %s to %s in %s.\n%sTry: kyma-connect query %s %s\n",
		humanize.Comma(totalRowCount), english.PluralWord(int(totalRowCount), "row", ""),
		english.Plural(len(tableNames), "table", ""), elapsed, &tableList, queryFlag, shellescape.Quote(exampleQuery))
}

// formatQueryFlag returns the flag with which the query command finds the tables of config.
func formatQueryFlag(config pipelineconfig.Config) string {
	warehouseConfig, err := config.GetOutputWarehouse()
	if err != nil || warehouseConfig.Catalog != "" || len(warehouseConfig.Properties) > 0 {
		return "-c FILE"
	}
	return "--warehouse " + shellescape.Quote(warehouseConfig.String())
}

var (
	unquotedIdentifierPattern = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	// reservedWords lists the SQL reserved words that are common collection names.
	reservedWords = []string{
		"order", "group", "user", "table", "column", "default", "check", "limit", "select", "all", "end", "references",
	}
)

// formatSQLName quotes each part of a db.collection name only if SQL requires it.
func formatSQLName(table string) string {
	schema, name, _ := strings.Cut(table, ".")
	parts := []string{schema, name}
	for i, part := range parts {
		if !unquotedIdentifierPattern.MatchString(part) || slices.Contains(reservedWords, part) {
			parts[i] = viewsql.QuoteIdentifier(part)
		}
	}
	return strings.Join(parts, ".")
}
