// Package query runs SQL over a warehouse and over live MongoDB collections, on an embedded DuckDB.
package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/sql/duckdb"
	"github.com/kyma-connect/kyma-connect/internal/sql/live"
	"github.com/kyma-connect/kyma-connect/internal/sql/pushdown"
	"github.com/kyma-connect/kyma-connect/internal/sql/viewsql"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// viewCatalog is the DuckDB catalog of the views. Its name is not a valid MongoDB database name, so none collides.
const viewCatalog = `"kyma warehouse"`

// Options configures a Session.
type Options struct {
	// Warehouse may be nil. Each table is read at its latest commit, so a pipeline may write concurrently.
	Warehouse *warehouse.Warehouse
	// IncludeDeleted adds deleted documents to the current-state views, with _kyma_deleted set to true.
	IncludeDeleted bool
	// AsOf, unless it is nil, limits the views to the rows that had been observed by that time.
	AsOf *time.Time
	// LoadLiveConfig is called only if a statement calls live().
	LoadLiveConfig func() (live.Config, error)
	// Explain makes Session.Reports give a reason for every aggregate that is not pushed, which costs an extra query.
	Explain bool
	// Raw disables the escaping of formulas in CSV output and the quoting of control characters in table output.
	Raw bool
}

// Session runs statements sequentially. A Session with a warehouse can run only one statement, because its views are
// specialized for that statement.
type Session struct {
	Options
	conn    *duckdb.Conn
	source  *live.Source
	attempt *live.Attempt
	views   *viewSet
	engine  *pushdown.Engine
	// viewOptions applies to the next value of views.
	viewOptions viewOptions
}

// Open returns a Session. It does not connect to MongoDB.
func Open(ctx context.Context, options Options) (_ *Session, err error) {
	session := &Session{Options: options, source: live.NewSource(options.LoadLiveConfig)}
	session.viewOptions.includeDeleted = options.IncludeDeleted
	session.viewOptions.asOf = options.AsOf
	if session.conn, err = duckdb.Open(ctx); err != nil {
		return nil, err
	}
	session.engine = pushdown.NewEngine(session.conn)
	spillDirectory := filepath.Join(os.TempDir(), "kyma-connect-"+uuid.New().String())
	// Division by zero returns NULL, because an error would depend on which rows a pushed filter removes.
	// streaming_buffer_size does not count string data, so the default of 10 MiB would buffer too many large rows.
	_, err = session.conn.ExecContext(ctx, `ATTACH ':memory:' AS `+viewCatalog+`; USE `+viewCatalog+`; DETACH memory;
		SET error_on_division_by_zero = false; SET streaming_buffer_size = '1MB';
		SET TimeZone = 'UTC'; SET temp_directory = `+viewsql.QuoteLiteral(spillDirectory))
	if err == nil {
		err = session.conn.RegisterTableFunction(pushdown.FunctionName, func(argument string) (*duckdb.Table, error) {
			return session.attempt.BindTable(argument)
		})
	}
	if err != nil {
		return nil, errors.Join(err, session.conn.Close())
	}
	return session, nil
}

// Close closes DuckDB and the MongoDB connections. The caller closes the warehouse.
func (s *Session) Close(ctx context.Context) error {
	s.source.Close(ctx)
	if s.views != nil {
		defer s.views.releaseFiles()
	}
	return s.conn.Close()
}

// Reports returns a report for each live scan of the latest statement. The writer passed to RunStatement may call it.
func (s *Session) Reports() []live.Report { return s.attempt.Reports() }

// ListWarnings returns the reasons for which the result of the latest statement may differ from the source at AsOf.
func (s *Session) ListWarnings() []string {
	if s.views == nil {
		return nil
	}
	return slices.Sorted(slices.Values(s.views.warnings))
}

var missingColumnPattern = regexp.MustCompile(
	`(?:Referenced column|does not have a column named|Column|(Could not find key)) "(.+?)"` +
		`(?: not found| does not exist| in struct|\n|$)`)

