// Package openapi reads OpenAPI documents, and builds requests that conform to them.
package openapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"

	waqar "github.com/waqargo/waqar-go"
)

// Document is a loaded OpenAPI document. It is safe for concurrent use.
type Document struct {
	operations []*Operation
	byID       map[string]*Operation
	basePath   string
	isBuiltin  bool

	source             any  // the document in generic form, from which schemas are compiled
	appliesRefSiblings bool // 3.1 applies the keywords beside a $ref, and 3.0 ignores them
}

var builtin = sync.OnceValue(func() *Document {
	doc, err := decodeDocument(waqar.OpenAPI())
	if err != nil {
		panic("openapi: the embedded OpenAPI document does not load: " + err.Error())
	}
	doc.isBuiltin = true
	return doc
})

// Builtin returns the document that the typed client is generated from.
func Builtin() *Document { return builtin() }

func newDocument(model *openapi3.T, source any) *Document {
	doc := &Document{byID: map[string]*Operation{}, basePath: basePath(model.Servers), source: source}
	doc.appliesRefSiblings = model.IsOpenAPI31OrLater()
	items := model.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(items)) {
		if items[path] == nil {
			continue
		}
		definitions := items[path].Operations()
		for _, method := range slices.Sorted(maps.Keys(definitions)) {
			doc.operations = append(doc.operations, newOperation(doc, model, method, path, items[path]))
		}
	}
	doc.indexOperations()
	return doc
}

// indexOperations names operations that share an operationId by their route. The shared id stays known, but
// only to say why it cannot be used: a guess could send a write to the wrong endpoint.
func (d *Document) indexOperations() {
	named := map[string][]*Operation{}
	for _, op := range d.operations {
		named[op.ID] = append(named[op.ID], op)
	}
	for id, ops := range named {
		if len(ops) == 1 {
			d.byID[id] = ops[0]
			continue
		}
		ambiguous := *ops[0]
		ambiguous.unusable = Problems{{"op", fmt.Sprintf(
			"the document gives this operationId to %d operations; name one by its route, such as %q", len(ops), ops[0].route())}}
		d.byID[id] = &ambiguous
		for _, op := range ops {
			op.ID = op.route()
			d.byID[op.ID] = op
		}
	}
}

// Operation finds an operation by its operationId. One that has none of its own is named
// "METHOD /path".
func (d *Document) Operation(id string) (*Operation, bool) {
	op, ok := d.byID[id]
	return op, ok
}

// Operations returns every operation, ordered by path and then by method.
func (d *Document) Operations() []*Operation { return slices.Clone(d.operations) }

// Counterpart finds what this document has in place of an operation of [Builtin]: the one with the
// same operationId, or else the one with the same method and path shape.
func (d *Document) Counterpart(builtin *Operation) (*Operation, bool) {
	if op, ok := d.byID[builtin.ID]; ok && slices.Contains(d.operations, op) {
		return op, true
	}
	for _, prefix := range []string{"", d.basePath} {
		for _, op := range d.operations {
			if op.Method == builtin.Method && prefix+op.shape == builtin.shape {
				return op, true
			}
		}
	}
	return nil, false
}

// refuseUnknownMembers applies Waqar's rule on unknown fields to its writes, in case the document
// leaves that rule to prose.
func (d *Document) refuseUnknownMembers() {
	for _, op := range d.operations {
		known, ok := Builtin().Operation(op.Definition.OperationID)
		op.isClosed = ok && known.Method != http.MethodGet
	}
}

func basePath(servers openapi3.Servers) string {
	if len(servers) == 0 || servers[0] == nil {
		return ""
	}
	address, err := url.Parse(templateParam.ReplaceAllStringFunc(servers[0].URL, func(variable string) string {
		return cmp.Or(servers[0].Variables[strings.Trim(variable, "{}")], &openapi3.ServerVariable{}).Default
	}))
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(address.Path, "/")
}
