package mapping

import (
	"errors"
	"regexp"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/connect/bloblangscan"
)

// Script is the result of a static analysis of the source of a Bloblang mapping.
type Script struct {
	source      string
	identifiers map[string]bool
	// accessesOnlyByName is true if the mapping accesses top-level fields only by literal names. The other fields are
	// then not decoded. Decoding them makes the mapping of config/mask.yaml take 22% more CPU time on a dump of
	// 500-byte documents.
	accessesOnlyByName bool
	// readsMetadata is true if the mapping may read a message's metadata. Writing it for each change makes the mapping
	// of config/mask.yaml take a fifth more CPU time.
	readsMetadata bool
}

var (
	identifierPattern         = regexp.MustCompile(`\w+`)
	metadataAssignmentPattern = regexp.MustCompile(`(?m)(^|\{)\s*meta(\s+("[^"]*"|\w+))?\s+=\s`)
	// passthroughPattern matches the statements that assign the document to root without reading its fields.
	passthroughPattern = regexp.MustCompile(`(?m)^[ \t]*root = (?:this(?:\.without\([\w., "]+\))?` +
		`|(if [^{}\n]*)\{ this \}(?: else \{ deleted\(\) \})?)[ \t\r]*$`)
	// namedAccessPattern matches a field of this or root, and an assignment to root.
	namedAccessPattern = regexp.MustCompile(`(?m)\b(?:this|root)\.\w+([^\w(]|$)|^[ \t]*root[ \t]+=[ \t]`)
	// dynamicAccessPattern matches any other syntax that can read an entire document, or that escapes a key.
	dynamicAccessPattern = regexp.MustCompile(
		`(?m)\b(this|root|json|content|import|from|map)\b|\bmatch\s*\{|~|\\[uUx0-7]|^\s*[.|]`)
)

// NewScript analyzes source. It rejects a mapping that would behave differently on JSON and BSON messages.
func NewScript(source string) (*Script, error) {
	script := &Script{source: source, identifiers: map[string]bool{}}
	for _, identifier := range identifierPattern.FindAllString(source, -1) {
		script.identifiers[identifier] = true
	}
	script.readsMetadata = len(bloblangscan.Analyze(source).ReadKeys) > 0
	remainingSource := passthroughPattern.ReplaceAllString(source, "x = $1")
	remainingSource = namedAccessPattern.ReplaceAllString(remainingSource, "x $1")
	script.accessesOnlyByName = !dynamicAccessPattern.MatchString(remainingSource)
	if metadataAssignmentPattern.MatchString(source) {
		return script, errors.New("mapping assigns metadata, which the changes of a BSON batch share: " +
			"assign it in a separate mutation processor")
	}
	return script, nil
}

// canAccessKey reports whether a mapping with accessesOnlyByName may access the top-level key. False positives are
// possible, and false negatives are not.
func (s *Script) canAccessKey(key string) bool {
	return key == "_id" || strings.Contains(s.source, key) || strings.ContainsFunc(key, needsEscape)
}

func needsEscape(character rune) bool {
	return character < ' ' || character == '"' || character == '\\'
}

// mentionsKey reports whether the mapping contains key as an identifier or as a string literal.
func (s *Script) mentionsKey(key string) bool {
	return s.identifiers[key] || strings.Contains(s.source, `"`+key+`"`)
}

var (
	failedLinePattern = regexp.MustCompile(`^failed assignment \(line (\d+)\)`)
	fieldPathPattern  = regexp.MustCompile("field `([^`]+)`")
)

// RedactError returns the mapping's error err without the document values that Bloblang quotes. The result contains
// only type names and text from the mapping's source.
func (s *Script) RedactError(err error) error {
	description := "the mapping failed"
	if line := failedLinePattern.FindStringSubmatch(err.Error()); line != nil {
		description += " at line " + line[1]
	}
	path := fieldPathPattern.FindStringSubmatch(err.Error())
	if path != nil && strings.Contains(s.source, strings.TrimPrefix(path[1], "this.")) {
		description += ", on " + path[1]
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if cause := redact.DescribeTypeError(err); cause != "" {
		return errors.New(description + ": " + cause)
	}
	if strings.Contains(s.source, `"`+err.Error()+`"`) { // The error is a string literal that was passed to throw.
		return errors.New(description + ": " + err.Error())
	}
	return errors.New(description + " (" + redact.Placeholder + ")")
}
