package bloblangscan

import (
	"slices"
	"strconv"
	"strings"
)

// iteratingMethods evaluate a lambda on the elements of their receiver. Anywhere else, a lambda can bind the payload.
var iteratingMethods = []string{
	"all", "any", "catch", "filter", "find_all_by", "find_by", "map_each", "map_each_key", "sort_by",
}

// bracketScope is the source code between a pair of brackets.
type bracketScope struct {
	// startIndex is the index of the opening bracket.
	startIndex      int
	lambdaParameter string
}

// readScanner adds the reads of one source text to a Usage.
type readScanner struct {
	usage  *Usage
	tokens []lexicalToken
	scopes []bracketScope
	// directory is the base directory against which file_rel resolves a relative path.
	directory string
	// isPartialAssignment is true in a statement that assigns a field or metadata. There, deleted() removes only the
	// assignment's target and not the message.
	isPartialAssignment bool
}

func (u *Usage) addReads(source, directory string) {
	tokens, _ := tokenizeSource(source)
	for _, token := range tokens {
		u.Tokens = append(u.Tokens, token.lexeme)
	}
	scanner := readScanner{usage: u, tokens: tokens, scopes: []bracketScope{{startIndex: -1}}, directory: directory}
	for index := 0; index < len(tokens); index++ {
		index += scanner.scanToken(index)
	}
}

// getToken returns the zero token if index is out of range.
func (s *readScanner) getToken(index int) lexicalToken {
	if index < 0 || index >= len(s.tokens) {
		return lexicalToken{}
	}
	return s.tokens[index]
}

func (s *readScanner) getLexeme(index int) string { return s.getToken(index).lexeme }

// scanToken records the reads of the token at index, and returns the number of following tokens that it also consumed.
func (s *readScanner) scanToken(index int) int {
	switch currentToken := s.tokens[index]; {
	case currentToken.getDepthChange() > 0:
		s.scopes = append(s.scopes, bracketScope{startIndex: index})
	case currentToken.getDepthChange() < 0:
		s.scopes = s.scopes[:len(s.scopes)-1]
	case currentToken.kind == metadataToken:
		s.addKey(currentToken.lexeme[1:])
	case currentToken.lexeme == "=>":
		s.scanMatchCase(index)
	case currentToken.kind == identifierToken && s.getLexeme(index-1) == ".":
		s.scanMethod(index)
	case currentToken.kind == identifierToken:
		return s.scanIdentifier(index)
	}
	return 0
}

func (s *readScanner) addKey(key string) {
	if strings.HasPrefix(key, `"`) {
		key, _ = strconv.Unquote(key) // An error results in "", which is AnyKey.
	}
	s.usage.ReadKeys = append(s.usage.ReadKeys, key)
}

// scanMatchCase handles a match expression without a subject, which compares a constant case with the payload.
func (s *readScanner) scanMatchCase(arrowIndex int) {
	scopeStart := s.scopes[len(s.scopes)-1].startIndex
	if s.getLexeme(scopeStart-1) != "match" || s.getLexeme(arrowIndex-1) == "_" {
		return
	}
	depth := 0
	for index := arrowIndex - 1; index > scopeStart; index-- {
		currentToken := s.tokens[index]
		if currentToken.kind == metadataToken ||
			slices.Contains([]string{"meta", "metadata", "errored"}, currentToken.lexeme) {
			return
		}
		depth += currentToken.getDepthChange()
		if depth == 0 && (currentToken.startsLine || currentToken.lexeme == "," || currentToken.lexeme == "=>") {
			break
		}
	}
	s.usage.Payload = StructuredAccess
}

func (s *readScanner) scanMethod(index int) {
	if s.getLexeme(index+1) != "(" {
		return
	}
	switch s.getLexeme(index) {
	case "bloblang": // This method runs a mapping that is computed at run time, without access to the message.
		s.usage.CanDelete = true
		s.usage.IsNondeterministic = true
	case "from", "from_all":
		s.usage.IsNondeterministic = true
		s.usage.ReadsBatch = true
	}
}

// scanIdentifier scans an identifier that is neither a path segment nor a method name. Its result is that of scanToken.
func (s *readScanner) scanIdentifier(index int) int {
	identifier := s.getLexeme(index)
	nextToken := s.getToken(index + 1)
	currentScope := &s.scopes[len(s.scopes)-1]
	if tokenCount := s.measureAssignmentTarget(index); tokenCount > 0 {
		s.isPartialAssignment = identifier == "meta" || nextToken.lexeme == "."
		return tokenCount
	}
	switch {
	case identifier == "map" && s.startsOperand(index+1) && s.getLexeme(index+2) == "{":
		return 1
	case s.isKeywordOrLiteral(index):
	case nextToken.lexeme == "(":
		s.scanFunction(index)
	case nextToken.lexeme == "->" && s.isIteratorArgument(index):
		currentScope.lambdaParameter = identifier
	case nextToken.lexeme == "->":
		s.usage.Payload = StructuredAccess
	// The identifier is the name of an argument.
	case nextToken.lexeme == ":" && s.getLexeme(currentScope.startIndex) == "(":
	case slices.ContainsFunc(s.scopes,
		func(enclosingScope bracketScope) bool { return enclosingScope.lambdaParameter == identifier }):
	default: // The identifier is this, root, or a bare field name.
		s.usage.Payload = StructuredAccess
	}
	return 0
}

