package kafka

import (
	"errors"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
)

var saslMechanisms = []string{"none", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}

// NewClusterFields returns the config fields that the input and the output share.
func NewClusterFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringListField("addresses").
			Description("The seed brokers, as `host:port`. An item may be a comma-separated list."),
		service.NewTLSToggledField("tls"),
		service.NewObjectField("sasl",
			service.NewStringEnumField("mechanism", saslMechanisms...).Default(saslMechanisms[0]).
				Description("The SASL mechanism."),
			service.NewStringField("user").Default("").Description("The user, for PLAIN and SCRAM."),
			service.NewStringField("password").Default("").Secret().Description("The password, for PLAIN and SCRAM."),
			service.NewStringField("access_token").Default("").Secret().
				Description("The token, for OAUTHBEARER. The token is not refreshed."),
		).Description("SASL authentication: `mechanism` (" + strings.Join(saslMechanisms, ", ") + "), and either " +
			"`user` and `password`, or `access_token`. Secrets are never logged."),
		service.NewStringField("client_id").Default("kyma-connect").
			Description("The client ID that is sent to the brokers."),
	}
}

// ParseCluster reads the fields of NewClusterFields. stopPipeline is called with a fatal error that the client
// encounters in the background.
func ParseCluster(
	reader *fields.Reader, component Component, logger *service.Logger, stopPipeline func(error),
) (*Cluster, error) {
	cluster := &Cluster{
		component:    component,
		addresses:    SplitCommaLists(reader.ReadStringList("addresses")),
		options:      []kgo.Opt{kgo.ClientID(reader.ReadString("client_id"))},
		logger:       logger,
		stopPipeline: stopPipeline,
	}
	for _, address := range cluster.addresses {
		if strings.ContainsAny(address, "/@") { // The error omits the address, which may contain a password.
			return nil, errors.New("addresses contains a URL: use host:port, and set the other options in tls and sasl")
		}
	}
	if len(cluster.addresses) == 0 {
		return nil, errors.New("addresses is empty: specify a broker, as in [localhost:9092]")
	}
	tlsConfig, isTLSEnabled, err := reader.Config.FieldTLSToggled("tls")
	switch {
	case err != nil:
		return nil, err
	case isTLSEnabled && tlsConfig != nil:
		cluster.options = append(cluster.options, kgo.DialTLSConfig(tlsConfig))
	case isTLSEnabled:
		cluster.options = append(cluster.options, kgo.DialTLS())
	}
	mechanism, err := parseSASLMechanism(&fields.Reader{Config: reader.Config.Namespace("sasl")})
	if mechanism != nil {
		cluster.options = append(cluster.options, kgo.SASL(mechanism))
		if !isTLSEnabled && !strings.HasPrefix(mechanism.Name(), "SCRAM") {
			logger.Warnf("SASL %s without TLS sends the secret in the clear. Set tls.enabled, or use SCRAM.",
				mechanism.Name())
		}
	}
	return cluster, err
}

func parseSASLMechanism(reader *fields.Reader) (sasl.Mechanism, error) {
	name := reader.ReadEnum("mechanism", saslMechanisms...)
	user := reader.ReadString("user")
	password := reader.ReadString("password")
	token := reader.ReadString("access_token")
	switch {
	case reader.Err != nil:
		return nil, reader.Err
	case name == "none" && user+password+token != "":
		return nil, errors.New("sasl has credentials but no mechanism: set sasl.mechanism to one of " +
			strings.Join(saslMechanisms[1:], ", "))
	case name == "none":
		return nil, nil
	case name == "OAUTHBEARER" && token == "":
		return nil, errors.New("sasl.access_token is empty, and OAUTHBEARER needs it")
	case name == "OAUTHBEARER":
		return oauth.Auth{Token: token}.AsMechanism(), nil
	case user == "" || password == "":
		return nil, errors.New("sasl.user or sasl.password is empty, and " + name + " needs both")
	case name == "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case name == "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	default:
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	}
}

// SplitCommaLists splits each of items at commas and whitespace, so that one environment variable can supply a list.
func SplitCommaLists(items []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(items, " "), ",", " "))
}
