package tablecopy

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var (
	uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// copiedMetadataPattern matches a metadata file whose UUID has version 8, which no commit uses.
	copiedMetadataPattern = regexp.MustCompile(`/\d+-[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f-]{21}\.metadata\.json$`)
)

// IsCopiedMetadata reports whether CopyTable, and not a commit, wrote the metadata file at location.
func IsCopiedMetadata(location string) bool { return copiedMetadataPattern.MatchString(location) }

// decodeLocation returns the path of a local location, whose spelling depends on its writer, and any other unchanged.
func decodeLocation(location string) string {
	if localPath, err := objectstore.ParseLocalPath(location); err == nil && objectstore.IsLocal(location) {
		return localPath
	}
	return location
}

func joinLocation(directory, relativePath string) string {
	if objectstore.IsLocal(directory) {
		return objectstore.FormatLocation(decodeLocation(directory) + "/" + relativePath)
	}
	return directory + "/" + relativePath
}

// getRelativePath returns the path in the table's directory of the file that the source references as location. A file
// that another engine has put outside that directory gets a unique path inside it.
func (c *tableCopy) getRelativePath(location string) (relativePath string, isInside bool) {
	directory := strings.TrimRight(decodeLocation(c.recordedDirectory), "/")
	relativePath, isInside = strings.CutPrefix(decodeLocation(location), directory+"/")
	if !isInside { // An engine can spell the scheme or the root differently.
		_, tablePath := objectstore.SplitTableDirectory(directory)
		_, relativePath, isInside = strings.CutLast(decodeLocation(location), "/"+tablePath+"/")
	}
	if isInside && fs.ValidPath(relativePath) {
		return relativePath, true
	}
	digest := sha256.Sum256([]byte(location))
	return fmt.Sprintf("data/%x-%s", digest[:8], path.Base(location)), false
}

// getSourceLocation returns where the file that the source references as location is stored.
func (c *tableCopy) getSourceLocation(location string) string {
	if relativePath, isInside := c.getRelativePath(location); isInside {
		return joinLocation(c.source.Location, relativePath)
	}
	return location
}

// getTargetLocation returns the location in the target of a file that is not rewritten.
func (c *tableCopy) getTargetLocation(location string) string {
	relativePath, _ := c.getRelativePath(location)
	return joinLocation(c.target.Location, relativePath)
}

// deriveLocation replaces the UUID in the name of location, and keeps the rest, which shows the type and the owner of
// the file. It adds a UUID to a name that has none.
func deriveLocation(location string, content []byte) string {
	id := deriveUUID(location, content)
	directory, name := path.Split(location)
	if bounds := uuidPattern.FindStringIndex(name); bounds != nil {
		return directory + name[:bounds[0]] + id + name[bounds[1]:]
	}
	extension := path.Ext(name)
	return directory + strings.TrimSuffix(name, extension) + "-" + id + extension
}

// deriveUUID returns a version 8 UUID (RFC 9562) from the digest of location and content.
func deriveUUID(location string, content []byte) string {
	hasher := sha256.New()
	hasher.Write([]byte(location))
	hasher.Write(content)
	id := uuid.UUID(hasher.Sum(nil)[:16])
	id[6] = id[6]&0x0f | 0x80
	id[8] = id[8]&0x3f | 0x80
	return id.String()
}
