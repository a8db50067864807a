package maintenance

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// targetMergeBytes is the target size of a merged extent. An extent of half that size is not merged again.
	targetMergeBytes = 64 << 20
	// A snapshot extent of at least fullSnapshotExtentBytes is rewritten only by a fullMerge.
	fullSnapshotExtentBytes = 1 << 20
	// Below minTierBytes, an extent is rewritten by every merge, which leaves one replaced copy each time.
	minTierBytes = 128 << 10
	// An incrementalMerge requires minSmallMergeInputs extents if their total weight is at most smallMergeBytes, and
	// minLargeMergeInputs otherwise.
	smallMergeBytes     = 4 << 20
	minSmallMergeInputs = 8
	minLargeMergeInputs = 24
	maxMergeInputs      = 2048
)

// mergeMode selects the conditions under which extents are merged.
type mergeMode int

const (
	// incrementalMerge merges a size tier only if that removes many files.
	incrementalMerge mergeMode = iota
	// idleMerge merges any size tier of two or more extents.
	idleMerge
	// fullMerge merges extents regardless of their size tiers.
	fullMerge
)

// extentWeights maps the location of each opened extent to the estimated cost of rewriting it, in bytes. The cost
// exceeds the file size if the compression ratio is high.
type extentWeights map[string]int64

func (w extentWeights) getWeight(extentInfo warehouse.Extent) int64 {
	return max(extentInfo.Size, w[extentInfo.Location])
}

// planMerge returns the extents to merge into one, in LSN order, or nil if no merge is due.
func planMerge(liveExtents []warehouse.Extent, weights extentWeights, mode mergeMode) []warehouse.Extent {
	classes := classifyExtents(liveExtents)
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		fullBytes := int64(targetMergeBytes / 2)
		if class != streamClass && class != miscClass && mode != fullMerge {
			fullBytes = fullSnapshotExtentBytes
		}
		candidates := slices.DeleteFunc(classes[class], func(extentInfo warehouse.Extent) bool {
			return weights.getWeight(extentInfo) >= fullBytes
		})
		inputs, totalWeight := selectMergeCandidates(candidates, weights, mode)
		minInputCount := 2
		if mode == incrementalMerge && totalWeight < targetMergeBytes {
			// iceberg-go reads every manifest to replace a file, so a table with many extents requires more inputs.
			minInputCount = minSmallMergeInputs + len(liveExtents)/100
			if totalWeight > smallMergeBytes {
				minInputCount += minLargeMergeInputs - minSmallMergeInputs
			}
		}
		if len(inputs) >= minInputCount {
			return inputs
		}
	}
	return nil
}

// planMergeAroundWatermark is planMerge for a history whose current-state table has applied the extents up to
// watermark. An extent with rows from both sides would be pending, so its applied rows would be applied again.
func planMergeAroundWatermark(
	liveExtents []warehouse.Extent, watermark int64, weights extentWeights, mode mergeMode,
) []warehouse.Extent {
	for _, selectsPending := range []bool{false, true} {
		extents := slices.DeleteFunc(slices.Clone(liveExtents), func(extentInfo warehouse.Extent) bool {
			return (extentInfo.Sequence > watermark) != selectsPending
		})
		if inputs := planMerge(extents, weights, mode); inputs != nil {
			return inputs
		}
	}
	return nil
}

// selectMergeCandidates reorders candidates, and returns in LSN order those that one merge can combine.
func selectMergeCandidates(
	candidates []warehouse.Extent, weights extentWeights, mode mergeMode,
) (inputs []warehouse.Extent, totalWeight int64) {
	slices.SortFunc(candidates, compareByLSN)
	if mode != fullMerge {
		candidates = selectSizeTier(candidates, weights)
	}
	var inputCount int
	for ; inputCount < min(len(candidates), maxMergeInputs) && totalWeight < targetMergeBytes; inputCount++ {
		totalWeight += weights.getWeight(candidates[inputCount])
	}
	return slices.SortedFunc(slices.Values(candidates[:inputCount]), compareByLSN), totalWeight
}

func compareByLSN(a, b warehouse.Extent) int {
	return cmp.Or(strings.Compare(a.MinLSN, b.MinLSN), strings.Compare(a.MinKey, b.MinKey))
}

// selectSizeTier sorts extents by weight, and returns the longest prefix whose last weight is at most twice the sum of
// the preceding weights, or at most minTierBytes. An extent above minTierBytes therefore grows by at least 50% with
// each rewrite, and the weights of the excluded extents increase geometrically, by a factor of about 3.
func selectSizeTier(extents []warehouse.Extent, weights extentWeights) []warehouse.Extent {
	slices.SortStableFunc(extents, func(a, b warehouse.Extent) int {
		return cmp.Compare(weights.getWeight(a), weights.getWeight(b))
	})
	var inputCount int
	var precedingWeight int64
	for i, extentInfo := range extents {
		if weights.getWeight(extentInfo) <= max(minTierBytes, 2*precedingWeight) {
			inputCount = i + 1
		}
		precedingWeight += weights.getWeight(extentInfo)
	}
	return extents[:inputCount]
}

// Extents are merged only within a class: streamClass, one snapshot, or miscClass.
//
// An extent with both snapshot rows and stream rows would overlap the LSNs of the remainder of the snapshot, so every
// later commit would have to check it for duplicates. miscClass has truncate records and all small snapshots except the
// latest, which would otherwise accumulate with a daily dump.
const (
	streamClass = ""
	miscClass   = "misc"
)

func classifyExtents(liveExtents []warehouse.Extent) map[string][]warehouse.Extent {
	classes := map[string][]warehouse.Extent{}
	snapshotSizes := map[string]int64{}
	var latestSnapshot string
	for _, extentInfo := range liveExtents {
		class := getMergeClass(extentInfo.MinLSN)
		if class != getMergeClass(extentInfo.MaxLSN) {
			class = miscClass
		}
		classes[class] = append(classes[class], extentInfo)
		if class != streamClass && class != miscClass {
			snapshotSizes[class] += extentInfo.Size
			latestSnapshot = max(latestSnapshot, class)
		}
	}
	for class, size := range snapshotSizes {
		if class != latestSnapshot && size < fullSnapshotExtentBytes {
			classes[miscClass] = append(classes[miscClass], classes[class]...)
			delete(classes, class)
		}
	}
	return classes
}

// getMergeClass returns the class of a row. The class of a snapshot row is the LSN of its snapshot.
func getMergeClass(lsn string) string {
	switch {
	case !change.IsSnapshotLSN([]byte(lsn)):
		return streamClass
	case change.IsSnapshotTruncateLSN([]byte(lsn)):
		return miscClass
	}
	return lsn[:strings.LastIndexByte(lsn, '-')]
}
