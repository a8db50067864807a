// Package nosubstrait halves the initialization time of a program that imports it.
//
// The initialization of iceberg-go parses the YAML definitions of all Substrait functions, which allocates 32 MB. Only
// the row filters of iceberg-go's scans use them, and kyma-connect reads rows with DuckDB and package extent instead.
// This package replaces the definitions with an empty collection, so such a scan fails.
//
// Only package main imports it, because a binary that embeds the components may need those scans.
package nosubstrait

import (
	"strings"
	_ "unsafe" // for go:linkname

	"github.com/substrait-io/substrait-go/v8/extensions"
)

//go:linkname getDefaultCollection github.com/substrait-io/substrait-go/v8/extensions.getDefaultCollectionOnce
var getDefaultCollection func() (*extensions.Collection, error)

// Go initializes the packages whose imports are initialized in the order of their paths. This function therefore runs
// before the initialization of substrait-go/v8/expr, which iceberg-go imports.
func init() {
	collection := &extensions.Collection{}
	err := collection.Load("empty", strings.NewReader("urn: extension:kyma:empty")) // The zero value is not usable.
	if err == nil {
		getDefaultCollection = func() (*extensions.Collection, error) { return collection, nil }
	}
}
