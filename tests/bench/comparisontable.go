package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// comparisonTable has a row for each benchmark case, and a column for each program's rate.
type comparisonTable struct {
	peers []peer
	rows  []comparisonRow
}

// comparisonRow holds the results of one case. The references, such as mongodump, only read and do not replicate.
type comparisonRow struct {
	title             string
	references, peers []result
	kyma              result
}

func newComparisonTable(title string, peers []peer, references ...string) *comparisonTable {
	columns := slices.Clone(references)
	for _, peerTool := range peers {
		columns = append(columns, peerTool.name)
	}
	columns = append(columns, "kyma-connect")
	for _, name := range references {
		columns = append(columns, "to "+name)
	}
	if len(peers) > 0 {
		columns = append(columns, "to fastest peer")
	}
	printHeader(title, columns...)
	return &comparisonTable{peers: peers}
}

// runCase times every program on one workload, and prints the row.
func (c *comparisonTable) runCase(
	b *bench, title string, workload peerWorkload, kyma program, references ...program,
) comparisonRow {
	programs := append([]program{kyma}, references...)
	for _, peerTool := range c.peers {
		programs = append(programs, b.listPeerPrograms(peerTool, workload)...)
	}
	results := b.timePrograms(workload.rowCount, programs...)
	row := comparisonRow{title: title, kyma: results[0], references: results[1 : 1+len(references)]}
	for _, peerTool := range c.peers {
		row.peers = append(row.peers, findFastestResult(peerTool, results))
	}
	c.rows = append(c.rows, row)
	fmt.Printf("| %s | %s |\n", title, strings.Join(row.formatCells(), " | "))
	return row
}

func (c comparisonRow) listResults() []result {
	return slices.Concat(c.references, c.peers, []result{c.kyma})
}

// computeRatio returns kyma-connect's rate divided by the highest rate in baselines, or 0 if either is missing.
func (c comparisonRow) computeRatio(rate func(result) float64, baselines ...result) float64 {
	maxRate := 0.0
	for _, runResult := range baselines {
		if runResult.err == nil {
			maxRate = max(maxRate, rate(runResult))
		}
	}
	if maxRate == 0 || c.kyma.err != nil {
		return 0
	}
	return c.kyma.computeRate() / maxRate
}

func (c comparisonRow) computePeerRatio() float64 {
	return c.computeRatio(result.computeRate, c.peers...)
}

func (c comparisonRow) computePeerRatioAfterStartup() float64 {
	return c.computeRatio(func(runResult result) float64 {
		return max(runResult.computeRate(),
			runResult.parseRateAfterStartup())
	}, c.peers...)
}

func (c comparisonRow) formatCells() (cells []string) {
	for _, runResult := range c.listResults() {
		switch {
		case errors.Is(runResult.err, errNotInstalled):
			cells = append(cells, runResult.err.Error())
		case runResult.err != nil:
			cells = append(cells, "failed")
		case runResult.parseRateAfterStartup() > 0:
			cells = append(cells, fmt.Sprintf("%.0f (%.0f)",
				runResult.computeRate(), runResult.parseRateAfterStartup()))
		default:
			cells = append(cells, fmt.Sprintf("%.0f", runResult.computeRate()))
		}
	}
	for _, runResult := range c.references {
		cells = append(cells, formatRatio(c.computeRatio(result.computeRate, runResult)))
	}
	if len(c.peers) > 0 {
		cells = append(cells, fmt.Sprintf("%s (%s)",
			formatRatio(c.computePeerRatio()), formatRatio(c.computePeerRatioAfterStartup())))
	}
	return cells
}

func formatRatio(ratio float64) string {
	if ratio == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f", ratio)
}

// printFootnotes prints the notes below the table. It returns the errors of the programs that are not peers.
func (c *comparisonTable) printFootnotes() (err error) {
	if len(c.peers) > 0 {
		fmt.Print("\nRates are measured from process start to exit. Rates in parentheses exclude a peer's startup: " +
			"Python's imports, and the time before Debezium's first record. " +
			"kyma-connect's startup is always included.\n")
	}
	for _, row := range c.rows {
		for _, runResult := range row.peers {
			if runResult.err != nil && !errors.Is(runResult.err, errNotInstalled) {
				fmt.Printf("\n%s failed on %s: %s\n", runResult.name, row.title, summarizeError(runResult.err))
			}
		}
		if caseErr := errors.Join(getFirstError(row.references...), getFirstError(row.kyma)); caseErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", row.title, caseErr))
		}
	}
	return err
}

// summarizeError returns the last 60 words of err on one line, because a program usually prints its cause last.
func summarizeError(err error) string {
	words := strings.Fields(err.Error())
	return strings.Join(words[max(0, len(words)-60):], " ")
}
