package maintenance

import (
	"cmp"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// A data file is rewritten once maxDeletedFraction of its rows are deleted, which copies four live rows for each
	// deleted one. A fullMerge uses maxFullMergeDeletedFraction.
	maxDeletedFraction          = 0.2
	maxFullMergeDeletedFraction = 0.05
	// A data file whose live rows have at least fullDataFileBytes belongs to no size tier.
	fullDataFileBytes = materializer.TargetFileBytes / 2
	maxDataFileBytes  = materializer.TargetFileBytes + fullDataFileBytes
)

// planRewrite returns the data files of a current-state table to replace with one file for each of their partitions, or
// nil if no rewrite is due. One rewrite covers many partitions, because its commit costs more than a small file.
func planRewrite(files []*warehouse.DataFile, weights extentWeights, mode mergeMode) (inputs []*warehouse.DataFile) {
	var totalBytes int64
	for _, partitionFiles := range groupByPartition(files) {
		partitionInputs := planPartitionRewrite(partitionFiles, weights, mode)
		for _, file := range partitionInputs {
			totalBytes += file.EstimateLiveBytes(weights.getWeight(file.Extent))
		}
		inputs = append(inputs, partitionInputs...)
		if totalBytes >= targetMergeBytes || len(inputs) >= maxMergeInputs {
			break
		}
	}
	return inputs
}

// groupByPartition returns the files of each partition. Those with the most files come first, so that none is starved.
func groupByPartition(files []*warehouse.DataFile) (groups [][]*warehouse.DataFile) {
	indexesByKey := map[string]int{}
	for _, file := range files {
		index, ok := indexesByKey[file.Partition.Key]
		if !ok {
			index = len(groups)
			indexesByKey[file.Partition.Key] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], file)
	}
	slices.SortStableFunc(groups, func(a, b []*warehouse.DataFile) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

// planPartitionRewrite returns those files of one partition to replace with one file, or nil.
func planPartitionRewrite(files []*warehouse.DataFile, weights extentWeights, mode mergeMode) []*warehouse.DataFile {
	if inputs := planDataFileMerge(files, weights, mode); inputs != nil {
		return inputs
	}
	files = slices.SortedStableFunc(slices.Values(files), func(a, b *warehouse.DataFile) int {
		return cmp.Compare(b.GetDeletedFraction(), a.GetDeletedFraction())
	})
	firstIndex := slices.IndexFunc(files, func(file *warehouse.DataFile) bool { return hasExcessDeletes(file, mode) })
	if firstIndex < 0 {
		return nil
	}
	// Each rewrite shrinks a file, so it is combined with others that would soon be rewritten too.
	inputs := []*warehouse.DataFile{files[firstIndex]}
	totalBytes := inputs[0].EstimateLiveBytes(weights.getWeight(inputs[0].Extent))
	for _, file := range files[firstIndex+1:] {
		liveBytes := file.EstimateLiveBytes(weights.getWeight(file.Extent))
		if file.GetDeletedFraction() >= maxDeletedFraction/2 && totalBytes+liveBytes <= maxDataFileBytes {
			inputs = append(inputs, file)
			totalBytes += liveBytes
		}
	}
	return inputs
}

func hasExcessDeletes(file *warehouse.DataFile, mode mergeMode) bool {
	switch {
	case mode == fullMerge:
		return file.DeletedCount > 0 &&
			(file.Size < fullDataFileBytes || file.GetDeletedFraction() >= maxFullMergeDeletedFraction)
	case mode == incrementalMerge && file.Size < minTierBytes: // One of the next merges includes it.
		return false
	}
	return file.GetDeletedFraction() >= maxDeletedFraction
}

// planDataFileMerge applies the size tiers of a history to the live rows of files.
func planDataFileMerge(files []*warehouse.DataFile, weights extentWeights, mode mergeMode) []*warehouse.DataFile {
	var candidates []warehouse.Extent
	filesByLocation := map[string]*warehouse.DataFile{}
	for _, file := range files {
		liveExtent := file.Extent
		liveExtent.Size = file.EstimateLiveBytes(weights.getWeight(file.Extent))
		if liveExtent.Size < fullDataFileBytes {
			candidates = append(candidates, liveExtent)
			filesByLocation[file.Location] = file
		}
	}
	extents, totalWeight := selectMergeCandidates(candidates, nil, mode)
	var inputs []*warehouse.DataFile
	for _, extentInfo := range extents {
		inputs = append(inputs, filesByLocation[extentInfo.Location])
	}
	minInputCount := 2
	if mode == incrementalMerge && totalWeight < targetMergeBytes {
		// Each commit writes a delete file for each file that it updates, so those are merged earlier.
		isUpdated := slices.ContainsFunc(inputs, func(file *warehouse.DataFile) bool { return file.DeletedCount > 0 })
		minInputCount = minSmallMergeInputs
		if totalWeight > smallMergeBytes && !isUpdated {
			minInputCount = minLargeMergeInputs
		}
	}
	if len(inputs) < minInputCount {
		return nil
	}
	return inputs
}

// estimateRewrittenFiles estimates the files that remain after a fullMerge of files.
func estimateRewrittenFiles(files []*warehouse.DataFile) (remainingFiles []*warehouse.DataFile) {
	for _, partitionFiles := range groupByPartition(files) {
		remainingFiles = append(remainingFiles, estimatePartitionFiles(partitionFiles)...)
	}
	return remainingFiles
}

func estimatePartitionFiles(files []*warehouse.DataFile) []*warehouse.DataFile {
	for {
		inputs := planPartitionRewrite(files, nil, fullMerge)
		if inputs == nil {
			return files
		}
		output := &warehouse.DataFile{Extent: warehouse.Extent{Location: inputs[0].Location}}
		for _, file := range inputs {
			output.Size += file.EstimateLiveBytes(file.Size)
			output.RowCount += file.RowCount - file.DeletedCount
		}
		isInput := func(file *warehouse.DataFile) bool { return slices.Contains(inputs, file) }
		files = append(slices.DeleteFunc(slices.Clone(files), isInput), output)
	}
}
