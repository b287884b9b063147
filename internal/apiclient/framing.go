package apiclient

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"strconv"
	"sync/atomic"
)

// framedConn ends an HTTP/1.1 connection at the first byte that belongs to no response. net/http
// prints such bytes through the global logger, and the surplus of a response that is longer than
// its Content-Length holds children's data.
//
// It only finds where each response ends, and leaves validation to net/http. A Read never returns
// bytes from both sides of such an end.
type framedConn struct {
	net.Conn
	reader *bufio.Reader
	// expectsResponse is set from a request's first byte until the end of its response is located.
	expectsResponse atomic.Bool

	// line and then bodyBytes bytes of the reader are still to be returned.
	line      []byte
	bodyBytes int64
	isMidLine bool

	next          lineKind
	status        int
	contentLength int64
	isChunked     bool
}

type lineKind uint8

const (
	statusLine lineKind = iota
	headerLine
	chunkSizeLine
	chunkEndLine
	trailerLine
)

func newFramedConn(conn net.Conn) *framedConn {
	return &framedConn{Conn: conn, reader: bufio.NewReader(conn)}
}

func (c *framedConn) Write(p []byte) (int, error) {
	c.expectsResponse.Store(true)
	return c.Conn.Write(p)
}

func (c *framedConn) Read(p []byte) (int, error) {
	if len(c.line) == 0 && c.bodyBytes == 0 {
		if err := c.readLine(); err != nil {
			return 0, err
		}
	}
	if len(c.line) > 0 {
		n := copy(p, c.line)
		c.line = c.line[n:]
		return n, nil
	}
	n, err := c.reader.Read(p[:min(int64(len(p)), c.bodyBytes)])
	c.bodyBytes -= int64(n)
	return n, err
}

func (c *framedConn) readLine() error {
	if _, err := c.reader.Peek(1); err != nil {
		return err
	}
	if !c.expectsResponse.Load() {
		return io.EOF
	}
	line, err := c.reader.ReadSlice('\n')
	isPartial := errors.Is(err, bufio.ErrBufferFull)
	if err != nil && !isPartial {
		return err
	}
	if !c.isMidLine {
		c.parseLine(bytes.TrimRight(line, "\r\n"))
	}
	c.line, c.isMidLine = line, isPartial
	return nil
}

func (c *framedConn) parseLine(line []byte) {
	switch c.next {
	case statusLine:
		_, rest, _ := bytes.Cut(line, []byte(" "))
		c.status, _ = strconv.Atoi(string(rest[:min(len(rest), 3)]))
		c.next, c.contentLength, c.isChunked = headerLine, math.MaxInt64, false
	case headerLine:
		name, value, _ := bytes.Cut(line, []byte(":"))
		switch {
		case len(line) == 0:
			c.endHeaders()
		case bytes.EqualFold(name, []byte("Transfer-Encoding")):
			c.isChunked = true // net/http accepts no other coding
		case bytes.EqualFold(name, []byte("Content-Length")):
			c.contentLength = parseLength(value, 10)
		}
	case chunkSizeLine:
		size, _, _ := bytes.Cut(line, []byte(";"))
		c.next, c.bodyBytes = chunkEndLine, parseLength(size, 16)
		if c.bodyBytes == 0 {
			c.next = trailerLine
		}
	case chunkEndLine:
		c.next = chunkSizeLine
	case trailerLine:
		if len(line) == 0 {
			c.endResponse(0)
		}
	}
}

// parseLength returns 0 for an invalid length, which net/http then refuses.
func parseLength(text []byte, base int) int64 {
	length, _ := strconv.ParseUint(string(bytes.TrimSpace(text)), base, 63)
	return int64(length)
}

func (c *framedConn) endHeaders() {
	switch {
	case c.status/100 == 1:
		c.next = statusLine
	case c.status == 204 || c.status == 304:
		c.endResponse(0)
	case c.isChunked:
		c.next = chunkSizeLine
	default:
		c.endResponse(c.contentLength)
	}
}

func (c *framedConn) endResponse(bodyBytes int64) {
	c.next, c.bodyBytes = statusLine, bodyBytes
	c.expectsResponse.Store(false)
}
