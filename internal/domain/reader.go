package domain

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/waqargo/waqar-go/internal/apiclient"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/outbox"
)

// reader sends the built-in reads, at their paths in the document in use.
type reader struct {
	*Domain
	// writeKey is set for a read that precedes a write. Such a read is sent once, since the write's
	// own backoff repeats it, and falls back on this key if the read scope has no working one.
	writeKey string
	// useWriteKeyOnly ignores the read scope's key.
	useWriteKeyOnly bool
}

// errMalformedResponse is matched by the error of a read whose response has another shape than
// openapi.yaml assumes.
var errMalformedResponse = errors.New("the response has an unexpected shape")

func newMalformedError(operation, cause string) error {
	return outbox.NewError(operation+" failed: "+cause, errMalformedResponse)
}

// isReadImpossible reports whether a read would fail again: the API key lacks the scope, or the
// API has no such read. A 401 is neither, since it stops writes too.
func isReadImpossible(err error) bool {
	return errors.Is(err, errMalformedResponse) || (err != nil && !engine.IsTransient(err) && getHTTPStatus(err) != http.StatusUnauthorized)
}

// sendRead returns the response body of the read operation name.
func (r reader) sendRead(ctx context.Context, name string, id ID, query map[string]json.RawMessage) (string, error) {
	op, err := r.catalog.findWaqarOperation(name)
	if err != nil {
		return "", toInputError("", err)
	}
	id, err = r.resolveID(ctx, id)
	if err != nil {
		return "", err
	}
	input := openapi.Input{Query: query, Header: r.config.Header}
	if op.subjectParam != "" {
		input.Path = map[string]json.RawMessage{op.subjectParam: EncodeParam(id)}
	}
	built, err := op.Build(input)
	if err := cmp.Or(toInputError("", err), r.engine.CheckReadable()); err != nil {
		return "", err
	}
	api, request := r.engine.API(), apiclient.Request{Method: http.MethodGet, Target: built.Target, AuthHeader: op.AuthHeader, AuthPrefix: op.AuthPrefix}
	if !r.useWriteKeyOnly {
		request.APIKey, err = api.FetchAPIKey(ctx, op.scope)
	}
	if r.writeKey == "" {
		if err != nil {
			return "", err
		}
		return api.Get(ctx, name, request)
	}
	if request.APIKey != "" && request.APIKey != r.writeKey {
		body, err := api.GetOnce(ctx, name, request)
		if !errors.Is(err, outbox.ErrAuth) {
			return body, err
		}
	}
	request.APIKey = r.writeKey
	return api.GetOnce(ctx, name, request)
}

func (r reader) getResource(ctx context.Context, name string, id ID) (string, error) {
	body, err := r.sendRead(ctx, name, id, nil)
	if err != nil {
		return "", err
	}
	resource := gjson.Get(body, cmp.Or(r.catalog.operations[name].Resource, "@this"))
	if !resource.IsObject() {
		return "", newMalformedError(name, "the response holds no resource")
	}
	return resource.Raw, nil
}

// listQuery selects a collection.
type listQuery struct {
	operation string
	// session is set for a session's collections, and externalID filters students.
	session    ID
	externalID string
}

// pager is a position in a collection. After an error it can be used again.
type pager struct {
	listQuery
	cursor      string
	seenCursors map[string]bool
	isDone      bool
}

// readPage returns the next page. It can return items with an error.
func (r reader) readPage(ctx context.Context, p *pager) (items []string, err error) {
	query := map[string]json.RawMessage{}
	for name, value := range map[string]string{"cursor": p.cursor, externalIDMember: p.externalID} {
		if value != "" {
			query[name] = EncodeParam(value)
		}
	}
	body, err := r.sendRead(ctx, p.operation, p.session, query)
	if err != nil {
		return nil, err
	}
	data := gjson.Get(body, "data")
	switch {
	case !data.IsArray() && gjson.Get(body, "error").Exists(): // this may be transient
		return nil, errors.New(p.operation + " failed: the response holds no list")
	case !data.IsArray():
		return nil, newMalformedError(p.operation, "the response holds no list")
	}
	for _, item := range data.ForEach {
		if !item.IsObject() {
			return items, newMalformedError(p.operation, "an item of the list is no resource")
		}
		items = append(items, item.Raw)
	}
	next := gjson.Get(body, "next_cursor")
	switch {
	case next.String() == "":
		p.isDone = true
		return items, nil
	case next.Type != gjson.String && next.Type != gjson.Number:
		return items, newMalformedError(p.operation, "the server's cursor is not text, so the list may be incomplete")
	case p.seenCursors[next.String()]:
		return items, newMalformedError(p.operation, "the server repeated a cursor, so the list may be incomplete")
	case p.seenCursors == nil:
		p.seenCursors = map[string]bool{}
	}
	p.cursor = strings.Clone(next.String())
	p.seenCursors[p.cursor] = true
	return items, nil
}

// listItems yields the items of every page. An error ends the sequence.
func (r reader) listItems(ctx context.Context, query listQuery) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for p := (pager{listQuery: query}); !p.isDone; {
			items, err := r.readPage(ctx, &p)
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if err != nil {
				yield("", err)
				return
			}
		}
	}
}
