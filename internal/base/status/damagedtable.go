package status

import (
	"fmt"
	"io"
)

// DamagedTable is a history that has a missing or corrupt file.
type DamagedTable struct {
	Table     string `json:"table"`
	FileCount int    `json:"damaged_files"`
	// Code, Cause and Remedy are the parts of the error with which a pipeline or a query fails.
	Code   string `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (r *Report) writeDamagedTables(output io.Writer) {
	for _, table := range r.DamagedTables {
		fmt.Fprintf(output, "\nDAMAGED TABLE %s\n  %s: %s.\n  %s\n",
			escapeName(table.Table), table.Code, escapeName(table.Cause), table.Remedy)
	}
}
