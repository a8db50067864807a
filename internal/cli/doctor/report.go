// Package doctor implements the doctor command. It checks that a pipeline's source and warehouse are usable, and prints
// a remedy for each failure or warning.
package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize/english"
)

// Report prints the result of each check as it completes, and counts the failures and warnings.
type Report struct {
	output                     io.Writer
	failureCount, warningCount int
}

// NewReport returns a Report that prints to w.
func NewReport(w io.Writer) *Report { return &Report{output: w} }

// remedy tells the user how to resolve a failure or a warning: an instruction, followed by the commands to run.
type remedy struct {
	instruction string
	commands    []string
}

func newRemedy(instruction string, commands ...string) remedy { return remedy{instruction, commands} }

func (r *Report) printResult(status, check, message string, fix remedy) {
	const indent = "                   "
	fmt.Fprintf(r.output, "%-4s  %-11s  %s\n", status, check, strings.ReplaceAll(message, "\n", "\n"+indent))
	if fix.instruction != "" {
		fmt.Fprintln(r.output, indent+fix.instruction)
	}
	for _, command := range fix.commands {
		fmt.Fprintln(r.output, indent+"  "+command)
	}
}

func (r *Report) recordSuccess(check, format string, args ...any) {
	r.printResult("ok", check, fmt.Sprintf(format, args...), remedy{})
}

func (r *Report) recordWarning(check string, fix remedy, format string, args ...any) {
	r.warningCount++
	r.printResult("warn", check, fmt.Sprintf(format, args...), fix)
}

func (r *Report) recordFailure(check string, fix remedy, format string, args ...any) {
	r.failureCount++
	r.printResult("FAIL", check, fmt.Sprintf(format, args...), fix)
}

// RecordConfigResult prints the result of validating the config file at path. It ignores nil elements of errs.
func (r *Report) RecordConfigResult(path string, errs []error) {
	if err := errors.Join(errs...); err != nil {
		command := "kyma-connect lint " + shellescape.Quote(path)
		fix := newRemedy("Correct the file or its variables, and check it with:", command)
		r.recordFailure("config", fix, "%v", err)
	} else {
		r.recordSuccess("config", "%s is valid", path)
	}
}

// RecordResult prints the result of check: successMessage if err is nil, and otherwise err, which includes its remedy.
func (r *Report) RecordResult(check, successMessage string, err error) {
	if err != nil {
		r.recordFailure(check, remedy{}, "%v", err)
	} else {
		r.recordSuccess(check, "%s", successMessage)
	}
}

// SkipIfFailed reports whether an earlier check failed, and then prints that check is skipped.
func (r *Report) SkipIfFailed(check string) bool {
	if r.failureCount > 0 {
		r.printResult("skip", check, "these checks run after the failures above are fixed", remedy{})
	}
	return r.failureCount > 0
}

// PrintSummary prints the number of warnings, or returns an error if any check failed.
func (r *Report) PrintSummary() error {
	if r.failureCount > 0 {
		return fmt.Errorf("%s failed: apply the remedies above, and run doctor again",
			english.Plural(r.failureCount, "check", ""))
	}
	_, err := fmt.Fprintf(r.output, "\nReady to run, with %s.\n", english.Plural(r.warningCount, "warning", ""))
	return err
}

// quoteJSON returns text as a JSON string, which is also a valid string literal in mongosh.
func quoteJSON(text string) string {
	encoded, _ := json.Marshal(text) // Marshal cannot fail for a string.
	return string(encoded)
}

// formatMongoshCommand returns a mongosh statement that runs a command on database. fields is a format string for the
// members of the command document, without the enclosing braces.
func formatMongoshCommand(database, fields string, args ...any) string {
	return fmt.Sprintf("db.getSiblingDB(%s).runCommand({%s})", quoteJSON(database), fmt.Sprintf(fields, args...))
}