// measureAssignmentTarget returns the token count of the assignment target at index, or 0 if there is none.
func (s *readScanner) measureAssignmentTarget(index int) int {
	endIndex := index + 1
	if (s.getLexeme(index) == "let" || s.getLexeme(index) == "meta") && s.startsOperand(endIndex) {
		endIndex++
	}
	for s.getLexeme(endIndex) == "." {
		endIndex += 2
	}
	if s.getLexeme(endIndex) != "=" {
		return 0
	}
	return endIndex - index
}

// startsOperand reports whether the token at index starts an operand, on the line of the previous token.
func (s *readScanner) startsOperand(index int) bool {
	token := s.getToken(index)
	if token.kind == operatorToken {
		return !token.startsLine && (token.getDepthChange() > 0 || token.lexeme == "!")
	}
	return !token.startsLine && token.lexeme != ""
}

// isKeywordOrLiteral checks the context of a keyword, since Bloblang reserves none: `from == "a"` reads a field.
func (s *readScanner) isKeywordOrLiteral(index int) bool {
	switch identifier := s.getLexeme(index); identifier {
	case "true", "false", "null":
		return true
	case "_":
		return s.getLexeme(index+1) == "=>"
	case "import", "from":
		return s.getToken(index+1).kind == stringToken && s.startsOperand(index+1)
	case "if", "match":
		// In `if match { ... }`, match is a field and the block belongs to the if.
		isCondition := s.getLexeme(index+1) == "{" && !s.containsMatchCase(index+1)
		return s.startsOperand(index+1) && !isCondition
	case "else":
		return s.getLexeme(index-1) == "}" && (s.getLexeme(index+1) == "{" || s.getLexeme(index+1) == "if")
	default:
		return strings.Trim(identifier, "0123456789") == ""
	}
}

// containsMatchCase reports whether the block that opens at index directly contains a =>.
func (s *readScanner) containsMatchCase(index int) bool {
	depth := 0
	for _, token := range s.tokens[index:] {
		depth += token.getDepthChange()
		if depth == 0 || (depth == 1 && token.lexeme == "=>") {
			return depth == 1
		}
	}
	return false
}

// isIteratorArgument reports whether the lambda at index is bound to a value that comes from a method's receiver.
func (s *readScanner) isIteratorArgument(index int) bool {
	scopeStart := s.scopes[len(s.scopes)-1].startIndex
	method := s.getLexeme(scopeStart - 1)
	switch {
	case s.getLexeme(scopeStart) != "(":
		return false
	case method == ".": // The syntax is receiver.(name -> query).
		return index == scopeStart+1
	case s.getLexeme(scopeStart-2) != ".":
		return false
	case method == "fold":
		return s.getLexeme(index-1) == ","
	}
	return index == scopeStart+1 && slices.Contains(iteratingMethods, method)
}

func (s *readScanner) scanFunction(index int) {
	switch s.getLexeme(index) {
	case "env":
		s.addExternalValue(index)
	case "file", "file_rel":
		s.addExternalValue(index)
		s.usage.IsNondeterministic = true
	case "nothing", "pi", "range", "throw", "var":
	case "deleted":
		s.usage.CanDelete = s.usage.CanDelete || !s.isPartialAssignment
	case "error", "errored", "error_source_label", "error_source_name", "error_source_path":
		s.usage.ReadsError = true
	case "meta", "metadata", "root_meta":
		key := AnyKey
		if s.getToken(index+2).kind == stringToken && s.getLexeme(index+3) == ")" {
			key = s.getLexeme(index + 2)
		}
		s.addKey(key)
	case "batch_index", "batch_size":
		s.usage.IsNondeterministic = true
		s.usage.ReadsBatch = true
	case "count", "counter", "hostname", "ksuid", "nanoid", "now",
		"random_int", "timestamp_unix", "timestamp_unix_micro", "timestamp_unix_milli", "timestamp_unix_nano",
		"tracing_id", "tracing_span", "uuid_v4", "uuid_v7":
		s.usage.IsNondeterministic = true
	case "content":
		s.usage.Payload = max(s.usage.Payload, BytesAccess)
	default:
		s.usage.Payload = StructuredAccess
	}
}
