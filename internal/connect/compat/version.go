package compat

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"sync"

	"golang.org/x/mod/semver"
)

// From firstFaultyVersion until firstFixedVersion, a batch processor gives each message that it returns the context of
// the input message with the same index. After a filter or a split, a nack or a Kafka offset then belongs to another
// message.
const (
	firstFaultyVersion = "v4.64.0"
	firstFixedVersion  = "v4.86.0"
)

// CheckBenthosVersion returns an error if this binary is linked with a release of Benthos that can lose changes.
var CheckBenthosVersion = sync.OnceValue(func() error {
	buildInfo, hasBuildInfo := debug.ReadBuildInfo()
	if !hasBuildInfo {
		return nil
	}
	return checkModules(buildInfo.Deps)
})

func checkModules(modules []*debug.Module) error {
	for _, module := range modules {
		// A replacement that is a local directory has no valid version, which compares as less than every release.
		version := cmp.Or(module.Replace, module).Version
		if module.Path == benthosModule &&
			semver.Compare(version, firstFaultyVersion) >= 0 && semver.Compare(version, firstFixedVersion) < 0 {
			return fmt.Errorf("this binary has Benthos %s, which acknowledges the wrong message after a processor "+
				"filters or splits a batch, and so can lose changes: build it with %s v4.60.0", version, benthosModule)
		}
	}
	return nil
}
