package objectstore

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	secretPropertyPattern = regexp.MustCompile(
		`(?i)secret|token($|\.)|credential|password|(json|\.)key$|connection-string|^header\.`)
	// signedQueryPattern matches the credentials in the query of a URL, including those that a catalog has vended.
	signedQueryPattern = regexp.MustCompile(
		`(?i)([?&](?:sig|x-amz-signature|x-amz-security-token|access_token)=)[^&\s"]+`)
)

// Redactor removes the secrets of a config from errors. SDK errors contain URLs, and server errors contain the
// rejected credentials.
type Redactor struct {
	// secrets is sorted by descending length, so that a secret is replaced before any substring of it.
	secrets []string
}

// NewRedactor returns a Redactor for the secrets in properties and the passwords in catalogURL.
func NewRedactor(properties map[string]string, catalogURL string) Redactor {
	var secrets []string
	for name, value := range properties {
		if secretPropertyPattern.MatchString(name) {
			// An error may contain only the last part of "client:secret" or "Bearer token".
			secrets = append(secrets, value, value[strings.LastIndexAny(value, ": ")+1:])
		} else {
			secrets = append(secrets, extractPasswords(value)...)
		}
	}
	secrets = append(secrets, extractPasswords(catalogURL)...)
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
	for _, secret := range secrets {
		secrets = append(secrets, url.QueryEscape(secret))
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return Redactor{secrets: secrets}
}

func extractPasswords(rawURL string) []string {
	parsedURL, err := url.Parse(rawURL)
	if err != nil {
		return nil
	}
	password, _ := parsedURL.User.Password()
	query := parsedURL.Query()
	return []string{password, query.Get("password"), query.Get("sslpassword")}
}

// RedactError returns an error that wraps err and has no secret in its message. It returns err if that has none.
func (r Redactor) RedactError(err error) error {
	if err == nil {
		return nil
	}
	message := err.Error()
	for _, secret := range r.secrets {
		message = strings.ReplaceAll(message, secret, "***")
	}
	message = signedQueryPattern.ReplaceAllString(message, "$1***")
	if message == err.Error() {
		return err
	}
	return &redactedError{message: message, cause: err}
}

type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }
