package receive

import (
	"bytes"
	"crypto/tls"
	"errors"
	"os"
	"sync"

	"go.uber.org/zap"
)

// A certificate follows two files. Reading them costs little beside a handshake,
// and sees every way in which they can be replaced.
type certificate struct {
	certFile, keyFile string
	log               *zap.Logger

	mu        sync.Mutex
	cert, key []byte // as last read
	pair      *tls.Certificate
}

// load keeps the last pair that was valid, since the files do not change together.
// It reports each bad state of them once.
func (c *certificate) load() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cert, badCert := os.ReadFile(c.certFile)
	key, badKey := os.ReadFile(c.keyFile)
	if c.pair != nil && bytes.Equal(cert, c.cert) && bytes.Equal(key, c.key) {
		return c.pair, nil
	}
	c.cert = cert
	c.key = key
	if err := errors.Join(badCert, badKey); err != nil {
		return c.pair, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		c.pair = &pair
	}
	return c.pair, err
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := c.load()
	if err != nil {
		c.log.Warn("the certificate cannot be reloaded, so the old one stays", zap.Error(err))
	}
	return pair, nil
}
