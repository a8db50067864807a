//go:build soak

package aging

import "testing"

func TestSoakLowRateDiskUsageIsBounded(t *testing.T) { checkLowRateUsage(t, 49) }
