package main

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/kyma-connect/kyma-connect/tests/shapes"
)

var idleDuration = flag.Duration("idle-for", 30*time.Second, "how long the idle section measures")

// benchmarkIdle measures the CPU usage of a pipeline that streams many collections without any writes.
func (b *bench) benchmarkIdle() error {
	const database = "idle"
	const warmupTime = 3 * time.Second
	shape, err := shapes.Find("collections")
	if err != nil {
		return err
	}
	collections := shape.Collections()
	warehouseDirectory := b.getTempPath("warehouse")
	documentCount := 10 * len(collections)
	if err := b.loadShape(database, shape, documentCount); err != nil {
		return err
	}
	pipeline, err := b.startPipeline(database, warehouseDirectory)
	if err != nil {
		return err
	}
	defer pipeline.stop()
	waitForRows := func(rowCount int) error {
		return pipeline.waitUntil(time.Second, func() error {
			return b.checkInsertCount(warehouseDirectory, database, collections, rowCount)
		})
	}
	if err := errors.Join(waitForRows(documentCount), pipeline.sleep(warmupTime)); err != nil {
		return err
	}
	clientCPU := pipeline.getCPUTime()
	serverCPU := readCPUTime(b.server.PID())
	if err := pipeline.sleep(*idleDuration); err != nil {
		return err
	}
	clientCPU = pipeline.getCPUTime() - clientCPU
	serverCPU = readCPUTime(b.server.PID()) - serverCPU

	// A stalled pipeline would be idle too, so check that one more insert is replicated.
	collection := b.server.Client.Database(database).Collection(collections[0])
	if _, err := collection.InsertOne(b.ctx, shape.Document(documentCount)); err != nil {
		return err
	}
	if err := waitForRows(documentCount + 1); err != nil {
		return err
	}
	printHeader(fmt.Sprintf("Streaming %d idle collections for %s", len(collections), *idleDuration), "% of a core")
	fmt.Printf("| kyma-connect | %.2f |\n| the server, with its background tasks | %.2f |\n",
		computeCPUPercent(clientCPU, *idleDuration), computeCPUPercent(serverCPU, *idleDuration))
	return nil
}
