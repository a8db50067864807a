//go:build soak && linux

package storage

import (
	"strings"
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestWideDocumentsSoak(t *testing.T) {
	for _, format := range fixture.MessageFormats {
		for name, testCase := range map[string]struct {
			parentKey, keyFormat string
			keyCount             int
			isStreamed           bool
		}{
			"13.5 MB":            {"map", "k%020d", 500_000, false},
			"13.5 MB, streamed":  {"map", "k%020d", 500_000, true},
			"long key":           {strings.Repeat("p", 1000), "k%x", 370_000, false},
			"long key, streamed": {strings.Repeat("p", 1000), "k%x", 370_000, true},
		} {
			t.Run(format+"/"+name, func(t *testing.T) {
				env := fixture.NewOnServer(t, fixture.SharedServer)
				env.Input["format"] = format
				env.Flatten["id_maps"] = "columns"
				// A streamed document promotes no field, so the view reads each field from _kyma_dynamic.
				if testCase.isStreamed {
					env.RunUntilCaughtUp()
				}
				checkWideDocument(t, env, testCase.parentKey, testCase.keyFormat, testCase.keyCount)
			})
		}
	}
}
