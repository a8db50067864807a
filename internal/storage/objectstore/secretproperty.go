package objectstore

// IsSecretProperty reports whether a Redactor removes the value of a property, or a part of it, from errors.
func IsSecretProperty(name, value string) bool {
	return len(NewRedactor(map[string]string{name: value}, "").secrets) > 0
}
