package erase

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
)

// parsePaths parses the values of --field. It rejects a path that is part of the key, or that no table can have.
func (e *erasure) parsePaths() (paths []fieldmask.Path, _ error) {
	for _, argument := range e.Fields {
		path, err := fieldmask.ParsePath(argument)
		if err != nil {
			return nil, fmt.Errorf("--field: %w", err)
		}
		dottedPath := strings.Join(path, ".")
		for _, options := range e.collectionOptions {
			if slices.ContainsFunc(options.KeyFields, func(keyField string) bool {
				return arePathsRelated(dottedPath, keyField)
			}) {
				return nil, fmt.Errorf("--field: %s cannot be erased, because key_fields puts it in _id", argument)
			}
		}
		mayExist := false
		for _, tableSchema := range e.scope.schemas {
			mayExist = mayExist || fieldmask.MayHavePath(tableSchema, path)
		}
		if !mayExist {
			return nil, fmt.Errorf("--field: %s has never had a field %s.%s",
				e.Namespace, argument, e.suggestPath(path))
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func arePathsRelated(a, b string) bool { return selection.IsWithin(a, b) || selection.IsWithin(b, a) }

// suggestPath returns a sentence with the path of a column that is named like path, or with a similar path, or "".
func (e *erasure) suggestPath(path fieldmask.Path) string {
	pathsByName := map[string]string{}
	for _, tableSchema := range e.scope.schemas {
		maps.Copy(pathsByName, fieldmask.IndexPaths(tableSchema))
	}
	switch documentPath := pathsByName[path.String()]; documentPath {
	case path.String():
		return ""
	case "":
		return suggest.FormatHint(path.String(), slices.Compact(slices.Sorted(maps.Values(pathsByName))))
	default:
		return fmt.Sprintf(" That is the name of a column. Its path in a document is %s.", documentPath)
	}
}

// isExcluded reports whether every input removes all values of path from the selected collections.
func (e *erasure) isExcluded(path fieldmask.Path) bool {
	dottedPath := strings.Join(path, ".")
	isReplicated := func(options selection.CollectionOptions) bool {
		isExcluded := slices.ContainsFunc(options.ExcludedFields, func(excludedPath string) bool {
			return selection.IsWithin(dottedPath, excludedPath)
		})
		isIncluded := options.IncludedFields == nil ||
			slices.ContainsFunc(options.IncludedFields, func(includedPath string) bool {
				return arePathsRelated(dottedPath, includedPath)
			})
		return isIncluded && !isExcluded
	}
	hasDottedKey := slices.ContainsFunc(path, func(key string) bool { return strings.Contains(key, ".") })
	return !hasDottedKey && !slices.ContainsFunc(e.collectionOptions, isReplicated)
}

// printFieldNotes says of each path whether later changes can restore its values.
func (e *erasure) printFieldNotes(paths []fieldmask.Path, rowCount int64) {
	for _, path := range paths {
		if rowCount == 0 {
			e.printLine("No selected row has a value of %s.%s", path, e.suggestPath(path))
		}
		switch {
		case len(e.collectionOptions) == 0:
			e.printLine("New changes and snapshots bring %s back, unless the pipeline excludes it. "+
				"That was not checked, because no config with a mongo_cdc or mongo_dump input was given.", path)
		case !e.isExcluded(path):
			e.printLine("The config does not exclude %s, so new changes and snapshots bring it back, unless a "+
				"processor removes it. Remove it at the source or add it to exclude_fields, let the pipeline catch "+
				"up, and run this command again.", path)
		}
	}
}
