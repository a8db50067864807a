package maintenance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func TestWriteAmplificationIsBounded(t *testing.T) {
	const commitCount = 20_000
	for _, meanCommitBytes := range []int64{3 << 10, 100 << 10, 2 << 20} {
		t.Run(fmt.Sprint(meanCommitBytes, " bytes per commit"), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(meanCommitBytes), 0))
			var liveExtents []warehouse.Extent
			var writtenBytes, rewrittenBytes int64
			maxLiveCount := 0
			for i := range commitCount {
				committedExtent := warehouse.Extent{
					Location: fmt.Sprint(i), Size: 1 + random.Int64N(2*meanCommitBytes), MinLSN: fmt.Sprintf("%08d", i),
				}
				liveExtents = append(liveExtents, committedExtent)
				writtenBytes += committedExtent.Size
				if inputs := planMerge(liveExtents, nil, incrementalMerge); inputs != nil {
					mergedExtent := warehouse.Extent{Location: fmt.Sprint("m", i), MinLSN: committedExtent.MinLSN}
					for _, input := range inputs {
						mergedExtent.Size += input.Size
					}
					rewrittenBytes += mergedExtent.Size
					liveExtents = append(warehouse.SubtractExtents(liveExtents, inputs), mergedExtent)
				}
				// An extent of half the target size is never merged again, so it is not counted.
				liveExtents = slices.DeleteFunc(liveExtents, func(extentInfo warehouse.Extent) bool {
					return extentInfo.Size >= targetMergeBytes/2
				})
				maxLiveCount = max(maxLiveCount, len(liveExtents))
			}
			assert.LessOrEqual(t, maxLiveCount, minLargeMergeInputs+4)
			assert.Less(t, rewrittenBytes, 8*writtenBytes+commitCount*minTierBytes/minSmallMergeInputs)
		})
	}
}

func TestPlanMergeSelectsInputs(t *testing.T) {
	const kb, mb = 1 << 10, 1 << 20
	type extentSpec struct {
		lsn  string
		size int64
	}
	for name, testCase := range map[string]struct {
		files    []extentSpec
		mode     mergeMode
		expected []string
	}{
		"too few inputs":      {[]extentSpec{{"1", kb}, {"2", kb}}, incrementalMerge, nil},
		"inputs in LSN order": {[]extentSpec{{"2", kb}, {"1", 2 * kb}}, idleMerge, []string{"1", "2"}},
		"higher size tier is excluded": {
			[]extentSpec{{"1", 8 * mb}, {"2", kb}, {"3", kb}}, idleMerge, []string{"2", "3"},
		},
		"full merge ignores size tiers": {
			[]extentSpec{{"1", 8 * mb}, {"2", kb}, {"3", 40 * mb}}, fullMerge, []string{"1", "2"},
		},
		"snapshot, truncate record and stream are separate": {
			[]extentSpec{{"1-A-0", kb}, {"1-A", kb}, {"2", kb}}, fullMerge, nil,
		},
		"small extents of one snapshot": {
			[]extentSpec{{"1-A-0", kb}, {"1-A-1", kb}, {"1-A-2", 2 * mb}}, idleMerge, []string{"1-A-0", "1-A-1"},
		},
		"two large snapshots are separate": {[]extentSpec{{"1-A-0", 2 * mb}, {"2-B-0", 2 * mb}}, fullMerge, nil},
		"truncate records and small older snapshots": {
			[]extentSpec{{"1-A-0", kb}, {"1-A", kb}, {"2-B-0", kb}, {"2-B", kb}}, idleMerge,
			[]string{"1-A", "1-A-0", "2-B"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var liveExtents []warehouse.Extent
			for _, file := range testCase.files {
				liveExtents = append(liveExtents,
					warehouse.Extent{Location: file.lsn, Size: file.size, MinLSN: file.lsn, MaxLSN: file.lsn})
			}
			var actual []string
			for _, extentInfo := range planMerge(liveExtents, nil, testCase.mode) {
				actual = append(actual, extentInfo.Location)
			}
			assert.Equal(t, testCase.expected, actual)
		})
	}
}

func TestGracePeriodStartsWhenOrphanIsFirstSeen(t *testing.T) {
	now := time.Unix(1e9, 0)
	getPastSeconds := func(age time.Duration) int64 { return now.Add(-age).Unix() }
	var files []warehouse.File
	for _, name := range []string{"new.parquet", "pending.parquet", "expired.parquet", "new.avro", "expired.avro"} {
		files = append(files, warehouse.File{Location: "t/" + name})
	}
	knownOrphans := orphanList{
		"pending.parquet": getPastSeconds(59 * time.Minute),
		"expired.parquet": getPastSeconds(time.Hour),
		"expired.avro":    getPastSeconds(metadataGracePeriod),
		"deleted.parquet": 1,
	}
	expiredFiles, pendingOrphans := partitionByExpiry(files, knownOrphans, time.Hour, now)
	assert.Equal(t, []warehouse.File{files[2], files[4]}, expiredFiles)
	assert.Equal(t, orphanList{
		"new.parquet": 1e9 + 1, "new.avro": 1e9 + 1, "pending.parquet": knownOrphans["pending.parquet"],
	}, pendingOrphans)
}

func TestParseDuration(t *testing.T) {
	for input, expected := range map[string]time.Duration{
		"": 0, "0": MinDuration, "0d": MinDuration, "90m": 90 * time.Minute, "30d": 720 * time.Hour,
	} {
		t.Run("valid "+input, func(t *testing.T) {
			actual, err := ParseDuration(input)
			require.NoError(t, err)
			assert.Equal(t, expected, actual)
		})
	}
	for _, input := range []string{"30", "-1h", "1.5d", "d", "-1d", "999999d", "1 day"} {
		t.Run("invalid "+input, func(t *testing.T) {
			_, err := ParseDuration(input)
			require.ErrorContains(t, err, "is not a duration")
		})
	}
}
