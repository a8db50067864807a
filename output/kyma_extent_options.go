package output

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// tableNameCheckDelay is the time that the inputs have to list their collections.
const tableNameCheckDelay = 10 * time.Second

func newTableOptionsField() *service.ConfigField {
	return service.NewObjectMapField("table_options",
		service.NewAnyField("partition_by").Optional().
			Description("A list, or a comma-separated string, of columns and Iceberg transforms: `year(col)`, "+
				"`month(col)`, `day(col)`, `hour(col)`, `bucket(16, col)` and `truncate(4, col)`."),
		service.NewAnyField("sort_by").Optional().
			Description("A list, or a comma-separated string, of columns. Each can be followed by `desc`, and by "+
				"`nulls first` or `nulls last`."),
	).Default(map[string]any{}).
		Description("The partitioning and the sort order of current-state tables, by `db.name`. A change rebuilds " +
			"the table from its history.")
}

// readTableOptions reads the field that newTableOptionsField specifies.
func readTableOptions(reader *fields.Reader) map[warehouse.TableName]layout.Options {
	optionsByTable := map[warehouse.TableName]layout.Options{}
	entries := fields.Read(reader, reader.Config.FieldObjectMap, "table_options")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		entryReader := &fields.Reader{Config: entries[key]}
		name, nameErr := warehouse.ParseTableName(key)
		options, err := layout.ParseOptions(readTerms(entryReader, "partition_by"), readTerms(entryReader, "sort_by"))
		if err = errors.Join(nameErr, entryReader.Err, err); err != nil {
			reader.Err = errors.Join(reader.Err, fmt.Errorf("in table_options of %s, %w", key, err))
		}
		optionsByTable[name] = options
	}
	if len(entries) > 0 && !fields.Read(reader, reader.Config.FieldBool, "current_table") {
		reader.Err = errors.Join(reader.Err,
			errors.New("table_options applies to the current-state table: remove it, or set current_table: true"))
	}
	return optionsByTable
}

// readTerms returns a string, or the elements of a list joined by commas. That also restores a term such as
// bucket(16, id), which YAML splits at its comma inside square brackets.
func readTerms(reader *fields.Reader, name string) string {
	value := fields.Read(reader, reader.Config.FieldAny, name)
	elements, isList := value.([]any)
	if !isList && value != nil {
		elements = []any{value}
	}
	terms := make([]string, len(elements))
	for i, element := range elements {
		switch element.(type) {
		case nil, []any, map[string]any:
			reader.Err = errors.Join(reader.Err, fmt.Errorf("%s must be a string or a list of strings", name))
			return ""
		}
		terms[i] = fmt.Sprint(element)
	}
	return strings.Join(terms, ", ")
}

// checkStaticTableOptions returns an error if the output writes one table, and table_options names another.
func (o *extentOutput) checkStaticTableOptions(optionsByTable map[warehouse.TableName]layout.Options) error {
	staticName, isStatic := o.getStaticTable()
	for name := range optionsByTable {
		if isStatic && name != staticName {
			return fmt.Errorf("table_options names the table %s, and this output writes only %s", name, staticName)
		}
	}
	return nil
}

// checkTableOptionNames returns a fatal.Error for an entry of table_options whose table is unknown, if a known table
// without options has a similar name. It logs a warning for any other unknown table, which may be created later.
func (o *extentOutput) checkTableOptionNames(ctx context.Context) error {
	if _, isStatic := o.getStaticTable(); isStatic || len(o.config.TableOptions) == 0 {
		return nil
	}
	knownNames, err := o.config.Warehouse.ListTableNames(ctx)
	if err != nil {
		return nil //nolint:nilerr // A catalog can deny the listing, and a commit reports any other error.
	}
	for _, collection := range o.pipeline.ListSourceCollections() {
		if name, err := o.resolveTable(collection.String()); err == nil {
			knownNames = append(knownNames, name)
		}
	}
	for name := range o.config.TableOptions {
		if slices.Contains(knownNames, name) {
			continue
		}
		cause := fmt.Errorf("table_options names the table %s, which neither the warehouse nor the input has", name)
		if hint := o.suggestTable(name, knownNames); hint != "" {
			return fatal.New(fatal.BadConfig, cause, strings.TrimSpace(hint)+" Correct or remove the entry.")
		}
		o.config.Log.Warnf("%v. The options apply when that table is created.", cause)
	}
	return nil
}

// suggestTable is suggest.FormatHint for those of knownNames that have no options.
func (o *extentOutput) suggestTable(name warehouse.TableName, knownNames []warehouse.TableName) string {
	var candidates []string
	for _, knownName := range knownNames {
		if _, hasOptions := o.config.TableOptions[knownName]; hasOptions {
			continue
		}
		if unqualifiedName, _ := warehouse.ParseTableName(knownName.Table); unqualifiedName == name {
			return " Did you mean " + knownName.String() + "?"
		}
		candidates = append(candidates, knownName.String())
	}
	return suggest.FormatHint(name.String(), candidates)
}

// reportTableOptionNames logs the result of checkTableOptionNames. It does not stop a running pipeline, whose input
// may yet send that table.
func (o *extentOutput) reportTableOptionNames(ctx context.Context) {
	if len(o.config.TableOptions) == 0 || retry.Sleep(ctx, tableNameCheckDelay) != nil {
		return
	}
	if err := o.checkTableOptionNames(ctx); err != nil {
		o.config.Log.Errorf("%v", err)
	}
}

// checkTableOptions returns the error with which the pipeline would reject the options of an existing table.
func (o *extentOutput) checkTableOptions(ctx context.Context) error {
	for name, options := range o.config.TableOptions {
		if history, err := o.config.Warehouse.LoadTable(ctx, name); err == nil {
			if err := materializer.CheckOptions(history, options); err != nil {
				return err
			}
		}
	}
	return o.checkTableOptionNames(ctx)
}
