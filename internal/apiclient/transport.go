package apiclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// NormalizeBaseURL validates a base URL and returns the spelling that an outbox is pinned to.
func NormalizeBaseURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return "", errors.New("the base URL must look like https://host")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return "", errors.New("the base URL must have no user, password, query or fragment")
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return "", errors.New("the base URL must use https, except on loopback: plain http exposes the API key to the network")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
	return u.Scheme + "://" + host + strings.TrimRight(u.EscapedPath(), "/"), nil
}

// ServerAddress returns the base URL's host and port.
func (c *Client) ServerAddress() (host string, port int) {
	base, _ := url.Parse(c.config.BaseURL) // already validated
	port, _ = strconv.Atoi(cmp.Or(base.Port(), defaultPorts[base.Scheme]))
	return base.Hostname(), port
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && addr.IsLoopback())
}

// idleConnTimeout is below the 60 s after which common load balancers close an idle connection.
const idleConnTimeout = 50 * time.Second

// newHTTPClient returns a copy of config.HTTPClient, or a new client, that follows no redirects.
// ownsTransport is false if the caller's transport is used as it is.
func newHTTPClient(config Config) (client *http.Client, ownsTransport bool) {
	client = new(*cmp.Or(config.HTTPClient, &http.Client{}))
	if client.Timeout == 0 || client.Timeout > config.Timeout {
		client.Timeout = config.Timeout
	}
	// A followed redirect turns a write into a GET, and takes the key to another host.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	base, _ := url.Parse(config.BaseURL) // already validated
	transport, isStandard := client.Transport.(*http.Transport)
	switch {
	case client.Transport == nil:
		transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: config.Timeout}).DialContext,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: config.Concurrency + 8, // reads need a few too
			IdleConnTimeout:     idleConnTimeout,
			TLSHandshakeTimeout: config.Timeout,
		}
	case isStandard && base.Scheme == "https":
		transport = transport.Clone()
		transport.IdleConnTimeout = cmp.Or(transport.IdleConnTimeout, idleConnTimeout) // Close can miss a connection
	default:
		return client, false
	}
	enableHealthChecks(transport, config.Timeout)
	if !usesProxy(transport, base) {
		enableFraming(transport, base.Scheme, config.Timeout)
	}
	client.Transport = transport
	return client, true
}

// enableHealthChecks replaces an HTTP/2 connection that has stopped carrying bytes, within timeout.
func enableHealthChecks(transport *http.Transport, timeout time.Duration) {
	transport.HTTP2 = new(*cmp.Or(transport.HTTP2, &http.HTTP2Config{}))
	transport.HTTP2.SendPingTimeout = cmp.Or(transport.HTTP2.SendPingTimeout, timeout/3)
	transport.HTTP2.PingTimeout = cmp.Or(transport.HTTP2.PingTimeout, timeout/2)
}

func usesProxy(transport *http.Transport, base *url.URL) bool {
	if transport.Proxy == nil {
		return false
	}
	proxy, err := transport.Proxy(&http.Request{URL: base})
	return proxy != nil || err != nil
}

// enableFraming wraps each HTTP/1.1 connection in a [framedConn], above TLS.
func enableFraming(transport *http.Transport, scheme string, timeout time.Duration) {
	dial := transport.DialContext
	if dial == nil {
		dial = (&net.Dialer{Timeout: timeout}).DialContext
	}
	if scheme == "http" {
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return newFramedConn(conn), nil
		}
		return
	}
	if transport.DialTLSContext != nil {
		return
	}
	// A custom dialer turns HTTP/2 off unless it is forced. Clone has already added h2 to NextProtos
	// if the original used it.
	if transport.TLSClientConfig != nil && len(transport.TLSClientConfig.NextProtos) > 0 {
		transport.ForceAttemptHTTP2 = true
	}
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		config := cmp.Or(transport.TLSClientConfig, &tls.Config{}).Clone()
		host, _, _ := net.SplitHostPort(address)
		config.ServerName = cmp.Or(config.ServerName, host)
		secured := tls.Client(conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, err
		}
		if isHTTP2(secured) {
			return secured, nil
		}
		return newFramedConn(secured), nil
	}
}

func isHTTP2(conn net.Conn) bool {
	secured, isTLS := conn.(interface{ ConnectionState() tls.ConnectionState })
	return isTLS && secured.ConnectionState().NegotiatedProtocol == "h2"
}
