package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
)

func TestRun_ShowsStuckWrites(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	result := make(chan error, 1)
	directory := t.TempDir()
	go func() {
		err := run(ctx, writer, "", directory, false)
		writer.CloseWithError(err)
		result <- err
	}()
	defer func() {
		cancel()
		if err := <-result; err != nil {
			t.Error(err)
		}
	}()
	line, err := bufio.NewReader(reader).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	jar, _ := cookiejar.New(nil)
	response, err := (&http.Client{Jar: jar}).Get(strings.Fields(line)[1])
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, expected := range []string{"al-noor", "400:enrollment_closed", "422:validation_failed", "Waqar has a matching record"} {
		if !strings.Contains(string(page), expected) {
			t.Errorf("the first page lacks %q", expected)
		}
	}
}
