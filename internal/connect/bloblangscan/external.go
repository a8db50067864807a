package bloblangscan

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// addExternalValue records the current result of the call to env, file or file_rel at index, if its argument is static.
func (s *readScanner) addExternalValue(index int) {
	argument, isStatic := s.resolveArgument(index)
	if !isStatic {
		return
	}
	var value string
	var exists bool
	switch function := s.getLexeme(index); {
	case function == "env":
		value, exists = os.LookupEnv(argument)
	case function == "file_rel" && !filepath.IsAbs(argument):
		value, exists = readRegularFile(filepath.Join(s.directory, argument))
	default:
		value, exists = readRegularFile(argument)
	}
	s.usage.ExternalValues = append(s.usage.ExternalValues, fmt.Sprintf("%t:%x", exists, sha256.Sum256([]byte(value))))
}

// resolveArgument returns the name or path argument of the call at index, if it is a string literal or env() of one.
func (s *readScanner) resolveArgument(index int) (argument string, isStatic bool) {
	argumentIndex := index + 2
	if s.getLexeme(argumentIndex) == "no_cache" && s.getLexeme(argumentIndex+3) == "," {
		argumentIndex += 4
	}
	if s.getLexeme(argumentIndex+1) == ":" {
		argumentIndex += 2
	}
	if s.getLexeme(argumentIndex) == "env" && s.getLexeme(argumentIndex+1) == "(" {
		name, isNameStatic := s.resolveArgument(argumentIndex)
		return os.Getenv(name), isNameStatic
	}
	if nextLexeme := s.getLexeme(argumentIndex + 1); s.getToken(argumentIndex).kind != stringToken ||
		(nextLexeme != ")" && nextLexeme != ",") {
		return "", false
	}
	if rawLiteral, isRaw := strings.CutPrefix(s.getLexeme(argumentIndex), `"""`); isRaw {
		return strings.TrimSuffix(rawLiteral, `"""`), true
	}
	argument, err := strconv.Unquote(s.getLexeme(argumentIndex))
	return argument, err == nil
}

// readRegularFile skips pipes and devices, since reading one would consume the data that the mapping expects.
func readRegularFile(path string) (content string, exists bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	fileContent, err := os.ReadFile(path) // Bloblang reports the error.
	return string(fileContent), err == nil
}
