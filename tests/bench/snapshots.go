package main

import (
	"errors"
	"flag"
	"os/exec"

	"github.com/kyma-connect/kyma-connect/tests/shapes"
)

var (
	shapeNames = flag.String("shapes", "", "comma-separated shapes to snapshot; the default is all")
	megabytes  = flag.Int("megabytes", 100, "megabytes of BSON in each shape")
	chartPath  = flag.String("chart", "", "an SVG file to draw the snapshots' ratios in")
)

func selectShapes() ([]shapes.Shape, error) {
	if *shapeNames == "" {
		return shapes.All, nil
	}
	return selectByName(*shapeNames, shapes.All, func(shape shapes.Shape) string { return shape.Name })
}

// benchmarkSnapshots times a snapshot of each shape, and compares it with the peers.
func (b *bench) benchmarkSnapshots() error {
	peers, peersErr := selectPeers()
	selected, shapesErr := selectShapes()
	err := errors.Join(peersErr, shapesErr)
	if err != nil {
		return err
	}
	table := newComparisonTable("Snapshots, in documents per second", peers, "mongodump", "bare cursor")
	var footprints []footprint
	for _, shape := range selected {
		err := b.runInTempDirectory(func(b *bench) error {
			usage, err := b.snapshotShape(table, shape)
			if usage.itemCount > 0 {
				footprints = append(footprints, usage)
			}
			return err
		})
		if err != nil {
			return errors.Join(table.printFootnotes(), err)
		}
	}
	err = table.printFootnotes()
	printFootprints("Resource usage of kyma-connect in those snapshots", footprints)
	if *chartPath != "" {
		err = errors.Join(err, writeChart(*chartPath, table.rows))
	}
	return err
}

// snapshotShape adds a row for shape to table. The returned footprint is empty if kyma-connect failed.
func (b *bench) snapshotShape(table *comparisonTable, shape shapes.Shape) (usage footprint, err error) {
	workload := peerWorkload{
		database: "shaped", collections: shape.Collections(), rowCount: shape.CountDocuments(*megabytes),
		documentBytes: len(shape.Document(0)),
	}
	if err := b.loadShape(workload.database, shape, workload.rowCount); err != nil {
		return usage, err
	}
	row := table.runCase(b, shape.Title, workload, program{
		name: "kyma-connect",
		newCommand: func(runIndex int) *exec.Cmd {
			return b.newKymaCommand(workload.database, b.getTempPath("kyma", runIndex), "run", replicateConfig)
		},
		afterRun: func(runIndex int) error {
			return b.checkInsertCount(b.getTempPath("kyma", runIndex), workload.database, workload.collections,
				workload.rowCount)
		},
	}, b.newMongodump(workload.database, workload.rowCount), b.newBareScan(workload.database, workload.rowCount))
	if row.kyma.err == nil {
		usage, err = b.measureFootprint(shape.Title, workload.database, b.getTempPath("kyma", 0), row.kyma)
	}
	return usage, errors.Join(err, b.server.Client.Database(workload.database).Drop(b.ctx))
}
