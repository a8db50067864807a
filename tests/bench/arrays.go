package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/shapes"
)

var arrayModes = []string{"json", "typed"}

// benchmarkArrays compares typed arrays with arrays: json, and measures a query on sparse fields.
func (b *bench) benchmarkArrays() error {
	selectedShapes, err := selectShapes()
	if err != nil {
		return err
	}
	printHeader("Snapshots with typed arrays, and with arrays: json",
		"typed, seconds", "json, seconds", "speedup", "client CPU speedup", "typed, peak MB", "json, peak MB")
	for _, shape := range selectedShapes {
		if err := b.runInTempDirectory(func(b *bench) error { return b.compareArrayModes(shape) }); err != nil {
			return fmt.Errorf("%s: %w", shape.Name, err)
		}
	}
	return errors.Join(b.benchmarkListAggregates(), b.benchmarkSparseQuery())
}

func (b *bench) newArrayReplicator(database, warehouseDirectory, arrayMode string) *exec.Cmd {
	return b.newKymaCommand(database, warehouseDirectory,
		"run", "--set", "pipeline.processors.0.kyma_flatten.arrays="+arrayMode, replicateConfig)
}

func (b *bench) compareArrayModes(shape shapes.Shape) error {
	const database = "shaped"
	rowCount := shape.CountDocuments(*megabytes)
	if err := b.loadShape(database, shape, rowCount); err != nil {
		return err
	}
	var programs []program
	for _, arrayMode := range arrayModes {
		warehouseDirectory := b.getTempPath(arrayMode)
		programs = append(programs, program{
			name:       arrayMode,
			newCommand: func(int) *exec.Cmd { return b.newArrayReplicator(database, warehouseDirectory, arrayMode) },
			afterRun: func(int) error {
				return errors.Join(b.checkInsertCount(warehouseDirectory, database, shape.Collections(), rowCount),
					os.RemoveAll(warehouseDirectory))
			},
		})
	}
	results := b.timePrograms(rowCount, programs...)
	if err := getFirstError(results...); err != nil {
		return err
	}
	jsonResult, typedResult := results[0], results[1]
	fmt.Printf("| %s | %.2f | %.2f | %.2f | %.2f | %d | %d |\n", shape.Title,
		typedResult.wallTime.Seconds(), jsonResult.wallTime.Seconds(),
		jsonResult.wallTime.Seconds()/typedResult.wallTime.Seconds(),
		jsonResult.clientCPU.Seconds()/typedResult.clientCPU.Seconds(),
		typedResult.peakBytes/1e6, jsonResult.peakBytes/1e6)
	return b.server.Client.Database(database).Drop(b.ctx)
}

// benchmarkListAggregates times two aggregates over a list of structs, and over its JSON.
func (b *bench) benchmarkListAggregates() error {
	err := b.resizeOrders(largeDatabase, *largeDocumentCount)
	for i := 0; i < len(arrayModes) && err == nil; i++ {
		_, err = runForOutput(b.newArrayReplicator(largeDatabase, b.getTempPath(arrayModes[i]), arrayModes[i]))
	}
	if err != nil {
		return err
	}
	printHeader(fmt.Sprintf("Aggregates over the items of %d orders", *largeDocumentCount),
		"typed, seconds", "json, seconds", "speedup", "startup, seconds", "speedup once started")
	return errors.Join(
		b.compareListAggregate("Total revenue", "SELECT round(sum(item.qty * item.price)) FROM %s", ""),
		b.compareListAggregate("Revenue per SKU", "SELECT item.sku, round(sum(item.qty * item.price), 2) AS revenue "+
			"FROM %s GROUP BY ALL ORDER BY revenue DESC, 1 LIMIT 10", `"sku": "VARCHAR", `))
}

// compareListAggregate times sqlFormat, whose placeholder is a relation with a row for each item. The JSON is converted
// to structs that have qty, price and otherMembers, because that is faster than extracting each member.
func (b *bench) compareListAggregate(title, sqlFormat, otherMembers string) error {
	itemsExpressions := map[string]string{
		"typed": "items", "json": `from_json(items, '[{` + otherMembers + `"qty": "INTEGER", "price": "DOUBLE"}]')`,
	}
	var programs []program
	for _, arrayMode := range arrayModes {
		items := fmt.Sprintf("(SELECT unnest(%s) AS item FROM %s.orders)", itemsExpressions[arrayMode], largeDatabase)
		programs = append(programs,
			b.newQueryProgram("arrays: "+arrayMode, b.getTempPath(arrayMode), fmt.Sprintf(sqlFormat, items)))
	}
	programs = append(programs, b.newQueryProgram("startup", b.getTempPath("typed"), "SELECT 1"))
	results := b.timePrograms(*largeDocumentCount, programs...)
	if err := getFirstError(results...); err != nil {
		return err
	}
	if results[0].stdout != results[1].stdout {
		return fmt.Errorf("%s is %q over JSON, and %q over lists", title, results[0].stdout, results[1].stdout)
	}
	jsonTime, typedTime, startupTime := results[0].wallTime, results[1].wallTime, results[2].wallTime
	fmt.Printf("| %s | %.2f | %.2f | %.2f | %.2f | %.2f |\n", title, typedTime.Seconds(), jsonTime.Seconds(),
		jsonTime.Seconds()/typedTime.Seconds(), startupTime.Seconds(),
		(jsonTime-startupTime).Seconds()/(typedTime-startupTime).Seconds())
	return nil
}

func (b *bench) newQueryProgram(name, warehouseDirectory, sql string) program {
	return program{name: name, newCommand: func(int) *exec.Cmd {
		return b.newCommand(binaryPath, "query", "--warehouse", warehouseDirectory, "--format", "csv", sql)
	}}
}

// benchmarkSparseQuery measures SELECT * on documents whose fields are too sparse for typed columns.
func (b *bench) benchmarkSparseQuery() error {
	const (
		database          = "sparse"
		documentCount     = 10_000
		fieldsPerDocument = 20
	)
	warehouseDirectory := b.getTempPath(database)
	var programs []program
	random := rand.New(rand.NewPCG(1, 0))
	for _, fieldCount := range []int{300, 1000} {
		documents := make([]bson.D, documentCount)
		for i := range documents {
			for _, fieldIndex := range random.Perm(fieldCount)[:fieldsPerDocument] {
				documents[i] = append(documents[i], bson.E{Key: fmt.Sprint("f", fieldIndex), Value: random.Int32()})
			}
		}
		collection := b.server.Client.Database(database).Collection(fmt.Sprint("fields", fieldCount))
		if _, err := collection.InsertMany(b.ctx, documents); err != nil {
			return err
		}
		programs = append(programs, b.newQueryProgram(fmt.Sprintf("%d of %d fields", fieldsPerDocument, fieldCount),
			warehouseDirectory, "SELECT * FROM "+database+"."+collection.Name()))
	}
	if _, err := runForOutput(b.newArrayReplicator(database, warehouseDirectory, "typed")); err != nil {
		return err
	}
	return b.comparePrograms(fmt.Sprintf("SELECT * on %d sparse documents", documentCount), documentCount, programs...)
}
