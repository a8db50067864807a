package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// program is a command to time. afterRun, which may be nil, checks the result and is not timed.
type program struct {
	name       string
	newCommand func(runIndex int) *exec.Cmd
	afterRun   func(runIndex int) error
	// runCount overrides -runs unless it is 0.
	runCount int
	timeout  time.Duration
}

// result is a program's median run, with the maximum peak memory of all its runs.
type result struct {
	measurement
	name             string
	itemCount        int
	minTime, maxTime time.Duration
	err              error
}

func (r result) computeRate() float64 { return float64(r.itemCount) / r.wallTime.Seconds() }

var costColumns = []string{"seconds (range)", "peak MB", "client CPU µs each", "server CPU µs each"}

// formatCosts returns the table cells for costColumns.
func (r result) formatCosts() string {
	microsPerItem := func(duration time.Duration) float64 {
		return float64(duration.Microseconds()) / float64(r.itemCount)
	}
	return fmt.Sprintf("%.2f (%.2f to %.2f) | %d | %.1f | %.1f",
		r.wallTime.Seconds(), r.minTime.Seconds(), r.maxTime.Seconds(), r.peakBytes/1e6, microsPerItem(r.clientCPU),
		microsPerItem(r.serverCPU))
}

// timePrograms times the programs in round-robin order, several times each. A program that fails is not run again,
// and neither is a setting of a peer that another setting clearly outperforms.
func (b *bench) timePrograms(itemCount int, programs ...program) []result {
	results := make([]result, len(programs))
	runMeasurements := make([][]measurement, len(programs))
	for runIndex, hasMoreRuns := 0, true; hasMoreRuns; runIndex++ {
		hasMoreRuns = false
		for i, candidate := range programs {
			if results[i].err != nil || runIndex >= cmp.Or(candidate.runCount, *defaultRunCount) ||
				(runIndex > 0 && isOutperformed(i, programs, results, runMeasurements)) {
				continue
			}
			runMeasurement, err := b.measureCommand(candidate.newCommand(runIndex), candidate.timeout)
			if err == nil && candidate.afterRun != nil {
				err = candidate.afterRun(runIndex)
			}
			runMeasurements[i] = append(runMeasurements[i], runMeasurement)
			results[i].err = err
			hasMoreRuns = true
		}
	}
	for i, measurements := range runMeasurements {
		slices.SortFunc(measurements, func(a, b measurement) int { return cmp.Compare(a.wallTime, b.wallTime) })
		medianResult := result{
			measurements[len(measurements)/2], programs[i].name, itemCount, measurements[0].wallTime,
			measurements[len(measurements)-1].wallTime, results[i].err,
		}
		for _, runMeasurement := range measurements {
			medianResult.peakBytes = max(medianResult.peakBytes, runMeasurement.peakBytes)
		}
		results[i] = medianResult
	}
	return results
}

// isOutperformed reports whether the first run of the program at index took a third longer than that of another program
// with the same name.
func isOutperformed(index int, programs []program, results []result, runMeasurements [][]measurement) bool {
	for i, other := range programs {
		if other.name == programs[index].name && results[i].err == nil &&
			3*runMeasurements[index][0].wallTime > 4*runMeasurements[i][0].wallTime {
			return true
		}
	}
	return false
}

// getFirstError returns the error of the first result that has one.
func getFirstError(results ...result) error {
	for _, runResult := range results {
		if runResult.err != nil {
			return fmt.Errorf("%s: %w", runResult.name, runResult.err)
		}
	}
	return nil
}

// comparePrograms times the programs, and prints a table of the results.
func (b *bench) comparePrograms(title string, itemCount int, programs ...program) error {
	return printResults(title, b.timePrograms(itemCount, programs...))
}

// printResults prints each result's rate, and its ratio to the first result's rate.
func printResults(title string, results []result) error {
	if err := getFirstError(results...); err != nil {
		return err
	}
	printHeader(title, append([]string{"per second", "ratio"}, costColumns...)...)
	for _, runResult := range results {
		fmt.Printf("| %s | %.0f | %.2f | %s |\n", runResult.name, runResult.computeRate(),
			runResult.computeRate()/results[0].computeRate(), runResult.formatCosts())
	}
	return nil
}

// printHeader prints the header of a table that has a name column followed by columns.
func printHeader(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n| | %s |\n|---|%s\n",
		title, strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)))
}

func checkRowCount(actual, expected int) error {
	if actual != expected {
		return fmt.Errorf("expected %d rows, got %d", expected, actual)
	}
	return nil
}
