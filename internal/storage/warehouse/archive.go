package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
)

const (
	// archiveProperty marks a history that a schema reset has archived. Its value is an archiveMark.
	archiveProperty = "kyma.archive"
	// archiveSuffixLayout is the time layout of the text that ends the name of an archived history.
	archiveSuffixLayout = "_until_20060102t150405z"
)

var archiveSuffixPattern = regexp.MustCompile(`_until_\d{8}t\d{6}z$`)

// archiveMark is the value of archiveProperty. Its JSON tags are stored names.
type archiveMark struct {
	// Origin is the name that the history had before the reset.
	Origin  string    `json:"origin"`
	ResetAt time.Time `json:"reset_at"`
}

// ArchivedTable is a history that a schema reset has replaced. It receives no changes, and has no current-state table.
type ArchivedTable struct {
	Name    TableName
	ResetAt time.Time
}

// GetArchiveName returns the name under which a reset at resetAt archives the history n.
func (n TableName) GetArchiveName(resetAt time.Time) TableName {
	return TableName{n.Schema, n.Table + resetAt.UTC().Format(archiveSuffixLayout)}
}

// HasArchiveSuffix reports whether n has the form of the name of an archived history.
func (n TableName) HasArchiveSuffix() bool { return archiveSuffixPattern.MatchString(n.Table) }

// TrimArchiveSuffix returns n without the suffix that GetArchiveName appends, if it has one.
func (n TableName) TrimArchiveSuffix() TableName {
	return TableName{n.Schema, archiveSuffixPattern.ReplaceAllString(n.Table, "")}
}

func (t *Table) getArchiveMark() (mark archiveMark, isMarked bool) {
	err := json.Unmarshal([]byte(t.Property(archiveProperty)), &mark)
	return mark, err == nil
}

// GetArchiveOrigin returns the name that an archived history had before its reset. isArchived is false for any other
// table.
func (t *Table) GetArchiveOrigin() (origin TableName, isArchived bool) {
	mark, isMarked := t.getArchiveMark()
	origin, err := ParseTableName(mark.Origin)
	return origin, isMarked && err == nil && origin != t.Name
}

// ListArchivedTables returns the histories that resets of the table name have archived, oldest first. The table itself
// need not exist.
func (w *Warehouse) ListArchivedTables(ctx context.Context, name TableName) ([]ArchivedTable, error) {
	archiveNames, err := w.listArchiveNames(ctx, name)
	if err != nil {
		return nil, err
	}
	var archivedTables []ArchivedTable
	for _, archiveName := range archiveNames {
		history, err := w.LoadTable(ctx, archiveName)
		if errors.Is(err, ErrNoTable) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if mark, _ := history.getArchiveMark(); mark.Origin == name.String() {
			archivedTables = append(archivedTables, ArchivedTable{Name: archiveName, ResetAt: mark.ResetAt})
		}
	}
	slices.SortFunc(archivedTables, func(a, b ArchivedTable) int { return a.ResetAt.Compare(b.ResetAt) })
	return slices.Compact(archivedTables), nil
}

// listArchiveNames returns the histories that are named like an archive of one of names, which must be at least one
// and have the same Schema. It loads none, so it includes those that are damaged.
func (w *Warehouse) listArchiveNames(ctx context.Context, names ...TableName) (archiveNames []TableName, _ error) {
	identifiers, err := w.catalog.ListTables(ctx, w.getNamespaceIdentifier(names[0]))
	if err != nil && !errors.Is(err, catalog.ErrNoNamespace) {
		return nil, fatal.PrefixCause("cannot list the archived histories of namespace "+names[0].Schema, err)
	}
	for _, identifier := range identifiers {
		listedName, isHistory := parseIdentifier(identifier)
		suffix := archiveSuffixPattern.FindString(listedName.Table)
		if !isHistory || suffix == "" {
			continue
		}
		origin := strings.TrimSuffix(listedName.Table, suffix)
		for _, name := range names {
			if origin == name.Table || (w.catalog.Kind() == catalog.Glue && strings.EqualFold(origin, name.Table)) {
				archiveNames = append(archiveNames, TableName{name.Schema, name.Table + suffix})
			}
		}
	}
	return archiveNames, nil
}

func (w *Warehouse) getNamespaceIdentifier(name TableName) []string {
	namespace := name.Identifier()[0]
	if w.catalog.Kind() == catalog.Glue {
		namespace = strings.ToLower(namespace)
	}
	return []string{namespace}
}
