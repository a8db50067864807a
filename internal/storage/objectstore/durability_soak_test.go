//go:build soak

package objectstore_test

import "testing"

func TestSoakPipelineRecoversFromEachErrorAtEachOperation(t *testing.T) {
	testFileOperationErrors(t, 1, 1)
}

func TestSoakBackupPowerFailureAtEachOperation(t *testing.T) { testBackupPowerFailures(t, 1) }
