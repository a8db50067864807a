package maintenance

import (
	"encoding/json"
	"os"
	"time"
)

var FreeWarehouseSpace = freeWarehouseSpace

// BackdateOrphanList makes the files in the orphan list at path appear to have been found age earlier.
func BackdateOrphanList(path string, age time.Duration) error {
	var orphans orphanList
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, &orphans); err != nil {
		return err
	}
	for name := range orphans {
		orphans[name] -= int64(age.Seconds())
	}
	if content, err = json.Marshal(orphans); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// Every record goes to the temporary file, so that the tests' small tables cover the path of a large table.
func init() {
	purgeSpillConfig.MaxMemoryBytes = 0
	purgeSpillConfig.BlockBytes = 1
}

func (s *Scheduler) EvictIdleTables(maxCount int) { s.evictIdleTables(maxCount) }

// AcquireAllSlots acquires every slot of the workers, until the caller calls release.
func (s *Scheduler) AcquireAllSlots() (release func()) {
	for range cap(s.historySlots) {
		s.historySlots <- struct{}{}
		s.currentSlots <- struct{}{}
	}
	return func() {
		for range cap(s.historySlots) {
			<-s.historySlots
			<-s.currentSlots
		}
	}
}
