package bloblangscan

import (
	"slices"
	"strconv"
	"strings"
)

// MetadataAssignment is a statement that assigns metadata.
type MetadataAssignment struct {
	// Key is AnyKey if the statement assigns all metadata.
	Key string
	// Reads has the Payload and the ReadKeys of the assigned value, of its variables and of the conditions of the if
	// statement that contains the assignment. Its Tokens are those of the value and of its variables.
	Reads Usage
}

func (u *Usage) mergeReads(other Usage) {
	u.Payload = max(u.Payload, other.Payload)
	u.ReadKeys = slices.Compact(slices.Sorted(slices.Values(slices.Concat(u.ReadKeys, other.ReadKeys))))
	u.Tokens = slices.Compact(slices.Sorted(slices.Values(slices.Concat(u.Tokens, other.Tokens))))
}

// assignmentScanner attributes the reads of one source text to its statements.
type assignmentScanner struct {
	readScanner
	// mappingUsage is the Usage of the entire mapping, including its imports.
	mappingUsage Usage
	// variableReads holds the reads of every preceding assignment to each variable.
	variableReads map[string]Usage
}

// findMetadataAssignments returns the assignments in source, which is a part of the mapping with the given Usage.
func findMetadataAssignments(source, directory string, mappingUsage Usage) (assignments []MetadataAssignment) {
	tokens, _ := tokenizeSource(source)
	scanner := assignmentScanner{
		readScanner:   readScanner{tokens: tokens, scopes: []bracketScope{{startIndex: -1}}, directory: directory},
		mappingUsage:  mappingUsage,
		variableReads: map[string]Usage{},
	}
	var conditionReads Usage
	for index := 0; index < len(tokens); {
		if len(scanner.scopes) == 1 && scanner.startsStatement(index) {
			conditionReads = Usage{}
		}
		targetLength := scanner.measureAssignmentTarget(index)
		if tokens[index].kind != identifierToken || targetLength == 0 {
			index = scanner.addTokenReads(index, &conditionReads)
			continue
		}
		keyword := tokens[index].lexeme
		name := AnyKey
		if scanner.startsOperand(index + 1) {
			name = unquoteName(tokens[index+1].lexeme)
		}
		reads := Usage{Payload: conditionReads.Payload, ReadKeys: slices.Clone(conditionReads.ReadKeys)}
		index = scanner.addValueReads(index+targetLength+1, &reads)
		switch {
		case keyword == "let":
			reads.mergeReads(scanner.variableReads[name])
			scanner.variableReads[name] = reads
		case keyword == "meta" && targetLength <= 2: // A longer target, such as meta.a, is a field.
			assignments = append(assignments, MetadataAssignment{Key: name, Reads: reads})
		}
	}
	return assignments
}

func unquoteName(lexeme string) string {
	if name, err := strconv.Unquote(lexeme); err == nil {
		return name
	}
	return lexeme
}

// startsStatement reports whether the token at index starts a statement, and does not continue an expression.
func (s *assignmentScanner) startsStatement(index int) bool {
	token := s.getToken(index)
	if !token.startsLine || token.kind != identifierToken {
		return false
	}
	previousToken := s.getToken(index - 1)
	expectsOperand := slices.Contains([]string{"if", "else", "match"}, previousToken.lexeme) ||
		(previousToken.kind == operatorToken && previousToken.getDepthChange() >= 0)
	return s.measureAssignmentTarget(index) > 0 || (!expectsOperand && token.lexeme != "else")
}

// addValueReads adds the reads of the assigned value at index to reads, and returns the index after the value.
func (s *assignmentScanner) addValueReads(index int, reads *Usage) int {
	depth := len(s.scopes)
	for index < len(s.tokens) {
		if len(s.scopes) == depth && (s.tokens[index].getDepthChange() < 0 || s.startsStatement(index)) {
			break
		}
		reads.Tokens = append(reads.Tokens, s.getLexeme(index))
		index = s.addTokenReads(index, reads)
	}
	return index
}

// addTokenReads adds the reads of the token at index to reads, and returns the index of the next token to scan.
func (s *assignmentScanner) addTokenReads(index int, reads *Usage) int {
	token := s.tokens[index]
	isCall := s.getLexeme(index+1) == "("
	switch {
	case token.kind == variableToken:
		reads.mergeReads(s.variableReads[strings.TrimPrefix(token.lexeme, "$")])
	case token.lexeme == "var" && isCall:
		for _, variableReads := range s.variableReads {
			reads.mergeReads(variableReads)
		}
	case token.lexeme == "apply" && isCall:
		// In a named map, this is the receiver of apply, so only json and content read the payload.
		reads.mergeReads(Usage{ReadKeys: s.mappingUsage.ReadKeys})
		if slices.Contains(s.mappingUsage.Tokens, "json") || slices.Contains(s.mappingUsage.Tokens, "content") {
			reads.mergeReads(Usage{Payload: s.mappingUsage.Payload})
		}
	}
	s.usage = reads
	return index + 1 + s.scanToken(index)
}
