package tablecheck

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
)

// IgnoreCurrent excludes the goroutines that libraries start at import.
func TestMain(m *testing.M) { leaktest.VerifyTestMain(m, goleak.IgnoreCurrent()) }
