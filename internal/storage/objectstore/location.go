package objectstore

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// IsLocal reports whether location has the file scheme.
func IsLocal(location string) bool { return strings.HasPrefix(location, "file:") }

// ParseLocalPath returns the path of a location that has the file scheme.
func ParseLocalPath(location string) (string, error) {
	parsedURL, err := url.Parse(location)
	if err != nil {
		return "", err
	}
	return filepath.FromSlash(parsedURL.Path), nil
}

// FormatLocation returns the Iceberg location of a local path.
//
// Other engines read a location literally, and iceberg-go parses it as a URL. Both interpret a path without %, # or ?
// in the same way, so such a path is not percent-encoded.
func FormatLocation(path string) string {
	if strings.ContainsAny(path, "%#?") || strings.ContainsFunc(path, unicode.IsControl) || !utf8.ValidString(path) {
		return FormatFileURL(path)
	}
	return "file://" + filepath.ToSlash(path)
}

// FormatFileURL returns the percent-encoded URL of a local path.
func FormatFileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(path)}).String()
}

// IsSameLocation reports whether a and b name one file or directory. Local paths can differ by symbolic links.
func IsSameLocation(a, b string) bool {
	if a == b || !IsLocal(a) || !IsLocal(b) {
		return a == b
	}
	statLocation := func(location string) (os.FileInfo, error) {
		localPath, _ := ParseLocalPath(location)
		return os.Stat(localPath)
	}
	infoA, errA := statLocation(a)
	infoB, errB := statLocation(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// SplitTableDirectory splits the location of a table into the root of its warehouse and its last two path segments.
func SplitTableDirectory(directory string) (root, relativePath string) {
	parent, name, _ := strings.CutLast(strings.TrimRight(directory, "/"), "/")
	root, parentName, _ := strings.CutLast(parent, "/")
	return root, parentName + "/" + name
}

// IsTableInRoot reports whether the location directory is two levels below root.
func IsTableInRoot(directory, root string) bool {
	_, relativePath := SplitTableDirectory(directory)
	return IsSameLocation(directory, root+"/"+relativePath)
}
