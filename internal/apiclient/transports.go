package apiclient

import (
	"net/http"
	"net/url"
	"sync"
	"time"
)

// TransportPool lets many clients share connections. Clients with the same origin and timeout share
// one transport. It is safe for concurrent use.
type TransportPool struct {
	// HTTPClient may be nil. A client that is configured with another one does not use the pool.
	HTTPClient *http.Client
	// Concurrency is the limit on the requests in flight of all clients.
	Concurrency int

	mu      sync.Mutex
	clients map[transportKey]pooledClient
}

type transportKey struct {
	scheme, host string
	timeout      time.Duration
}

type pooledClient struct {
	client        *http.Client
	ownsTransport bool
}

func (p *TransportPool) get(config Config) *http.Client {
	base, _ := url.Parse(config.BaseURL) // already validated
	key := transportKey{base.Scheme, base.Host, config.Timeout}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients == nil {
		p.clients = map[transportKey]pooledClient{}
	}
	pooled, found := p.clients[key]
	if !found {
		config.Concurrency = p.Concurrency
		pooled.client, pooled.ownsTransport = newHTTPClient(config)
		p.clients[key] = pooled
	}
	return pooled.client
}

// Close closes the idle connections, unless they belong to the caller's transport.
func (p *TransportPool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pooled := range p.clients {
		if pooled.ownsTransport {
			pooled.client.CloseIdleConnections()
		}
	}
}
