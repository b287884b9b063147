package telemetry_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/client/waqartest"
	"github.com/waqargo/waqar-go/telemetry"
)

func Example() {
	srv, err := waqartest.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()
	srv.Inject(waqartest.LoseAnswer())
	dir, err := os.MkdirTemp("", "waqar")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	// A service that has set the global providers needs only telemetry.Instrument().
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	c, err := client.Open(srv.URL, srv.APIKey, filepath.Join(dir, "waqar.db"), telemetry.Instrument(telemetry.WithTracerProvider(tracers)))
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = c.Close() }()
	mux := http.NewServeMux()
	mux.Handle("GET /readyz", telemetry.Readiness(c))

	if _, err := c.Students.Create(context.Background(), "sis:4711", client.NewStudent{FullName: "مريم أحمد"}); err != nil {
		log.Panic(err)
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), span.Status().Code)
	}
	probe := httptest.NewRecorder()
	mux.ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/readyz", nil))
	fmt.Print(probe.Code, " ", probe.Body)
	// Output:
	// waqar createStudent Error
	// waqar createStudent Unset
	// 200 ready
}
