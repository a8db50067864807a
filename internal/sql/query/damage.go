package query

import (
	"context"
	"errors"
	"regexp"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

var (
	// statementErrorPattern matches the errors of DuckDB that no file can cause.
	statementErrorPattern = regexp.MustCompile(`^(Parser|Binder|Catalog|Conversion|Out of Range) Error`)
	decodingErrorPattern  = regexp.MustCompile(`(?i)parquet|thrift|TProtocol|zstd|decompress|^(IO|Invalid) Error`)
)

// explainDamage returns the error that has the remedy if a history that the statement refers to is damaged, and
// otherwise statementErr.
func (v *viewSet) explainDamage(ctx context.Context, statementErr error) error {
	if v == nil || statementErrorPattern.MatchString(statementErr.Error()) || errors.Is(statementErr, syscall.EPIPE) {
		return statementErr
	}
	depth := warehouse.CheckSmallContent
	if decodingErrorPattern.MatchString(statementErr.Error()) {
		depth = warehouse.CheckLargeContent
	}
	for name := range v.plannedTables {
		historyName := warehouse.TableName{Schema: name.Schema, Table: name.Table + warehouse.HistorySuffix}
		if !v.mayReferTo(name) && !v.mayReferTo(historyName) {
			continue
		}
		if err := v.warehouse.CheckHistoryFiles(ctx, name, depth); fatal.HasReason(err, fatal.TableFilesMissing) {
			return err
		}
	}
	return statementErr
}
