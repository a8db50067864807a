package client

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFormatRedactedURLRemovesSecrets(t *testing.T) {
	for name, testCase := range map[string]struct{ url, expected string }{
		"no secret":     {"mongodb://h", "mongodb://h/"},
		"password":      {"mongodb+srv://u:secret@h/db?w=1", "mongodb+srv://u@h/db?w=1"},
		"interpolation": {"mongodb://h/?appName=${HOME}", "mongodb://h/?appName=%24{HOME}"},
		"proxy password": {
			"mongodb://h/?PROXYPASSWORD=secret;a=",
			"mongodb://h/?PROXYPASSWORD=${MONGO_PROXY_PASSWORD};a=",
		},
		"key password": {
			"mongodb://h/?w=1&tlsCertificateKeyFilePassword=secret&a=b",
			"mongodb://h/?w=1&tlsCertificateKeyFilePassword=${MONGO_KEY_PASSWORD}&a=b",
		},
		"session token": {
			"mongodb://u:secret@h/?authMechanismProperties=AWS_SESSION_TOKEN:secret",
			"mongodb://u@h/?authMechanismProperties=AWS_SESSION_TOKEN:${MONGO_SESSION_TOKEN}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			address, err := ParseAddress(testCase.url, "", TLSAuto, 1)
			require.NoError(t, err)
			actual, variables := address.FormatRedactedURL()
			assert.Equal(t, testCase.expected, actual)
			for _, variable := range variables {
				assert.Contains(t, actual, "${"+variable+"}")
			}
		})
	}
}
