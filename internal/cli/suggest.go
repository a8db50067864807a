package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// printKeySuggestions prints spelling suggestions for the unknown keys of the config files in args. Benthos reports
// only that a key is not recognized.
func printKeySuggestions(args []string) {
	paths := slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		return !strings.HasSuffix(arg, ".yaml") && !strings.HasSuffix(arg, ".yml")
	})
	if len(paths) == 0 && (len(args) == 0 || args[0] == "run" || args[0] == "doctor") {
		paths = []string{defaultConfigPath}
	}
	for _, path := range paths {
		config, _ := pipelineconfig.Read(path)
		for _, hint := range config.SuggestKeyCorrections() {
			fmt.Fprintf(os.Stderr, "%s: %s\n", path, hint)
		}
	}
}
