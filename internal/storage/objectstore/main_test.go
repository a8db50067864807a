package objectstore_test

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	_ = os.Setenv("AWS_MAX_ATTEMPTS", "1")
	objectstore.ReplaceLocalDisk(openSimulatedFile, makeSimulatedDirectory, removeSimulatedFile)
	interceptSQLiteVFS()
	leaktest.VerifyTestMain(m, goleak.IgnoreCurrent())
}
