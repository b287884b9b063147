package waqartest_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/waqargo/waqar-go/client/waqartest"
)

// postStudent represents the code under test.
func postStudent(srv *waqartest.Server, key string) string {
	// NopCloser keeps net/http from repeating the request by itself.
	body := io.NopCloser(strings.NewReader(`{"full_name":"مريم أحمد"}`))
	req, err := http.NewRequest(http.MethodPost, srv.URL+"/v1/students", body)
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+srv.APIKey)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", key)
	resp, err := srv.HTTPClient().Do(req)
	if err != nil {
		return "no response"
	}
	_ = resp.Body.Close()
	return resp.Status
}

// In a test, srv := waqartest.Start(t) replaces Listen and Close.
func Example() {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	srv.Inject(waqartest.LoseAnswer(), waqartest.Status(503).RetryAfter("1"))
	for range 3 {
		fmt.Println(postStudent(srv, "key-1"))
	}
	fmt.Println("students:", len(srv.Students()))
	// Output:
	// no response
	// 503 Service Unavailable
	// 201 Created
	// students: 1
}

// Once the replay window has passed, the same key creates the student again.
func ExampleServer_Advance() {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	postStudent(srv, "key-1")
	srv.Advance(8 * 24 * time.Hour)
	postStudent(srv, "key-1")
	fmt.Println("duplicated:", srv.Counts().Duplicated)
	// Output: duplicated: 1
}

// The gateway saves no 5xx, even if the provider had finished.
func ExampleAPI360() {
	srv, err := waqartest.Listen("127.0.0.1:0", waqartest.API360())
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	srv.Inject(waqartest.Status(504).AfterApplying().On("createStudent"))
	fmt.Println(postStudent(srv, "key-1"))
	fmt.Println(postStudent(srv, "key-1"))
	fmt.Println("students:", len(srv.Students()))
	// Output:
	// 504 Gateway Timeout
	// 201 Created
	// students: 2
}

// A 500 after the commit is not saved, so a retry with the same key creates a duplicate.
func ExampleFailAfterCommit() {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	srv.Inject(waqartest.FailAfterCommit(500))
	fmt.Println(postStudent(srv, "key-1"))
	fmt.Println(postStudent(srv, "key-1"))
	fmt.Println("students:", len(srv.Students()))
	// Output:
	// 500 Internal Server Error
	// 201 Created
	// students: 2
}

// The client sends one request, and receives the 409 caused by the proxy's second attempt.
func ExampleFault_RetriedUpstream() {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	srv.Inject(waqartest.Stall(time.Minute).RetriedUpstream())
	fmt.Println(postStudent(srv, "key-1"))
	fmt.Println("upstream requests:", srv.Counts().Requests)
	// Output:
	// 409 Conflict
	// upstream requests: 2
}
