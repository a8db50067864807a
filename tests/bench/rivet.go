package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

type object = map[string]any

// newRivetCommand writes rivet.yaml to workload.directory, where rivet also stores its state, and returns the command.
func (b *bench) newRivetCommand(peerTool peer, workload peerWorkload) *exec.Cmd {
	const pageBytes = 32 << 20
	// The default profile pauses between batches to limit server load.
	source := object{"type": "mongo", "url": b.server.URL(workload.database), "tuning": object{"profile": "fast"}}
	rangeCount := max(workload.workerCount/len(workload.collections), 1)
	// rivet reads _id ranges in pages. Without ranges, it uses one cursor in natural order.
	if rangeCount > 1 {
		source["mongo"] = object{"page_size": pageBytes / workload.documentBytes}
	}
	var exports []object
	for _, name := range workload.collections {
		export := object{
			"name": name, "table": name, "mode": "full", "parallel": rangeCount, "format": "parquet",
			"compression":       "zstd",
			"compression_level": 1,
			"destination":       object{"type": "local", "path": filepath.Join(workload.directory, name)},
		}
		if workload.op != "" {
			export["mode"] = "cdc"
			export["cdc"] = object{"checkpoint": filepath.Join(workload.directory, "checkpoint"), "until_current": true}
		}
		exports = append(exports, export)
	}
	configPath := filepath.Join(workload.directory, "rivet.yaml")
	configJSON, err := json.Marshal(object{
		"source": source, "exports": exports, "parallel_exports": workload.workerCount > 1 && len(exports) > 1,
	})
	cmd := b.newCommand(peerTool.getInstallPath("bin/rivet"), "run", "--no-notify", "--config", configPath)
	cmd.Err = errors.Join(cmd.Err, err, os.MkdirAll(workload.directory, 0o700),
		os.WriteFile(configPath, configJSON, 0o600))
	return cmd
}
