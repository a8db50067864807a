package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/tests/internal/aging"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

var lowRateDuration = flag.Duration("low-rate-for", 49*time.Minute, "how long the low-rate section writes")

// benchmarkLowRate measures the disk usage of a warehouse that receives 10 inserts per second, with default settings.
func (b *bench) benchmarkLowRate() error {
	const database = "lowrate"
	warehouseDirectory := b.getTempPath("warehouse")
	if err := b.resizeOrders(database, initialOrderCount); err != nil {
		return err
	}
	if err := b.runReplicator(database, warehouseDirectory); err != nil {
		return err
	}
	pipeline, err := b.startPipeline(database, warehouseDirectory)
	if err != nil {
		return err
	}
	defer pipeline.stop()
	commits, err := openCommitLog(warehouseDirectory)
	if err != nil {
		return err
	}
	defer commits.catalog.Close()
	load := pacedLoad{rate: 10, duration: *lowRateDuration}
	load.writeBatch = func(ctx context.Context, startIndex, endIndex int) error {
		return shop.Load(ctx, b.getOrders(database), initialOrderCount+startIndex, initialOrderCount+endIndex)
	}
	samplerCtx, stopSampler := context.WithCancel(b.ctx)
	var sampler errgroup.Group
	sampler.Go(func() error { return b.printDiskUsage(samplerCtx, warehouseDirectory) })
	run, err := b.runPacedLoad(load, pipeline, commits, &commits.current)
	stopSampler()
	if err = errors.Join(err, sampler.Wait()); err != nil {
		return err
	}
	printHeader("Write to visible in the current-state table", "p50, ms", "p99, ms", "max, ms")
	var latencies []time.Duration
	for _, window := range run.groupLatenciesByMinute(commits.current.samples) {
		latencies = append(latencies, window.latencies...)
	}
	slices.Sort(latencies)
	getPercentile := func(percent int) int64 { return latencies[(len(latencies)-1)*percent/100].Milliseconds() }
	fmt.Printf("| %d inserts in %d commits | %d | %d | %d |\n", len(latencies), len(commits.history.samples)-2,
		getPercentile(50), getPercentile(99), getPercentile(100))
	b.orderCounts[database] += load.countWrites()
	return b.verifyOrders(database, warehouseDirectory)
}

// printDiskUsage samples the warehouse each second until ctx is canceled. It prints the peak of each minute, and of
// the entire run.
func (b *bench) printDiskUsage(ctx context.Context, warehouseDirectory string) error {
	printHeader("Peak disk usage at 10 inserts per second", "live history, MB", "files", "MB", "MB of disk blocks")
	printRow := func(name string, usage aging.DiskUsage) error {
		liveBytes, err := b.sumExtentBytes(warehouseDirectory)
		fmt.Printf("| %s | %.1f | %d | %.1f | %.1f |\n", name, float64(liveBytes)/1e6, usage.FileCount,
			float64(usage.ByteCount)/1e6, float64(usage.AllocatedBytes)/1e6)
		return err
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var minutePeak, totalPeak aging.DiskUsage
	for sampleCount := 1; ; sampleCount++ {
		select {
		case <-ctx.Done():
			return printRow("all", totalPeak)
		case <-ticker.C:
		}
		usage, err := aging.MeasureDiskUsage(warehouseDirectory)
		minutePeak = minutePeak.Max(usage)
		totalPeak = totalPeak.Max(usage)
		if err == nil && sampleCount%60 == 0 {
			err = printRow(fmt.Sprint("minute ", sampleCount/60), minutePeak)
			minutePeak = aging.DiskUsage{}
		}
		if err != nil {
			return err
		}
	}
}
