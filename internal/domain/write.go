package domain

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	waqar "github.com/waqargo/waqar-go"
	"github.com/waqargo/waqar-go/internal/engine"
	"github.com/waqargo/waqar-go/internal/openapi"
	"github.com/waqargo/waqar-go/internal/record"
	"github.com/waqargo/waqar-go/outbox"
)

// Call is the input of one write. client.Call documents the exported fields.
type Call struct {
	Op, Ref             string
	Path, Query         map[string]json.RawMessage
	Header              map[string]string
	Body                []byte
	OrderingKey, IDPath string

	// A typed call has subject in place of Path, whose parameter name depends on the document.
	isTyped   bool
	subject   ID
	encodeErr error
	// hasDistinctStudents skips a check that reads the store, for a call built inside a transaction.
	hasDistinctStudents bool
}

// WithRef returns a copy of c with Ref set to ref.
func (c Call) WithRef(ref string) Call {
	c.Ref = ref
	return c
}

// EncodeParam encodes a path or query parameter. A value that is not valid UTF-8 stays invalid,
// so that validation refuses it; encoding/json would replace the bytes with U+FFFD.
func EncodeParam[T string | int | int64 | bool | ID](value T) json.RawMessage {
	encoded, err := json.Marshal(value)
	if err != nil || openapi.CheckText(value) != nil {
		return json.RawMessage("\"\xff\"")
	}
	return encoded
}

// BuildWrite validates call and returns a write that can be delivered without the document.
func (d *Domain) BuildWrite(ctx context.Context, call Call) (engine.Write, error) {
	write, err := d.buildWriteOrGroup(ctx, call)
	if err != nil {
		return engine.Write{}, toInputError(call.Ref, err)
	}
	return write, nil
}

// BuildGroup returns a group named ref, which may be empty, with one part for each call.
func (d *Domain) BuildGroup(ctx context.Context, ref string, calls []Call) (engine.Write, error) {
	group := engine.Write{Ref: ref, Parts: make([]engine.Write, len(calls))}
	for i, call := range calls {
		part, err := d.BuildWrite(ctx, call)
		if err != nil {
			return engine.Write{}, err
		}
		group.Parts[i] = part
	}
	return group, checkRepeats(group.Parts)
}

// ResolveResultID returns the server's id of the resource that a delivered typed call created or changed.
func (d *Domain) ResolveResultID(ctx context.Context, call Call, receipt outbox.Receipt) (ID, error) {
	if receipt.ID != "" {
		return waqar.IDOf(receipt.ID), nil
	}
	// The write is delivered, so a deadline that expires now must not turn it into an error.
	return d.resolveID(context.WithoutCancel(ctx), call.subject)
}

func (d *Domain) buildWriteOrGroup(ctx context.Context, call Call) (engine.Write, error) {
	if call.encodeErr != nil {
		return engine.Write{}, call.encodeErr
	}
	find := d.catalog.findOperation
	if call.isTyped {
		find = d.catalog.findWaqarOperation
	}
	op, err := find(call.Op)
	if err != nil {
		return engine.Write{}, err
	}
	if err := checkCall(op, call); err != nil {
		return engine.Write{}, err
	}
	if call.isTyped && op.subjectKind != "" {
		call.Path = map[string]json.RawMessage{op.subjectParam: EncodeParam(call.subject)}
	}
	if call.Ref == "" {
		call.Ref = "auto:" + newUniqueSuffix()
	}
	if op.isWaqar && op.name == putAttendance {
		return d.buildAttendance(ctx, op, call)
	}
	return d.buildSingleWrite(op, call)
}

// newUniqueSuffix returns a string that sorts by time, which keeps the store's ref index compact.
func newUniqueSuffix() string { return uuid.Must(uuid.NewV7FromReader(rand.Reader)).String() }

var (
	idPathPattern = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	readMethods   = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}
)

func checkCall(op *operation, call Call) error {
	switch {
	case slices.Contains(readMethods, op.Method):
		return newFieldError("op", "is a read, and only writes can be submitted")
	case call.Ref == "" && (op.isCreate() || call.IDPath != ""):
		return newFieldError("ref", "is required on a create: it is your own name for this write, such as sis:4711")
	case op.isWaqar && call.OrderingKey != "":
		return newFieldError("line", "cannot be set on Waqar's own writes, which are ordered by their student or session")
	case len(call.OrderingKey) > 255 || strings.Contains(call.OrderingKey, "\x00"):
		return newFieldError("line", "must be at most 255 bytes of text")
	case call.IDPath != "" && (len(call.IDPath) > 255 || !idPathPattern.MatchString(call.IDPath)):
		return newFieldError("id_at", "must be member names joined by dots, such as data.id")
	}
	return nil
}

