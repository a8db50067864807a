package status

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseAdjustsForReportAge(t *testing.T) {
	for name, testCase := range map[string]struct {
		age           time.Duration
		host          string
		isRunning     bool
		expectedPhase Phase
		expectedLag   float64
	}{
		"recent":  {age: HeartbeatInterval, isRunning: true, expectedPhase: Streaming, expectedLag: 1},
		"overdue": {age: 2 * HeartbeatInterval, isRunning: true, expectedPhase: Errored, expectedLag: 21},
		"overdue on another host": {
			age: 2 * HeartbeatInterval, host: "other", isRunning: true, expectedPhase: Errored, expectedLag: 21,
		},
		"silent on another host": {age: time.Hour, host: "other", expectedPhase: Streaming, expectedLag: 3601},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				savedReport := NewRunning()
				savedReport.Host += testCase.host
				savedReport.UpdatedAt = time.Now().Add(-testCase.age)
				savedReport.Collections = []Collection{{Phase: Streaming, LagSeconds: new(1.0)}}
				data, err := json.Marshal(savedReport)
				require.NoError(t, err)
				report, err := Parse(data)
				require.NoError(t, err)
				assert.Equal(t, testCase.isRunning, report.Running)
				assert.Equal(t, testCase.expectedPhase, report.Collections[0].Phase)
				assert.InDelta(t, testCase.expectedLag, *report.Collections[0].LagSeconds, 0)
			})
		})
	}
}
