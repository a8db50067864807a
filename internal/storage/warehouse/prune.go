package warehouse

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// PruneFiles returns those of files whose partitions and bounds allow a row that matches filter. files belong to the
// current snapshot of t. It reads the manifests again, because a DataFile lacks the bounds of the logical columns.
func (t *Table) PruneFiles(files []*DataFile, filter iceberg.BooleanExpression) ([]*DataFile, error) {
	tasks, err := t.icebergTable.Scan(table.WithRowFilter(filter)).PlanFiles(t.ctx)
	if err != nil {
		return nil, err
	}
	isSelected := make(map[string]bool, len(tasks))
	for _, task := range tasks {
		isSelected[task.File.FilePath()] = true
	}
	return slices.DeleteFunc(slices.Clone(files), func(file *DataFile) bool { return !isSelected[file.Location] }), nil
}
