package query

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

var (
	exampleDocumentsPattern = regexp.MustCompile("(?s)`shop\\.(\\w+)`:\n\n```jsonl\n(.*?)```")
	exampleQueryPattern     = regexp.MustCompile("(?s)```sql\n(.*?)```\n\n```csv\n(.*?)```")
)

func TestSQLExamplesGiveDocumentedResults(t *testing.T) {
	env := fixture.New(t)
	page, err := os.ReadFile("../../../docs/sql-examples.md")
	require.NoError(t, err)
	for _, match := range exampleDocumentsPattern.FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(match[2]) {
			env.InsertMany(match[1], line)
		}
	}
	env.RunUntilCaughtUp()
	examples := exampleQueryPattern.FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, examples)
	require.Len(t, examples, strings.Count(string(page), "```sql"))
	viewNames := strings.NewReplacer("shop.orders", env.ViewName("orders"), "shop.products", env.ViewName("products"))
	for _, example := range examples {
		assert.Equal(t, example[2], env.RunQuery("csv", viewNames.Replace(example[1])), example[1])
	}
}
