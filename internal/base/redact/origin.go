package redact

import (
	"hash/maphash"
	"sync"
)

// maxOrigins exceeds the number of messages that are in flight by default.
const maxOrigins = 1 << 17

// originRegistry maps the hash of an error's text to the config path of the processor that returned it.
var originRegistry = struct {
	sync.Mutex
	seed  maphash.Seed
	paths map[uint64]string
}{seed: maphash.MakeSeed(), paths: map[uint64]string{}}

// RecordOrigin makes Error name the processor at configPath for err. Some built-in processors, such as jq, do not
// annotate a message's error, so the config path is available only from their logger.
func RecordOrigin(err error, configPath string) {
	hash := maphash.String(originRegistry.seed, err.Error())
	originRegistry.Lock()
	defer originRegistry.Unlock()
	if len(originRegistry.paths) >= maxOrigins {
		clear(originRegistry.paths)
	}
	originRegistry.paths[hash] = "at " + configPath
}

// findOrigin returns the description that RecordOrigin stored for err, or "".
func findOrigin(err error) string {
	hash := maphash.String(originRegistry.seed, err.Error())
	originRegistry.Lock()
	defer originRegistry.Unlock()
	return originRegistry.paths[hash]
}
