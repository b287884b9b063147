package apiclient

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"
)

const (
	surplus         = `{"full_name":"Maryam","guardian_phone":"+966551234567"}`
	chunkedHeader   = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	lengthResponse  = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"
	readBufferBytes = 4096
)

var framingCases = map[string]struct{ response, body string }{
	"content length":       {lengthResponse, "hello"},
	"lowercase, bare LF":   {"HTTP/1.1 200 OK\ncontent-length:5\n\nhello", "hello"},
	"zero length":          {"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", ""},
	"long body":            {"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + strings.Repeat("a\r\n\r\n", 4000), strings.Repeat("a\r\n\r\n", 4000)},
	"chunked":              {chunkedHeader + "2;ext=1\r\nhe\r\nA\r\nllo\r\n0\r\n\r\n\r\n0\r\n\r\n", "hello\r\n0\r\n\r\n"},
	"chunked with trailer": {chunkedHeader + "5\r\nhello\r\n0\r\nX-Sum: 1\r\n\r\n", "hello"},
	"chunked with length":  {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n5\r\nhello\r\n0\r\n\r\n", "hello"},
	"1xx":                  {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + lengthResponse, "hello"},
	"204":                  {"HTTP/1.1 204 No Content\r\n\r\n", ""},
	"204 with length":      {"HTTP/1.1 204 No Content\r\nContent-Length: 55\r\n\r\n", ""},
	"304":                  {"HTTP/1.1 304 Not Modified\r\nContent-Length: 55\r\n\r\n", ""},
	"long header line":     {newResponseWithHeader("X-Long: " + strings.Repeat("a", 3*readBufferBytes)), "hello"},
	"header fills buffer":  {newResponseWithHeader("X-Long: " + strings.Repeat("a", readBufferBytes-8)), "hello"},
	"name inside a value":  {newResponseWithHeader("X-Long: " + strings.Repeat("a", readBufferBytes-8) + "Content-Length: 60"), "hello"},
	"folded header":        {newResponseWithHeader("X-Folded: a\r\n Content-Length: 1"), "hello"},
}

func newResponseWithHeader(line string) string {
	return "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n" + line + "\r\n\r\nhello"
}

// scriptedConn reads from a reader, and discards writes.
type scriptedConn struct {
	net.Conn
	reader io.Reader
}

func (c scriptedConn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c scriptedConn) Write(p []byte) (int, error) { return len(p), nil }

func TestFramedConn_EndsBeforeSurplus(t *testing.T) {
	for name, c := range framingCases {
		t.Run(name, func(t *testing.T) {
			for _, reader := range []io.Reader{strings.NewReader(c.response + surplus + "\n"), iotest.OneByteReader(strings.NewReader(c.response + surplus + "\n"))} {
				conn := newFramedConn(scriptedConn{reader: reader})
				_, _ = conn.Write([]byte("request"))
				if got, err := io.ReadAll(conn); err != nil || string(got) != c.response {
					t.Fatalf("read %d bytes (%v), expected the %d of the response", len(got), err, len(c.response))
				}
			}
		})
	}
}

// startRawServer responds to every request with the same bytes. It returns a client for that server,
// and the number of connections on which it has received a request.
func startRawServer(t *testing.T, useTLS bool, response string) (*Client, *atomic.Int32) {
	connectionCount := new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		connectionCount.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = conn.Close() }()
		for reader := bufio.NewReader(conn); ; {
			_, _ = io.WriteString(conn, response)
			next, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, next.Body)
		}
	}))
	config := Config{Timeout: 10 * time.Second, Now: time.Now}
	if useTLS {
		server.TLS = &tls.Config{NextProtos: []string{"http/1.1"}}
		server.StartTLS()
		config.HTTPClient = server.Client()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	config.BaseURL = server.URL
	client := New(config)
	t.Cleanup(client.Close)
	return client, connectionCount
}

func sendWrite(t *testing.T, client *Client) Response {
	return client.Send(t.Context(), Request{Method: http.MethodPost, Target: "/", Body: "{}", AuthHeader: "Authorization", IdempotencyKey: "key"}, new(Exposure))
}

var schemes = map[string]bool{"http": false, "https": true}

func TestSend_ReusesFramedConnection(t *testing.T) {
	for scheme, useTLS := range schemes {
		for name, c := range framingCases {
			t.Run(scheme+"/"+name, func(t *testing.T) {
				client, connectionCount := startRawServer(t, useTLS, c.response)
				for range 3 {
					if response := sendWrite(t, client); response.Failure != "" || response.Body != c.body {
						t.Fatalf("the body is %.20q with the failure %q, expected %.20q", response.Body, response.Failure, c.body)
					}
				}
				if count := connectionCount.Load(); count != 1 {
					t.Fatalf("3 requests used %d connections, expected 1", count)
				}
			})
		}
	}
}

// closeNotifier reports when its connection is closed.
type closeNotifier struct {
	net.Conn
	closed chan<- struct{}
}

func (c closeNotifier) Close() error {
	c.closed <- struct{}{}
	return c.Conn.Close()
}

func TestSend_SurplusIsNotLogged(t *testing.T) {
	var output bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&output)
	for scheme, useTLS := range schemes {
		t.Run(scheme, func(t *testing.T) {
			client, _ := startRawServer(t, useTLS, lengthResponse+surplus)
			transport, closed := client.http.Transport.(*http.Transport), make(chan struct{}, 8)
			dial := &transport.DialContext
			if useTLS {
				dial = &transport.DialTLSContext
			}
			original := *dial
			*dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := original(ctx, network, address)
				return closeNotifier{conn, closed}, err
			}
			if response := sendWrite(t, client); response.Body != "hello" {
				t.Fatalf("the response is %+v, expected the declared 5 bytes", response)
			}
			select {
			case <-closed: // net/http logs a surplus before it closes the connection
			case <-time.After(10 * time.Second):
				t.Fatal("the connection is still open")
			}
			if output.Len() > 0 {
				t.Fatalf("the global logger received %q", output.String())
			}
		})
	}
}
