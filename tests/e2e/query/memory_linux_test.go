package query

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestSelectAllSparseFieldsWithinMemoryBound(t *testing.T) {
	const (
		documentCount     = 10_000
		fieldsPerDocument = 20
		maxRSSBytes       = 400_000_000
	)
	for _, fieldCount := range []int{300, 1000} {
		t.Run(fmt.Sprint(fieldCount, " fields"), func(t *testing.T) {
			env := fixture.New(t)
			random := rand.New(rand.NewPCG(1, 1))
			env.InsertGenerated("c", 0, documentCount, func(i int) (fields bson.D) {
				values := []any{i, fmt.Sprint("text ", i), float64(i) + 0.5, bson.DateTime(i), true}
				for _, index := range random.Perm(fieldCount)[:fieldsPerDocument] {
					fields = append(fields, bson.E{Key: fmt.Sprint("f", index), Value: values[index%len(values)]})
				}
				return fields
			})
			env.RunUntilCaughtUp()

			sql := "SELECT * FROM " + env.ViewName("c")
			query := env.StartCommand("query", "--warehouse", env.Warehouse, "--format", "csv", sql)
			header, rows, _ := strings.Cut(query.RequireSuccessWithinRSS(maxRSSBytes, "query"), "\n")
			assert.Equal(t, fieldCount, strings.Count(header, ",f"))
			valueCount := 0
			for row := range strings.Lines(rows) {
				// The fields follow _kyma_pk and _id.
				for _, value := range strings.SplitN(row, ",", fieldCount+3)[2 : fieldCount+2] {
					valueCount += min(len(value), 1)
				}
			}
			assert.Equal(t, documentCount*fieldsPerDocument, valueCount)
		})
	}
}
