package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig/configtest"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

func TestSummaryListsTheLargestTablesFirst(t *testing.T) {
	statsByTable := map[string]streamstate.TableStats{
		"a.b": {RowCount: 1}, "shop.order": {RowCount: 1200}, "a.empty": {},
	}
	assert.Equal(t, `Committed 1,201 rows to 2 tables in 1.23s.
          1,200  shop."order"
              1  a.b
Try: kyma-connect query -c FILE 'SELECT * FROM shop."order" LIMIT 5'
`, formatSummary(statsByTable, 1234*time.Millisecond, "-c FILE"))
}

func TestSummaryTruncatesTheTableList(t *testing.T) {
	statsByTable := map[string]streamstate.TableStats{}
	for i := range maxSummaryTables + 3 {
		statsByTable[fmt.Sprintf("a.t%02d", i)] = streamstate.TableStats{RowCount: 1}
	}
	assert.Regexp(t, `a\.t09\n +and 3 more\nTry`, formatSummary(statsByTable, time.Second, "-c FILE"))
}

func TestSummaryWithoutRowsHasNoQuery(t *testing.T) {
	assert.Equal(t, "Nothing new to commit; done in 1s.\n", formatSummary(nil, time.Second, "-c FILE"))
}

func TestQueryFlagIsQuotedForTheShell(t *testing.T) {
	for _, testCase := range []struct{ name, outputFields, expected string }{
		{"simple path", "warehouse: ./a", "--warehouse ./a"},
		{"path with a space", "warehouse: a b", "--warehouse 'a b'"},
		{"properties", "warehouse: a, properties: {b: c}", "-c FILE"},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			path := configtest.WriteConfig(t, "output: {kyma_extent: {"+testCase.outputFields+"}}")
			config, err := pipelineconfig.Read(path)
			require.NoError(t, err)
			assert.Equal(t, testCase.expected, formatQueryFlag(config))
		})
	}
}