// RunStatement executes statement and writes its result to w in format. Each write to w contains only complete rows.
//
// The columns of live() are inferred from a sample. If the statement reads a value or refers to a field that the sample
// did not cover, it is executed again with wider columns.
func (s *Session) RunStatement(ctx context.Context, statement string, format Format, w io.Writer) error {
	statement, err := s.qualifyReservedNames(ctx, statement)
	if err != nil {
		return err
	}
	var result *resultWriter
	err = s.runAttempts(ctx, func() (isFinal bool, err error) {
		result = &resultWriter{
			destination: w, format: format, isRaw: s.Raw, attempt: s.attempt, discardsRows: w == io.Discard,
		}
		err = s.executeStatement(ctx, statement, result)
		return result.isCommitted, err
	})
	if err != nil {
		return s.views.explainDamage(ctx, err)
	}
	return result.writeFooter()
}

// CheckStatement binds a SELECT as RunStatement does, and only parses any other statement. It executes neither.
func (s *Session) CheckStatement(ctx context.Context, statement string) error {
	statement, err := s.qualifyReservedNames(ctx, statement)
	if err != nil {
		return err
	}
	return s.runAttempts(ctx, func() (bool, error) {
		isSelect, syntaxError, err := s.parseStatement(ctx, statement)
		if syntaxError != "" {
			return false, errors.New(syntaxError)
		}
		if isSelect {
			_, err = s.bindQuery(ctx, statement)
		}
		return false, err
	})
}

// runAttempts calls runAttempt repeatedly until the columns of live() cover every value and field that it reads. It
// also repeats an attempt that failed on a file of a current-state table, with views that read the histories.
// runAttempt returns isFinal true if it has written output, which prevents a retry.
func (s *Session) runAttempts(ctx context.Context, runAttempt func() (isFinal bool, err error)) error {
	liveStatement := s.source.NewStatement(s.loadStoredSchema)
	for {
		s.attempt = liveStatement.NewAttempt(ctx)
		isFinal, err := runAttempt()
		if scanErr := s.attempt.StopAndWait(); scanErr != nil && err != nil {
			err = scanErr
		}
		if err == nil {
			return nil
		}
		if _, needsReplan := errors.AsType[*live.ReplanError](err); needsReplan {
			if !isFinal {
				continue
			}
			return fmt.Errorf("%w, so the output is incomplete: "+
				"run the statement again with a sample of 0, which infers the types from every document", err)
		}
		if !isFinal && s.views != nil && s.views.isCurrentTableError(err) {
			s.viewOptions.ignoresCurrentTables = true
			s.invalidateViews()
			continue
		}
		missingColumnMatch := missingColumnPattern.FindStringSubmatch(err.Error())
		if missingColumnMatch == nil {
			return err
		}
		missingColumn := live.MissingColumn{Name: missingColumnMatch[2], IsMember: missingColumnMatch[1] != ""}
		switch found, isSamplePartial, searchErr := liveStatement.SearchColumn(ctx, missingColumn); {
		case searchErr != nil:
			return searchErr
		case found && !isFinal: // The next attempt has the column.
		case isSamplePartial:
			return fmt.Errorf("%w\nlive() infers its columns from a sample; a sample of 0 reads every document", err)
		default:
			return err
		}
	}
}

// loadStoredSchema returns the schema and the counts of the warehouse table named after namespace, or nil.
func (s *Session) loadStoredSchema(
	ctx context.Context, namespace change.Namespace,
) (*schema.Schema, schema.Counts, error) {
	if s.Warehouse == nil {
		return nil, nil, nil
	}
	name := warehouse.TableName{Schema: namespace.Database, Table: namespace.Collection}
	table, err := s.Warehouse.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	storedSchema, err := table.Schema()
	if err != nil {
		return nil, nil, err
	}
	counts, err := table.ValueCounts()
	return storedSchema, counts, err
}

// MayCallLive reports whether statement may call live(). It has false positives, but no false negatives.
func MayCallLive(statement string) bool {
	return containsWord(strings.ToLower(statement), pushdown.FunctionName)
}
