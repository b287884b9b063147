package openapi

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// MaxBodyBytes is the size of the largest body that is sent.
const MaxBodyBytes = 1 << 20

const (
	// maxInputBytes allows for white space and long refs, which are not sent.
	maxInputBytes = 4 * MaxBodyBytes
	quotedIDBytes = len(nilUUID) + 2

	bodyTooLarge = "is larger than 1 MiB"
	notJSONBody  = "is not application/json in the document, and the SDK sends nothing else"
)

// Input is what a caller submits, as JSON. {"@ref":"name"} is allowed wherever an id is.
type Input struct {
	Path, Query map[string]json.RawMessage
	// Body may be empty for none, or for {} where an object with no required member is required.
	Body []byte
	// Header holds extra request headers, by case-insensitive name. Build validates them and the
	// caller sends them: they are not part of the [Request] or of its canonical form.
	Header map[string]string
}

// Hole is a placeholder for the id of the resource that another write creates.
type Hole struct {
	Ref string
	// Field is the name of the parameter or member, such as student_id.
	Field  string
	InBody bool
	// Start and End are the bytes to replace, in the request's Body or Target.
	Start, End int
	// Integer reports that the schema requires the id as a number, not a string.
	Integer bool
}

// Request is valid input, ready to store. It shares no memory with the [Input].
type Request struct {
	// Target is the escaped path with its sorted query. A hole in it reads {name}.
	Target string
	// Body is compact, with integers in plain digits, and otherwise as submitted. It is empty if there is none.
	Body string
	// Holes ascend by Start, Target's before Body's.
	Holes []Hole
	// PathValues has the plain text of each of PathParams, and "" for a ref.
	PathValues []string
	// Canonical is equal for two inputs exactly when they are equal as JSON, counting no body as {}.
	Canonical []byte
}

// builder holds the working memory of one call to Build.
type builder struct {
	parser    parser
	target    []byte
	canonical []byte
	path      []value
	query     []value

	op       *Operation
	request  Request
	problems Problems
}

var builders = sync.Pool{New: func() any { return new(builder) }}

// Build checks the input against the document and makes a request of it. Its error is [Problems].
func (op *Operation) Build(in Input) (Request, error) {
	if len(op.unusable) > 0 {
		return Request{}, op.Unusable()
	}
	b := builders.Get().(*builder)
	b.op = op
	b.buildTarget(in)
	b.validateHeaders(in.Header)
	body := b.buildBody(in.Body)
	request, problems := b.request, b.problems
	if len(problems) == 0 {
		b.canonical = appendCanonicalRequest(b.canonical[:0], b.path, b.query, body)
		request.Canonical = bytes.Clone(b.canonical)
	}
	b.release()
	if len(problems) > 0 {
		return Request{}, problems
	}
	return request, nil
}

func (b *builder) release() {
	b.parser.reset()
	b.op, b.request, b.problems = nil, Request{}, nil
	b.target, b.path, b.query = b.target[:0], b.path[:0], b.query[:0]
	builders.Put(b)
}

// parse returns nil after recording why data cannot be read.
func (b *builder) parse(data []byte, field, name string) *value {
	root, failure := b.parser.parse(data, name)
	if failure != nil {
		b.problems.add(fieldName(field, failure.path), failure.message)
	}
	return root
}

func (b *builder) buildBody(data []byte) *value {
	rule := b.op.body
	switch {
	case len(data) > maxInputBytes:
		b.problems.add("body", bodyTooLarge)
		return nil
	case len(data) > 0:
	case !rule.required:
		return nil
	case rule.mayBeEmptyObject:
		data = []byte("{}")
	default:
		b.problems.add("body", isRequired)
		return nil
	}

	body := b.parse(data, "body", "body")
	switch {
	case body == nil:
	case rule.isJSON:
		return b.storeBody(body)
	case body.isEmptyObject(): // a typed call always has a body, whatever the loaded document says
	case rule.declared:
		b.problems.add("body", notJSONBody)
	default:
		b.problems.add("body", "is not taken by this operation")
	}
	return body
}

// storeBody validates body and copies it into the request. It returns the body as stored.
func (b *builder) storeBody(body *value) *value {
	size := len(b.parser.compact)
	for _, hole := range b.parser.holes {
		size += quotedIDBytes - (hole.End - hole.Start)
	}
	if size > MaxBodyBytes {
		b.problems.add("body", bodyTooLarge)
		return body
	}
	b.validate(b.op.body.compile, body, "body")
	if len(b.problems) > 0 {
		return body
	}
	if integers := b.collectIntegers(nil, body); len(integers) > 0 {
		return b.buildBody(rewriteIntegers(b.parser.compact, integers)) // the holes have moved
	}
	b.request.Body = b.parser.source
	if b.request.Body != string(b.parser.compact) {
		b.request.Body = string(b.parser.compact)
	}
	b.request.Holes = append(b.request.Holes, b.parser.holes...)
	return body
}

// collectIntegers sets Integer on the holes under v, and appends the integers that are written with
// a fraction or an exponent, such as 2.0. Many servers reject those.
func (b *builder) collectIntegers(integers []*value, v *value) []*value {
	switch {
	case v.isIntegerID():
		i, _ := slices.BinarySearchFunc(b.parser.holes, int(v.offset), func(hole Hole, start int) int { return hole.Start - start })
		b.parser.holes[i].Integer = true
	case v.flags&flagInteger != 0 && strings.ContainsAny(v.text, ".eE") && v.decimal().isPlain():
		return append(integers, v)
	}
	for i := range v.children {
		integers = b.collectIntegers(integers, &v.children[i])
	}
	return integers
}

// rewriteIntegers returns a copy of compact in which integers are written as plain digits.
func rewriteIntegers(compact []byte, integers []*value) (rewritten []byte) {
	slices.SortFunc(integers, func(a, b *value) int { return int(a.offset - b.offset) })
	copied := 0
	for _, v := range integers {
		rewritten = append(append(rewritten, compact[copied:v.offset]...), v.decimal().String()...)
		copied = int(v.offset) + len(v.text)
	}
	return append(rewritten, compact[copied:]...)
}
