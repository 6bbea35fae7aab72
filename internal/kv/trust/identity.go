package trust

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/internal/base/privatefile"
)

// ServerName is in every certificate, so that a member can be verified at whichever address it is reached.
const ServerName = "tenure"

var (
	notBefore = time.Date(1970, 1, 2, 0, 0, 0, 0, time.UTC)
	notAfter  = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

	errOtherSecret = errors.New("it has another cluster secret: give both sides the same secret file")
)

// IsMismatch reports whether a connection has failed because its two ends share no secret.
func IsMismatch(err error) bool {
	alert, isNetwork := errors.AsType[*net.OpError](err)
	return errors.Is(err, errOtherSecret) || isNetwork && alert.Op == "remote error"
}

// An Identity is a certificate, and the authorities that its holder trusts.
type Identity struct {
	certificate tls.Certificate
	authorities []*x509.Certificate
}

// Identity signs a new certificate, which is also valid for the given host names and addresses.
func (s Secrets) Identity(hosts ...string) (*Identity, error) {
	id := &Identity{}
	var signer ed25519.PrivateKey
	for i, secret := range s {
		authority, key, err := authorityOf(secret)
		if err != nil {
			return nil, err
		}
		id.authorities = append(id.authorities, authority)
		if i == 0 {
			signer = key
		}
	}

	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: ServerName},
		NotBefore:   notBefore,
		NotAfter:    notAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append(hosts, ServerName, "localhost", "127.0.0.1", "::1") {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if host != "" {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, id.authorities[0], public, signer)
	id.certificate = tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}
	return id, err
}

// authorityOf gives every holder of a secret the same certificate and key.
func authorityOf(secret []byte) (*x509.Certificate, ed25519.PrivateKey, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, "tenure cluster authority", ed25519.SeedSize)
	if err != nil {
		return nil, nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key[ed25519.SeedSize:]
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: fmt.Sprintf("tenure-%x", []byte(public[:8]))},
		NotBefore:             notBefore,
		NotAfter:              notAfter,
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	authority, err := x509.ParseCertificate(signed)
	return authority, key, err
}

func (id *Identity) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range id.authorities {
		pool.AddCert(authority)
	}
	return pool
}

// Server lets in only those who hold a secret.
func (id *Identity) Server() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{id.certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    id.pool(),
	}
}

// Client talks only to those who hold a secret.
func (id *Identity) Client() *tls.Config {
	pool := id.pool()
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.certificate, nil },

		// The usual check would also want the address that was dialled. This one takes its place.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if _, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: pool}); err != nil {
				return errOtherSecret
			}
			return nil
		},
	}
}

// Files is an identity on disk.
type Files struct{ Authorities, Certificate, Key string }

// Write saves it in a folder, for those who take only files.
func (id *Identity) Write(dir string) (Files, error) {
	files := Files{Authorities: filepath.Join(dir, "ca.pem"), Certificate: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem")}
	key, err := x509.MarshalPKCS8PrivateKey(id.certificate.PrivateKey)
	if err != nil {
		return files, err
	}
	var authorities []byte
	for _, authority := range id.authorities {
		authorities = append(authorities, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw})...)
	}
	return files, errors.Join(
		privatefile.Write(files.Authorities, authorities),
		privatefile.Write(files.Certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.certificate.Certificate[0]})),
		privatefile.Write(files.Key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

// Authority names the one that has signed it.
func (id *Identity) Authority() string { return id.authorities[0].Subject.CommonName }
