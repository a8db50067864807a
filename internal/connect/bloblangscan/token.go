package bloblangscan

import (
	"regexp"
	"strings"
)

type tokenKind int

const (
	identifierToken tokenKind = iota + 1
	stringToken
	// metadataToken is @, @key or @"key".
	metadataToken
	variableToken
	operatorToken
)

type lexicalToken struct {
	kind   tokenKind
	lexeme string
	offset int
	// startsLine is true if a line break separates the token from the previous one.
	startsLine bool
}

const quotedString = `"(?:[^"\\]|\\.)*"`

// tokenPattern matches whitespace and comments in group 1, and then a token in the group after its tokenKind.
var tokenPattern = regexp.MustCompile(`(?s)\A((?:\s|#[^\n]*)*)(?:(\w+)|(""".*?"""|` + quotedString + `)` +
	`|(@(?:\w+|` + quotedString + `)?)|(\$\w+)|(==|!=|<=|>=|=>|->|&&|\|\||.)|\z)`)

// tokenizeSource returns the tokens of source before the first unmatched closing bracket, and the offset at which they
// end.
func tokenizeSource(source string) (tokens []lexicalToken, endOffset int) {
	depth := 0
	for {
		match := tokenPattern.FindStringSubmatchIndex(source[endOffset:])
		nextToken := lexicalToken{
			lexeme:     source[endOffset+match[3] : endOffset+match[1]],
			offset:     endOffset + match[3],
			startsLine: strings.Contains(source[endOffset:endOffset+match[3]], "\n"),
		}
		for kind := identifierToken; kind <= operatorToken; kind++ {
			if match[2*kind+2] >= 0 {
				nextToken.kind = kind
			}
		}
		depth += nextToken.getDepthChange()
		if nextToken.lexeme == "" || depth < 0 {
			return tokens, nextToken.offset
		}
		tokens = append(tokens, nextToken)
		endOffset += match[1]
	}
}

// getDepthChange returns 1 for an opening bracket, -1 for a closing bracket, and otherwise 0.
func (t lexicalToken) getDepthChange() int {
	switch t.lexeme {
	case "(", "[", "{":
		return 1
	case ")", "]", "}":
		return -1
	}
	return 0
}

// ExtractQueries returns the query of each ${! query } in an interpolated string.
func ExtractQueries(interpolatedString string) (queries []string) {
	for {
		_, remainder, found := strings.Cut(interpolatedString, "${!")
		if !found {
			return queries
		}
		_, endOffset := tokenizeSource(remainder)
		queries = append(queries, remainder[:endOffset])
		interpolatedString = remainder[endOffset:]
	}
}
