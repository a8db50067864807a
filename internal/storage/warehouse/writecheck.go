package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
)

// CheckWriteAccess writes a small file in each directory of t, and removes it. A table can have other permissions or
// credentials than the root of its warehouse.
func (t *Table) CheckWriteAccess() error {
	for _, directory := range []string{"data", "metadata"} {
		location := t.icebergTable.Location() + "/" + directory + "/kyma-trial-" + uuid.New().String()
		err := t.store.WriteFile(t.ctx, location, []byte("This file can be deleted.\n"))
		if err == nil {
			err = t.store.Remove(t.ctx, location)
		}
		if err != nil {
			return fatal.PrefixCause("cannot write to table "+t.Name.String(), err)
		}
	}
	return nil
}

// CheckCurrentTable returns the error with which the materializer would stop on the current-state table name.
func (w *Warehouse) CheckCurrentTable(ctx context.Context, name TableName) error {
	version, err := w.NewCurrentHead(ctx, name).GetVersion(false)
	switch {
	case err == nil:
		return version.CheckWriteAccess()
	case errors.Is(err, ErrNoTable):
		return cmp.Or(w.CheckCurrentTableName(ctx, name), w.CheckCurrentTableAbsent(ctx, name))
	case w.catalog.IsTableDamaged(ctx, name.CurrentIdentifier(), w.root+"/"+name.getCurrentPath()):
		return nil // See DropDamagedCurrentTable.
	default:
		return err
	}
}

// CheckNamesDistinct returns an error if the catalog cannot have all of names, even if none of the tables exists.
func (w *Warehouse) CheckNamesDistinct(names []TableName) error {
	if w.catalog.Kind() != catalog.Glue {
		return nil
	}
	namesByLowercase := map[string]TableName{}
	for _, name := range names {
		lowercaseName := strings.ToLower(name.String())
		if otherName, exists := namesByLowercase[lowercaseName]; exists {
			return fatal.New(fatal.TableIncompatible,
				fmt.Errorf("the catalog ignores case, so table %s collides with table %s", name, otherName),
				"Set another name for one of them, with the table field of kyma_extent.")
		}
		namesByLowercase[lowercaseName] = name
	}
	return nil
}
