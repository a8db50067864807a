package objectstore

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRedactErrorRemovesSecretProperties(t *testing.T) {
	for _, property := range []string{
		"s3.secret-access-key", "s3.session-token", "glue.secret-access-key", "token", "credential",
		"header.X-Api-Key", "gcs.jsonkey", "gcs.oauth2.token", "adls.sas-token.account",
		"adls.connection-string.account", "adls.auth.shared-key.account.key",
	} {
		t.Run(property, func(t *testing.T) {
			redactor := NewRedactor(map[string]string{property: "a+b/c", "s3.region": "eu"}, "")
			err := redactor.RedactError(fmt.Errorf("a+b/c a%%2Bb%%2Fc in eu: %w", fs.ErrNotExist))
			require.EqualError(t, err, "*** *** in eu: file does not exist")
			require.ErrorIs(t, err, fs.ErrNotExist)
		})
	}
}

func TestRedactErrorRemovesURLPasswordsAndSignatures(t *testing.T) {
	properties := map[string]string{"s3.proxy-uri": "http://u:three@h"}
	redactor := NewRedactor(properties, "postgres://u:one@h/d?password=two")
	err := redactor.RedactError(errors.New(`one two three "h/a?sv=1&sig=vended"`))
	require.EqualError(t, err, `*** *** *** "h/a?sv=1&sig=***"`)
}
