package admin

import (
	"bytes"
	"io"
	"testing"

	"github.com/waqargo/waqar-go/client"
)

func TestSpool_FileIsEncrypted(t *testing.T) {
	var s spool
	defer s.close()
	body := []byte(`{"full_name":"marker-name"}`)
	for range 2 {
		if err := s.appendChunk(chunk{Calls: []client.Call{{Op: "createStudent", Ref: "marker-ref", Body: body}}}, maxMemoryBytes+1); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := io.ReadAll(io.NewSectionReader(s.file, 0, s.endOffsets[1]))
	if err != nil || len(stored) < 2*len(body) || bytes.Contains(stored, []byte("marker")) {
		t.Fatalf("the file has %q, error %v", stored, err)
	}
	if c, err := s.readChunk(1); err != nil || !bytes.Equal(c.Calls[0].Body, body) {
		t.Fatalf("read %v, error %v", c, err)
	}
	if _, err := s.file.WriteAt(stored[s.endOffsets[0]:], 0); err != nil {
		t.Fatal(err)
	}
	if _, err := s.readChunk(0); err == nil {
		t.Fatal("a chunk was accepted at another chunk's position")
	}
}
