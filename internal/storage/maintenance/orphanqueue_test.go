package maintenance

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestGracePeriodDependsOnTableSize(t *testing.T) {
	t.Parallel()
	const mb = 1 << 20
	store, err := warehouse.Create(t.TempDir())
	require.NoError(t, err)
	defer store.Close()
	table, err := store.LoadOrCreateTable(t.Context(), warehouse.TableName{Schema: "shop", Table: "orders"})
	require.NoError(t, err)
	for name, testCase := range map[string]struct {
		policy                         Policy
		liveBytes                      int64
		replacedCount                  int
		expectedData, expectedManifest time.Duration
	}{
		"small and busy":       {Policy{}, 3 * mb, 33, 2 * time.Minute, 30 * time.Second},
		"small and quiet":      {Policy{}, 3 * mb, 32, time.Hour, 5 * time.Minute},
		"medium and busy":      {Policy{}, 150 * mb, 151, 10 * time.Minute, 150 * time.Second},
		"medium and quiet":     {Policy{}, 150 * mb, 150, time.Hour, 5 * time.Minute},
		"large and busy":       {Policy{}, 900 * mb, 5000, time.Hour, 5 * time.Minute},
		"explicit grace":       {Policy{GracePeriod: time.Hour}, 3 * mb, 5000, time.Hour, 5 * time.Minute},
		"very short retention": {Policy{Retention: time.Second}, 3 * mb, 33, time.Second, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			firstSeen := time.Now().Add(-2 * time.Hour).Truncate(time.Second)
			pending := &pendingOrphans{table: table, firstSeen: orphanList{}}
			for i := range testCase.replacedCount {
				for _, fileName := range []string{fmt.Sprint(i, ".avro"), fmt.Sprint(i, ".parquet")} {
					pending.files = append(pending.files, warehouse.File{Location: "t/" + fileName, Size: 1000})
					pending.firstSeen[fileName] = firstSeen.Unix()
				}
			}
			queue := newOrphanQueue(pending, testCase.policy, testCase.liveBytes)
			require.Len(t, queue.entries, len(pending.files))
			for _, entry := range queue.entries {
				expected := testCase.expectedManifest
				if entry.IsContentFile() {
					expected = testCase.expectedData
				}
				require.Equal(t, expected, entry.expiresAt.Sub(firstSeen), entry.Location)
			}
			assert.True(t, queue.hasExpiredFile(testCase.policy))
			assert.False(t, queue.hasExpiredFile(Policy{GracePeriod: 6 * time.Hour}), "the policy has changed")
		})
	}
}
