package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/internal/sql/live"
)

const liveOrders = "live('" + largeDatabase + ".orders')"

func (b *bench) newLiveQuery(sql string) *exec.Cmd {
	return b.newKymaCommand(largeDatabase, b.getTempPath("none"), "query", "-c", replicateConfig, "--format", "csv",
		sql)
}

func (b *bench) benchmarkLive() (err error) {
	documentCount := *largeDocumentCount
	orders := b.getOrders(largeDatabase)
	if err := b.resizeOrders(largeDatabase, documentCount); err != nil {
		return err
	}
	index, err := orders.Indexes().CreateOne(b.ctx, mongo.IndexModel{Keys: bson.M{"number": 1}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, orders.Indexes().DropOne(b.ctx, index)) }()
	if err := b.benchmarkPushdown(orders, documentCount); err != nil {
		return err
	}
	return b.comparePrograms(fmt.Sprintf("A live scan of every column of %d documents", documentCount), documentCount,
		b.newDefaultReplicator(largeDatabase, "insert", documentCount),
		b.newBareScan(largeDatabase, documentCount),
		program{name: "live(), hashed", newCommand: func(int) *exec.Cmd {
			return b.newLiveQuery(fmt.Sprintf("SELECT CASE WHEN count(*) = %d THEN bit_xor(hash(*COLUMNS(*))) "+
				"ELSE error('rows are missing') END FROM %s", documentCount, liveOrders))
		}},
		program{
			name: "live(), as CSV to a pipe",
			newCommand: func(int) *exec.Cmd {
				cmd := b.newLiveQuery("FROM " + liveOrders)
				cmd.Path = "/bin/sh"
				cmd.Args = append([]string{"sh", "-c", `"$@" | wc -l > "$0"`, b.getTempPath("lines")}, cmd.Args...)
				return cmd
			},
			afterRun: func(int) error {
				wcOutput, err := os.ReadFile(b.getTempPath("lines"))
				lineCount, _ := strconv.Atoi(strings.TrimSpace(string(wcOutput)))
				return errors.Join(err, checkRowCount(lineCount-1, documentCount))
			},
		},
	)
}

// benchmarkPushdown times each statement, excluding the command's startup. It compares that with a handwritten
// aggregation pipeline that assumes uniform field types.
func (b *bench) benchmarkPushdown(orders *mongo.Collection, documentCount int) error {
	startupTime, _, err := measureMedian(func() (int, error) {
		return 0, b.newLiveQuery("FROM " + liveOrders + " LIMIT 0").Run()
	})
	if err != nil {
		return err
	}
	fmt.Printf("\n### Pushed queries over %d documents\n\nStartup, with sampling, takes %.3f s, and is excluded.\n\n"+
		"| | rows | documents examined | hand-written, seconds | live(), seconds | ratio |\n"+
		"|---|--:|--:|--:|--:|--:|\n", documentCount, startupTime.Seconds())
	for _, testCase := range []struct {
		name, sql, pipeline string
		usesIndex           bool
	}{
		{"a range of an index", fmt.Sprintf("SELECT number, total FROM %%s WHERE number < %d", documentCount/10),
			fmt.Sprintf(`{"$match": {"number": {"$lt": %d}}}, {"$project": {"_id": 0, "number": 1, "total": 1}}`,
				documentCount/10),
			true},
		{"top 10 by an index", "SELECT number, total FROM %s ORDER BY number DESC LIMIT 10",
			`{"$sort": {"number": -1}}, {"$limit": 10}, {"$project": {"_id": 0, "number": 1, "total": 1}}`, true},
		{"a filter with no index", "SELECT number, total FROM %s WHERE status = 'new' AND total > 999.99",
			`{"$match": {"status": "new", "total": {"$gt": 999.99}}}, ` +
				`{"$project": {"_id": 0, "number": 1, "total": 1}}`, false},
		{"top 10 with no index", "SELECT number, total FROM %s ORDER BY total DESC LIMIT 10",
			`{"$sort": {"total": -1}}, {"$limit": 10}, {"$project": {"_id": 0, "number": 1, "total": 1}}`, false},
		{"a grouped sum", "SELECT status, count(*), sum(total) FROM %s GROUP BY ALL",
			`{"$group": {"_id": "$status", "n": {"$sum": 1}, "total": {"$sum": "$total"}}}`, false},
		{"a filtered, grouped average", `SELECT "shipping.country", avg(total) FROM %s WHERE paid GROUP BY ALL`,
			`{"$match": {"paid": true}}, {"$group": {"_id": "$shipping.country", "total": {"$avg": "$total"}}}`, false},
	} {
		handwrittenTime, expected, handwrittenErr := measureMedian(func() (int, error) {
			return b.countAggregateRows(orders, testCase.pipeline)
		})
		examinedBefore, beforeErr := b.getExaminedCount()
		pushdownTime, rowCount, err := measureMedian(func() (int, error) {
			stdout, err := b.newLiveQuery(fmt.Sprintf(testCase.sql, liveOrders)).Output()
			return strings.Count(string(stdout), "\n") - 1, err
		})
		examinedAfter, afterErr := b.getExaminedCount()
		if err = errors.Join(handwrittenErr, beforeErr, err, afterErr); err != nil {
			return fmt.Errorf("%s: %w", testCase.name, err)
		}
		examinedCount := int(examinedAfter-examinedBefore) / *defaultRunCount
		if rowCount != expected || (testCase.usesIndex && examinedCount > rowCount+live.DefaultSampleSize) {
			return fmt.Errorf("%s: %d rows of %d, from %d documents", testCase.name, rowCount, expected, examinedCount)
		}
		netTime := max(pushdownTime-startupTime, 0)
		fmt.Printf("| %s | %d | %d | %.3f | %.3f | %.2f |\n",
			testCase.name, rowCount, examinedCount, handwrittenTime.Seconds(), netTime.Seconds(),
			netTime.Seconds()/handwrittenTime.Seconds())
	}
	return nil
}

func measureMedian(job func() (rowCount int, err error)) (_ time.Duration, rowCount int, err error) {
	times := make([]time.Duration, *defaultRunCount)
	for i := range times {
		start := time.Now()
		if rowCount, err = job(); err != nil {
			return 0, 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2], rowCount, nil
}

func (b *bench) countAggregateRows(collection *mongo.Collection, stages string) (rowCount int, err error) {
	var parsed struct{ Stages []bson.Raw }
	if err := bson.UnmarshalExtJSON([]byte(`{"stages": [`+stages+`]}`), false, &parsed); err != nil {
		return 0, err
	}
	cursor, err := collection.Aggregate(b.ctx, parsed.Stages)
	if err != nil {
		return 0, err
	}
	for cursor.Next(b.ctx) {
		rowCount++
	}
	return rowCount, cursor.Err()
}

// getExaminedCount returns the server's counter of examined documents.
func (b *bench) getExaminedCount() (int64, error) {
	status, err := b.server.Client.Database("admin").RunCommand(b.ctx, bson.D{{Key: "serverStatus", Value: 1}}).Raw()
	if err != nil {
		return 0, err
	}
	return status.Lookup("metrics", "queryExecutor", "scannedObjects").AsInt64(), nil
}
