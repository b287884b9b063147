package waqartest

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"

	waqar "github.com/waqargo/waqar-go"
)

const keyHeader = "Idempotency-Key"

// route is one operation of the OpenAPI document.
type route struct {
	operation   string
	method      string
	segments    []string
	scope       string
	body        *openapi3.Schema // nil for a read
	creates     bool
	requiresKey bool
	run         operation
}

type routes []*route

var loadRoutes = sync.OnceValues(func() (routes, error) {
	doc, err := openapi3.NewLoader().LoadFromData(waqar.OpenAPI())
	if err != nil {
		return nil, fmt.Errorf("loading the OpenAPI document: %w", err)
	}
	var all routes
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			r := newRoute(method, path, op)
			if r.run == nil {
				return nil, fmt.Errorf("operation %s is not simulated", op.OperationID)
			}
			all = append(all, r)
		}
	}
	return all, nil
})

func newRoute(method, path string, op *openapi3.Operation) *route {
	r := &route{
		operation: op.OperationID,
		method:    method,
		segments:  strings.Split(path, "/"),
		creates:   method == http.MethodPost && op.Responses.Status(http.StatusCreated) != nil,
		run:       operations[op.OperationID],
	}
	r.scope, _ = op.Extensions["x-scope"].(string)
	if key := op.Parameters.GetByInAndName(openapi3.ParameterInHeader, keyHeader); key != nil {
		r.requiresKey = key.Required
	}
	if op.RequestBody != nil {
		r.body = op.RequestBody.Value.Content.Get(jsonType).Schema.Value
	}
	return r
}

// find returns the route and the id in its path, or nil and the methods that the path does allow.
func (rs routes) find(method, path string) (found *route, id string, allowed []string) {
	segments := strings.Split(path, "/")
	for _, r := range rs {
		id, ok := r.match(segments)
		if ok && r.method == method {
			return r, id, nil
		}
		if ok {
			allowed = append(allowed, r.method)
		}
	}
	slices.Sort(allowed)
	return nil, "", allowed
}

func (r *route) match(segments []string) (id string, ok bool) {
	if len(segments) != len(r.segments) {
		return "", false
	}
	for i, expected := range r.segments {
		if strings.HasPrefix(expected, "{") {
			id = segments[i]
		} else if expected != segments[i] {
			return "", false
		}
	}
	return id, true
}

func (rs routes) scopes() []string {
	var scopes []string
	for _, r := range rs {
		scopes = append(scopes, r.scope)
	}
	return scopes
}
