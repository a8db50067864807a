// Command demo replicates a temporary MongoDB server, and queries the result. Run it with make demo.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

const (
	binaryPath         = "bin/kyma-connect"
	warehouseDirectory = "demo-warehouse"
	orderCount         = 20_000
)

func main() {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runDemo(ctx)
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func printHeading(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

func runDemo(ctx context.Context) (err error) {
	printHeading("Starting a temporary MongoDB server, and loading %d orders into shop.orders", orderCount)
	server, err := mongod.StartReplicaSet("demo")
	if err != nil {
		return err
	}
	defer server.Stop()
	collection := server.Client.Database("shop").Collection("orders")
	if err := errors.Join(shop.Load(ctx, collection, 0, orderCount), os.RemoveAll(warehouseDirectory)); err != nil {
		return err
	}

	printHeading("Running: kyma-connect run config/replicate.yaml")
	pipeline := exec.Command(binaryPath, "run", "--log.level", "warn", "config/replicate.yaml")
	pipeline.Env = append(os.Environ(), "MONGO_URL="+server.URL("shop"), "WAREHOUSE="+warehouseDirectory,
		"UNTIL=forever")
	pipeline.Stdout = os.Stdout
	pipeline.Stderr = os.Stderr
	mongod.SetParentDeathSignal(pipeline)
	if err := pipeline.Start(); err != nil {
		return err
	}
	defer func() {
		_ = pipeline.Process.Signal(syscall.SIGTERM)
		if err = errors.Join(err, pipeline.Wait()); err == nil {
			printHeading("MongoDB and the pipeline are stopped. The tables remain:")
			fmt.Printf("%s query --warehouse %s 'DESCRIBE shop.orders'\n", binaryPath, warehouseDirectory)
		}
	}()
	if err := showSnapshot(ctx); err != nil {
		return err
	}
	return showChanges(ctx, collection)
}

func showSnapshot(ctx context.Context) error {
	return errors.Join(
		waitUntilTrue(ctx, "SELECT count(*) > 0 FROM shop.orders__changes WHERE _kyma_op = 'truncate'"),
		printQuery(ctx, "The snapshot is complete. Nested fields are typed columns",
			`SELECT number, status, total, "customer.name", "shipping.city", "shipping.zip", created_at `+
				`FROM shop.orders ORDER BY number LIMIT 3`),
		printQuery(ctx, "Orders by status",
			`SELECT status, count(*) AS orders, round(sum(total)) AS revenue `+
				`FROM shop.orders GROUP BY ALL ORDER BY ALL`),
		printQuery(ctx, "Arrays are typed lists: revenue per item",
			`SELECT item.sku, sum(item.qty) AS units, round(sum(item.qty * item.price), 2) AS revenue `+
				`FROM shop.orders, unnest(items) AS t(item) GROUP BY ALL ORDER BY revenue DESC LIMIT 5`),
	)
}

func showChanges(ctx context.Context, collection *mongo.Collection) error {
	printHeading("In MongoDB: refunding orders 0 to 99, deleting orders 2 to 11, " +
		"and changing order 1's total from a number to a string")
	refund := bson.M{"$set": bson.M{"status": "refunded"}}
	_, refundErr := collection.UpdateMany(ctx, bson.M{"number": bson.M{"$lt": 100}}, refund)
	refundErr = errors.Join(refundErr,
		waitUntilTrue(ctx, "SELECT count(*) = 100 FROM shop.orders WHERE status = 'refunded'"))
	_, deleteErr := collection.DeleteMany(ctx, bson.M{"number": bson.M{"$gte": 2, "$lte": 11}})
	_, retypeErr := collection.UpdateOne(ctx, bson.M{"number": 1}, bson.M{"$set": bson.M{"total": "waived"}})
	return errors.Join(refundErr, deleteErr, retypeErr,
		waitUntilTrue(ctx, "SELECT count(*) = 1 FROM shop.orders WHERE total__string = 'waived'"),
		printQuery(ctx, "Current state follows the updates and the deletes",
			`SELECT count(*) AS orders, count(*) FILTER (status = 'refunded') AS refunded FROM shop.orders`),
		printQuery(ctx, "total keeps its type, and the string is in a sibling column",
			`SELECT number, status, total, total__string FROM shop.orders ORDER BY number LIMIT 3`),
		printQuery(ctx, "The history keeps every change",
			`SELECT _kyma_op, status, total, _kyma_event_at FROM shop.orders__changes `+
				`WHERE _id = '`+shop.ID(2).Hex()+`' ORDER BY _kyma_lsn`),
	)
}

func runQuery(ctx context.Context, format, sql string) (string, error) {
	cmd := exec.CommandContext(ctx, binaryPath, "query", "--warehouse", warehouseDirectory, "--format", format, sql)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func printQuery(ctx context.Context, title, sql string) error {
	printHeading("%s", title)
	output, err := runQuery(ctx, "table", sql)
	fmt.Printf("> %s\n%s", sql, output)
	return err
}

// waitUntilTrue polls the SQL statement condition until it returns true.
func waitUntilTrue(ctx context.Context, condition string) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		output, _ := runQuery(ctx, "csv", condition)
		if strings.HasSuffix(output, "\ntrue\n") {
			return nil
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("timed out waiting for %s; the last output was: %s", condition, output)
		}
	}
}
