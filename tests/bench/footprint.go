package main

import (
	"errors"
	"fmt"
	"slices"
)

// footprint is the resource usage of one kyma-connect snapshot, and the sizes of its input and output.
type footprint struct {
	result
	title                             string
	bsonBytes, extentBytes, gzipBytes int64
}

func (b *bench) measureFootprint(title, database, warehouseDirectory string, runResult result) (footprint, error) {
	bsonBytes, sourceErr := b.getDataSize(database)
	extentBytes, extentsErr := b.sumExtentBytes(warehouseDirectory)
	gzipBytes, err := b.measureGzipDump(database)
	return footprint{runResult, title, bsonBytes, extentBytes, gzipBytes}, errors.Join(sourceErr, extentsErr, err)
}

func printFootprints(title string, footprints []footprint) {
	printHeader(title, slices.Concat([]string{"documents", "bytes each"}, costColumns,
		[]string{"extents, MB", "mongodump --gzip, MB", "size ratio"})...)
	for _, usage := range footprints {
		fmt.Printf("| %s | %d | %d | %s | %.2f | %.2f | %.2f |\n",
			usage.title, usage.itemCount, usage.bsonBytes/int64(usage.itemCount), usage.formatCosts(),
			float64(usage.extentBytes)/1e6, float64(usage.gzipBytes)/1e6,
			float64(usage.extentBytes)/float64(usage.gzipBytes))
	}
}
