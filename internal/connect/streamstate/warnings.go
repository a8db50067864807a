package streamstate

import "github.com/redpanda-data/benthos/v4/public/service"

// maxWarnings limits the memory and the log volume for documents that use IDs as field names.
const maxWarnings = 1000

type fieldID struct{ namespace, name string }

// WarnUnsupportedValue logs, once for each field, that the field has a value that no column type can represent.
// description names the kind of value, and never the value itself.
func (p *Pipeline) WarnUnsupportedValue(logger *service.Logger, namespace, fieldName, description string) {
	field := fieldID{namespace: namespace, name: fieldName}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.warnedFields[field] && len(p.warnedFields) < maxWarnings {
		p.warnedFields[field] = true
		logger.Warnf("Field %q of %s holds %s, which is kept exactly, as JSON.", fieldName, namespace, description)
	}
}
