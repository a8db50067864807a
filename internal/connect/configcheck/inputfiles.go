package configcheck

import (
	"errors"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// CheckInputFiles returns the errors with which the run command would stop when a built-in input opens its files.
func CheckInputFiles(config pipelineconfig.Config) error {
	var errs []error
	for _, input := range config.UsedComponents().Filter(pipelineconfig.InputKind, "file", "csv") {
		var fields struct {
			Paths []string `yaml:"paths"`
		}
		if err := input.DecodeFields(&fields); err != nil {
			return err
		}
		paths, err := service.Globs(service.OSFS(), fields.Paths...)
		errs = append(errs, err)
		for _, path := range paths {
			file, err := os.Open(path)
			if err == nil {
				err = file.Close()
			}
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fatal.New(fatal.InputFailed, fmt.Errorf("file: %w", err),
			"Check the paths field, and the files' permissions.")
	}
	return nil
}
