package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	_ "github.com/kyma-connect/kyma-connect/input/kymaquery" // The CLI already links DuckDB.
	"github.com/kyma-connect/kyma-connect/internal/sql/live"
	"github.com/kyma-connect/kyma-connect/internal/sql/query"
	"github.com/kyma-connect/kyma-connect/internal/storage/asof"
)

func newQueryCommand() *cli.Command {
	return &cli.Command{
		Name:      "query",
		Usage:     "Run SQL on the tables of a warehouse, or directly on MongoDB",
		ArgsUsage: "SQL",
		Description: `db.collection is a collection's current state, and db.collection__changes is its
history. live('db.collection') reads from the config's MongoDB source. The SQL
dialect is DuckDB's. If SQL is "-", the statement is read from standard input.

  kyma-connect query 'SELECT status, count(*) FROM shop.orders GROUP BY ALL'
  kyma-connect query --as-of '2027-01-31 09:30' 'FROM shop.orders'
  kyma-connect query -c pipeline.yaml --format json 'SHOW ALL TABLES'
  kyma-connect query -c pipeline.yaml "FROM live('shop.orders') WHERE total > 100"`,
		Flags: append(newWarehouseFlags(),
			&cli.StringFlag{
				Name:  "format",
				Value: string(query.Table),
				Usage: "output format: table, csv, or json (one object per line)",
			},
			&cli.BoolFlag{Name: "raw", Usage: "do not escape spreadsheet formulas or control characters in strings"},
			newIncludeDeletedFlag(),
			&cli.StringFlag{
				Name:  "as-of",
				Usage: "read the tables as they were known at `TIME`, which is in UTC unless it has an offset",
			},
			&cli.BoolFlag{
				Name:  "explain",
				Usage: "run the statement, but print each live scan's pipeline and pushdown_summary instead of rows",
			},
			&cli.BoolFlag{Name: "no-pushdown", Usage: "fetch entire collections and evaluate the query in DuckDB"},
			&cli.IntFlag{
				Name:  "sample",
				Value: live.DefaultSampleSize,
				Usage: "infer the columns of live() from `N` documents; 0 reads all documents",
			},
		),
		Action: wrapAction(runQuery),
	}
}

func newIncludeDeletedFlag() cli.Flag {
	return &cli.BoolFlag{
		Name:  "include-deleted",
		Usage: "include deleted documents with their last values, marked by the _kyma_deleted column",
	}
}

func runQuery(cliContext *cli.Context, args []string) error {
	statement, err := readStatement(args)
	if err != nil {
		return err
	}
	format, err := query.ParseFormat(cliContext.String("format"))
	if err != nil {
		return err
	}
	options := query.Options{
		IncludeDeleted: cliContext.Bool("include-deleted"),
		Explain:        cliContext.Bool("explain"),
		Raw:            cliContext.Bool("raw"),
		LoadLiveConfig: func() (live.Config, error) { return loadLiveConfig(cliContext) },
	}
	if err := applyAsOfFlag(cliContext, &options); err != nil {
		return err
	}
	// The initialization of libraries leaves 35 MB of garbage, and DuckDB cannot reuse the memory of the Go heap.
	debug.FreeOSMemory()
	var warehouseErr error
	options.Warehouse, warehouseErr = openQueryWarehouse(cliContext)
	switch {
	case warehouseErr == nil:
		defer options.Warehouse.Close()
	case errors.Is(warehouseErr, errSourceOnly),
		errors.Is(warehouseErr, os.ErrNotExist) && query.MayCallLive(statement):
	// A live query needs no warehouse. warehouseErr is reported only if the statement references a missing table.
	default:
		return warehouseErr
	}
	session, err := query.Open(cliContext.Context, options)
	if err != nil {
		return err
	}
	defer session.Close(cliContext.Context)
	signal.Ignore(syscall.SIGPIPE) // SIGPIPE would terminate the process before it closes the server-side cursors.
	var output io.Writer = cancelableWriter{cliContext.Context, os.Stdout}
	if options.Explain {
		output = io.Discard
	}
	err = session.RunStatement(cliContext.Context, statement, format, output)
	for _, warning := range session.ListWarnings() {
		fmt.Fprintln(os.Stderr, "Warning:", warning)
	}
	switch {
	case errors.Is(err, syscall.EPIPE): // The reading process, such as head, closed the pipe.
		return nil
	case err != nil && cliContext.Err() != nil:
		return errors.New("interrupted")
	case err != nil && warehouseErr != nil && strings.HasPrefix(err.Error(), "Catalog Error: Table"):
		return errors.Join(err, warehouseErr)
	case err != nil || !options.Explain:
		return err
	}
	return printLiveReports(session.Reports(), format)
}

func applyAsOfFlag(cliContext *cli.Context, options *query.Options) error {
	if !cliContext.IsSet("as-of") {
		return nil
	}
	point, err := asof.ParseTime(cliContext.String("as-of"))
	if err != nil {
		return fmt.Errorf("--as-of: %w", err)
	}
	options.AsOf = &point
	options.LoadLiveConfig = func() (live.Config, error) {
		return live.Config{}, errors.New("live() reads the source's present values, so it cannot be used with --as-of")
	}
	return nil
}

func printLiveReports(reports []live.Report, format query.Format) error {
	if len(reports) == 0 {
		fmt.Fprintln(os.Stderr, "The statement made no live scan. For DuckDB's own plan, put EXPLAIN before it.")
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	if format != query.JSON {
		encoder.SetIndent("", "  ")
	}
	for _, report := range reports {
		if err := encoder.Encode(report); err != nil {
			return err
		}
	}
	return nil
}

// cancelableWriter returns from Write when ctx is canceled, even if destination is blocked, as a pipe to a pager can
// be.
type cancelableWriter struct {
	ctx         context.Context
	destination io.Writer
}

func (w cancelableWriter) Write(data []byte) (int, error) {
	writeResult := make(chan error, 1)
	go func() {
		_, err := w.destination.Write(data)
		writeResult <- err
	}()
	select {
	case err := <-writeResult:
		return len(data), err
	case <-w.ctx.Done():
		return 0, w.ctx.Err()
	}
}

func readStatement(args []string) (string, error) {
	switch {
	case len(args) != 1 || strings.TrimSpace(args[0]) == "":
		return "", errors.New(
			"query takes one SQL statement, in quotes: kyma-connect query 'SELECT * FROM shop.orders LIMIT 5'")
	case args[0] == "-":
		statement, err := io.ReadAll(os.Stdin)
		return string(statement), err
	}
	return args[0], nil
}
