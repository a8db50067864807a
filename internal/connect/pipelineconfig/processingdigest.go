package pipelineconfig

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// unhashedProcessors are omitted from the processing digest.
var unhashedProcessors = []string{
	"kyma_flatten", "schema_evolve", "kyma_expand", "kyma_stop_on_error",
	"noop", "log", "metric", "sleep", "rate_limit", "split",
}

// importPattern matches a Bloblang import or from statement, and captures the file path.
var importPattern = regexp.MustCompile(`\b(?:from|import)\s+"([^"]+)"`)

// ComputeProcessingDigest returns a digest of the processors that can change a document, or "" if there are none.
// Dump records store it, and a dump is loaded again if it differs, so this algorithm is part of the stored format.
func (c Config) ComputeProcessingDigest() string {
	var descriptions []string
	for _, processors := range findValues(c.document, "processors", "processor_resources") {
		hashedProcessors := slices.DeleteFunc(slices.Clone(toList(processors)), func(processor any) bool {
			return slices.ContainsFunc(unhashedProcessors, func(name string) bool {
				return getField(processor, name) != nil
			})
		})
		if len(hashedProcessors) > 0 {
			descriptions = append(descriptions, appendImports(fmt.Sprint(hashedProcessors), ".", map[string]bool{}))
		}
	}
	if len(descriptions) == 0 {
		return ""
	}
	slices.Sort(descriptions) // findValues returns its results in random order.
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(descriptions, "\x00"))))
}

// appendImports appends to description the content of the files that it imports, recursively.
func appendImports(description, directory string, visitedPaths map[string]bool) string {
	for _, match := range importPattern.FindAllStringSubmatch(description, -1) {
		path := match[1]
		if !filepath.IsAbs(path) {
			path = filepath.Join(directory, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !visitedPaths[path] {
			visitedPaths[path] = true
			content, _ := os.ReadFile(path) // Bloblang reports an unreadable file.
			description += appendImports(string(content), filepath.Dir(path), visitedPaths)
		}
	}
	return description
}
