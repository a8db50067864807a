// Package erase implements the erase command. It selects the tables, parses the ids and paths, calls maintenance.Erase,
// and reports what remains of each document in the tables and in the source.
package erase

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Request holds the arguments of the command.
type Request struct {
	// Namespace is the name of a collection or of a table.
	Namespace   string
	IDs, Fields []string
	IDFiles     []IDFile
	DryRun      bool
	// Sources are the mongo_cdc inputs that write to the warehouse, and DumpExclusions has the exclude_fields of each
	// mongo_dump input.
	Sources        []pipelineconfig.Source
	DumpExclusions [][]string
	Output         io.Writer
}

// IDFile is a value of --ids-from, with the content of that file.
type IDFile struct {
	Name    string
	Content []byte
}

// erasure holds the state of one call of Run.
type erasure struct {
	Request
	scope *scope
	// collectionOptions has the options of each input for each selected collection.
	collectionOptions []selection.CollectionOptions
	// total combines the reports of the tables.
	total maintenance.EraseReport
}

// Run performs request on store, which may be read-only for a dry run. An invalid argument changes nothing.
func Run(ctx context.Context, store *warehouse.Warehouse, request Request) (err error) {
	e := &erasure{Request: request, total: maintenance.EraseReport{
		Documents: map[maintenance.DocumentRef]*maintenance.DocumentReport{},
		KeyTypes:  map[string]bool{}, OtherKeyTypes: map[int]string{}, UnselectedMembers: map[int]bool{},
	}}
	if e.scope, err = resolveScope(ctx, store, request.Namespace); err != nil {
		return err
	}
	if err := e.loadCollectionOptions(); err != nil {
		return err
	}
	ids, err := e.parseIDs()
	if err != nil {
		return err
	}
	options := maintenance.EraseOptions{
		Namespace: e.scope.namespace, Keys: ids.keys, HasKeyFields: len(ids.options.KeyFields) > 0,
		DryRun: request.DryRun, LoadLowWatermarks: checkpoint.ReadLowWatermarks[kvstore.Store],
	}
	if options.Paths, err = e.parsePaths(); err != nil {
		return err
	}
	if err := e.eraseTables(ctx, store, options); err != nil {
		return err
	}
	source := &sourceState{}
	if len(options.Paths) == 0 {
		source = lookUpDocuments(ctx, e.Sources, e.scope.listNamespaces(), ids)
	}
	if source.err != nil {
		e.printLine("The source was not checked, so the documents may still exist there: %v", source.err)
	} else if len(options.Paths) == 0 && len(source.checkedNamespaces) == 0 {
		e.printLine("The source was not checked, because no config with a mongo_cdc input for %s was given.",
			e.Namespace)
	}
	e.printFieldNotes(options.Paths, e.total.RowCount)
	err = e.printDocuments(ids, source)
	if request.DryRun {
		e.printLine("\nThis was a dry run: nothing has changed.")
	}
	return errors.Join(append(e.scope.damageErrors, err)...)
}

func (e *erasure) printLine(format string, args ...any) { fmt.Fprintf(e.Output, format+"\n", args...) }

func (e *erasure) loadCollectionOptions() error {
	for _, excludedFields := range e.DumpExclusions {
		e.collectionOptions = append(e.collectionOptions, selection.CollectionOptions{ExcludedFields: excludedFields})
	}
	for _, source := range e.Sources {
		for _, namespace := range e.scope.listNamespaces() {
			options, err := getCollectionOptions(source, namespace)
			if err != nil {
				return err
			}
			e.collectionOptions = append(e.collectionOptions, options)
		}
	}
	return nil
}

func (e *erasure) parseIDs() (*idList, error) {
	ids := newIDList(selection.CollectionOptions{})
	hasKeyFields := func(options selection.CollectionOptions) bool { return len(options.KeyFields) > 0 }
	if i := slices.IndexFunc(e.collectionOptions, hasKeyFields); i >= 0 {
		ids.options = e.collectionOptions[i]
	}
	for _, argument := range e.IDs {
		if err := ids.addArgument(argument); err != nil {
			return nil, err
		}
	}
	for _, file := range e.IDFiles {
		if err := ids.addFile(file.Name, file.Content); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// eraseTables continues after a table fails, and returns the joined errors.
func (e *erasure) eraseTables(ctx context.Context, store *warehouse.Warehouse, options maintenance.EraseOptions) error {
	var failures []error
	for _, name := range e.scope.listTables() {
		report, err := maintenance.Erase(ctx, store, name, options)
		if err != nil {
			failures = append(failures, fmt.Errorf("the erasure from table %s is incomplete: %w", name, err))
			continue
		}
		e.printTableSummary(name, report)
		e.addReport(report)
	}
	if len(e.scope.uncheckedNames) > 0 {
		e.printLine("Not searched, because they cannot be read: %s.",
			strings.Join(slices.Sorted(slices.Values(e.scope.uncheckedNames)), ", "))
	}
	if !e.DryRun {
		store.CheckVersionHints(ctx)
		failures = append(failures, store.VacuumState(ctx))
	}
	return errors.Join(failures...)
}
