package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/waqargo/waqar-go/client"
)

const apiKey = "bench-key"

func studentRef(i int) string { return "sis:" + strconv.Itoa(i) }

func newStudent(i int) client.NewStudent {
	return client.NewStudent{
		FullName: "مريم أحمد عبد الله", ExternalID: new(strconv.Itoa(i)), Gender: new(client.Female), GuardianName: new("أحمد عبد الله"),
	}
}

// job is what a peer stores for one write.
type job struct {
	Key  string          `json:"key"`
	Body json.RawMessage `json:"body"`
}

func newJob(i int) (job, error) {
	body, err := json.Marshal(newStudent(i))
	return job{uuid.NewString(), body}, err
}

// poster sends the peers' requests, through a connection pool of maxInFlight.
type poster struct {
	url           string
	http          *http.Client
	responseDelay time.Duration
}

func (b *bench) newPoster() poster {
	return poster{b.sink.url + "/v1/students", &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight, MaxConnsPerHost: maxInFlight}}, b.responseDelay}
}

func (p poster) Close() error {
	p.http.CloseIdleConnections()
	return nil
}

func (p poster) post(ctx context.Context, j job) (responseBody []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url, bytes.NewReader(j.Body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + apiKey}, "Content-Type": {"application/json"}, "Idempotency-Key": {j.Key}}
	if p.responseDelay > 0 {
		request.Header.Set(delayHeader, p.responseDelay.String())
	}
	response, err := p.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusCreated {
		return nil, fmt.Errorf("the sink responded with %s", response.Status)
	}
	return io.ReadAll(response.Body)
}