func (d *Domain) buildSingleWrite(op *operation, call Call) (engine.Write, error) {
	built, err := op.Build(openapi.Input{Path: call.Path, Query: call.Query, Body: call.Body, Header: d.mergeHeaders(call.Header)})
	if err != nil {
		return engine.Write{}, err
	}
	request := record.Request{
		Operation: op.name, Method: op.Method, Target: built.Target, Body: built.Body,
		Scope: op.scope, AuthHeader: op.AuthHeader, AuthPrefix: op.AuthPrefix, Success: record.SuccessCriteria{ResourcePath: op.Resource},
	}
	content := built.Canonical
	headers := canonicalizeHeaders(call.Header)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		request.Headers = append(request.Headers, record.Header{Name: name, Value: headers[name]})
		content = fmt.Appendf(content, "\x00%s: %s", name, headers[name])
	}
	request.Creates = op.isCreate()
	if request.Creates {
		if err := checkResponseSize(request.Body, d.engine.Profile()); err != nil {
			return engine.Write{}, err
		}
	}
	request.Repeatable = op.Method == http.MethodPut || op.Method == http.MethodDelete || (op.isWaqar && !request.Creates)
	request.Success.IDPath = cmp.Or(call.IDPath, op.IDPath)
	request.Success.NeedsID = call.IDPath != "" || (request.Creates && op.IDPath != "")
	if !d.catalog.isBuiltin { // the built-in statuses are assumptions, so there any 2xx is a success
		request.Success.Statuses = op.Success
	}
	for _, p := range built.Holes {
		request.Placeholders = append(request.Placeholders, record.Placeholder{Ref: p.Ref, InBody: p.InBody, Integer: p.Integer, Start: p.Start, End: p.End})
	}
	if op.isWaqar {
		d.applyWriteRule(op, built, &request)
		err = d.checkValues(op.name, request.Body)
	} else {
		request.OrderingKey = record.OrderingKeyOf("line", call.OrderingKey)
	}
	return engine.Write{Ref: call.Ref, Content: content, Request: request}, err
}

func canonicalizeHeaders(headers map[string]string) map[string]string {
	if len(headers) == 0 {
		return nil
	}
	canonical := make(map[string]string, len(headers))
	for name, value := range headers {
		canonical[http.CanonicalHeaderKey(name)] = value
	}
	return canonical
}

// mergeHeaders returns the headers that a request is sent with: its own, and the client's others.
func (d *Domain) mergeHeaders(own map[string]string) map[string]string {
	if len(own) == 0 {
		return d.config.Header
	}
	merged, overridden := maps.Clone(own), canonicalizeHeaders(own)
	for name, value := range d.config.Header {
		if _, found := overridden[http.CanonicalHeaderKey(name)]; !found {
			merged[name] = value
		}
	}
	return merged
}

// checkResponseSize refuses a create whose response could be too large for the server to store,
// because a replay would then apply it again.
func checkResponseSize(body string, profile engine.Profile) error {
	if profile.MaxResponseBytes == 0 || len(body) > profile.MaxBodyBytes {
		return nil
	}
	estimate := len(body) + countEscapeBytes(body) + responseEnvelopeBytes
	if estimate <= profile.MaxResponseBytes {
		return nil
	}
	return newFieldError("body", fmt.Sprintf("could get a response of %d bytes, and the %s profile replays at most %d", estimate, profile.Name, profile.MaxResponseBytes))
}

// applyWriteRule sets the ordering key, placeholder kinds and checks of one of Waqar's own writes.
func (d *Domain) applyWriteRule(op *operation, built openapi.Request, request *record.Request) {
	request.ResourceKind = op.createdKind
	request.Finalizes = op.name == finalizeSession
	request.KeepFields = true
	request.Confirm = d.config.Confirm
	if op.subjectKind == "" {
		return
	}
	request.Verify = d.config.Verify
	request.Success.SubjectPath = op.responsePath(op.subjectMember)
	request.OrderingKey = record.OrderingKeyOf(op.subjectKind, built.PathValues[slices.Index(op.PathParams, op.subjectParam)])
	for i, placeholder := range built.Holes {
		switch {
		case !placeholder.InBody && placeholder.Field == op.subjectParam:
			request.Placeholders[i].ResourceKind = op.subjectKind
			request.OrderingKey = record.OrderingKey{Kind: op.subjectKind, Ref: placeholder.Ref}
		case placeholder.Field == studentIDMember:
			request.Placeholders[i].ResourceKind = kindStudent
		}
	}
}

// StoredRequest converts to client.StoredRequest, which documents the fields.
type StoredRequest struct{ Ref, Operation, Method, Target, Body string }

// NewStoredRequest returns request for display. Each unresolved placeholder in the target shows
// its ref, in the same form as in the body.
func NewStoredRequest(ref string, request *record.Request) StoredRequest {
	target := request.Target
	for _, placeholder := range slices.Backward(request.Placeholders) {
		if !placeholder.InBody && target != "" { // an erased request has no target
			target = target[:placeholder.Start] + string(EncodeParam(waqar.Ref(placeholder.Ref))) + target[placeholder.End:]
		}
	}
	return StoredRequest{ref, request.Operation, request.Method, target, request.Body}
}
