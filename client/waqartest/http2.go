package waqartest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"
)

// CertPool returns a new pool with only the server's certificate. It is empty without [HTTP2].
func (s *Server) CertPool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(s.CertificatePEM())
	return pool
}

// CertificatePEM returns the server's certificate, for a child process's SSL_CERT_FILE. It is nil
// without [HTTP2].
func (s *Server) CertificatePEM() []byte {
	if s.certificate == nil {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.certificate.Certificate[0]})
}

func generateCertificate(addr netip.Addr) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generating the TLS key: %w", err)
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{addr.AsSlice()},
		DNSNames:    []string{"localhost"},
		// Valid on the real clock and on synctest's.
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("creating the TLS certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}

// GoAway schedules a graceful shutdown of the HTTP/2 connection that next opens a stream. That
// stream and all later ones on the connection are refused by a GOAWAY frame without being processed
// (RFC 9113, section 8.7), and earlier streams complete. Each call shuts down one connection.
// It panics without [HTTP2].
func (s *Server) GoAway() {
	if !s.config.http2 {
		panic("waqartest: GoAway requires the HTTP2 option")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingGoAways++
}

func (s *Server) claimGoAway() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pendingGoAways == 0 {
		return false
	}
	s.pendingGoAways--
	s.log.recordGoAway()
	return true
}

const (
	http2Protocol    = "h2"
	prefaceBytes     = 24
	frameHeaderBytes = 9
	// goAwayFrame has length 8, type 7, stream 0, last stream 0 and NO_ERROR.
	goAwayFrame = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
)

// goAwayConn filters the frames that a client sends. net/http has no API for refusing a given
// stream, so the filter drops that stream's frames and inserts a client GOAWAY in their place.
// net/http responds with its own GOAWAY, which names the last stream that it saw.
type goAwayConn struct {
	net.Conn // hides tlsConn's type from net/http, which would bypass Read
	tlsConn  *tls.Conn
	server   *Server

	buffer       bytes.Buffer
	hasPreface   bool
	lastStreamID uint32
	isDraining   bool
}

func (c *goAwayConn) Read(p []byte) (int, error) {
	if !c.hasPreface {
		if err := c.tlsConn.Handshake(); err != nil {
			return 0, err
		}
		if c.tlsConn.ConnectionState().NegotiatedProtocol != http2Protocol {
			return c.Conn.Read(p)
		}
		if _, err := io.CopyN(&c.buffer, c.Conn, prefaceBytes); err != nil {
			return 0, err
		}
		c.hasPreface = true
	}
	for c.buffer.Len() == 0 {
		if err := c.filterFrame(); err != nil {
			return 0, err
		}
	}
	return c.buffer.Read(p)
}

// filterFrame reads one frame, and appends it to buffer unless its stream is refused.
func (c *goAwayConn) filterFrame() error {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(c.Conn, header[:]); err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(header[:4]) >> 8)
	streamID := binary.BigEndian.Uint32(header[5:]) &^ (1 << 31)
	if streamID > c.lastStreamID && !c.isDraining {
		c.isDraining = c.server.claimGoAway()
		if c.isDraining {
			c.buffer.WriteString(goAwayFrame)
		} else {
			c.lastStreamID = streamID
		}
	}
	destination := io.Discard
	if streamID <= c.lastStreamID {
		c.buffer.Write(header[:])
		destination = &c.buffer
	}
	_, err := io.CopyN(destination, c.Conn, length)
	return err
}
