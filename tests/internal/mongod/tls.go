package mongod

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// CertificateAuthority is a temporary certificate authority.
type CertificateAuthority struct {
	// CertificatePath is the PEM file of the authority's own certificate.
	CertificatePath string

	directory   string
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewCertificateAuthority returns an authority that writes its PEM files to directory.
func NewCertificateAuthority(directory string) (authority *CertificateAuthority, err error) {
	authority = &CertificateAuthority{directory: directory}
	authority.CertificatePath, err = authority.signAndWrite(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	return authority, err
}

// IssueCertificate writes a PEM file with a private key and a certificate for 127.0.0.1, and returns its path. The
// certificate's subject is CN=name,O=name.
func (a *CertificateAuthority) IssueCertificate(name string) (string, error) {
	return a.signAndWrite(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{name}},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	})
}

func (a *CertificateAuthority) signAndWrite(template *x509.Certificate) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().AddDate(1, 0, 0)
	if template.IsCA {
		a.certificate = template
		a.key = key
	}
	certificateDER, signErr := x509.CreateCertificate(rand.Reader, template, a.certificate, &key.PublicKey, a.key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	pemBytes := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER})
	if !template.IsCA {
		pemBytes = append(pemBytes, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})...)
	}
	path := filepath.Join(a.directory, template.Subject.CommonName+".pem")
	return path, errors.Join(signErr, keyErr, os.WriteFile(path, pemBytes, 0o600))
}

// StartSecuredReplicaSet starts a replica set of one member that requires TLS and authentication. Its Client is logged
// in as root.
func StartSecuredReplicaSet(name string, authority *CertificateAuthority) (*Server, error) {
	certificate, issueErr := authority.IssueCertificate("server")
	rootPEM, readErr := os.ReadFile(authority.CertificatePath)
	keyFile := filepath.Join(authority.directory, "keyfile")
	if err := errors.Join(issueErr, readErr, os.WriteFile(keyFile, []byte(rand.Text()), 0o600)); err != nil {
		return nil, err
	}
	server := &Server{tlsConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}}
	server.tlsConfig.RootCAs.AppendCertsFromPEM(rootPEM)
	_, err := server.startSingleMemberSet(name, []string{
		"--keyFile", keyFile, "--tlsMode", "requireTLS", "--tlsCertificateKeyFile", certificate,
		"--tlsCAFile", authority.CertificatePath, "--tlsAllowConnectionsWithoutCertificates",
	})
	if err != nil {
		return nil, err
	}
	if err := server.CreateRootUserAndLogIn(); err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}
