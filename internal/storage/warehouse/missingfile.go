package warehouse

import (
	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
)

// ClassifyMissingFile returns a fatal.Error if err reports an absent file for the second time on one state of the
// table, and otherwise err. The first time, a purge may have superseded that state: the caller reloads and retries.
func (h *Head) ClassifyMissingFile(err error) error {
	file := missingFile{location: catalog.GetMissingLocation(err), metadataLocation: h.metadataLocation}
	if file.location == "" {
		return err
	}
	if file == h.lastMissingFile && h.hasReloaded {
		return fatal.PrefixCause("table "+h.Name.String(),
			h.warehouse.catalog.NewMissingFileError(h.Name.Identifier(), file.location))
	}
	h.lastMissingFile = file
	h.hasReloaded = false
	return err
}

type missingFile struct {
	location         string
	metadataLocation string
}
