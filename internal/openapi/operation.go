package openapi

import (
	"cmp"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// KeyHeader is the header that carries a write's idempotency key.
const KeyHeader = "Idempotency-Key"

// Operation is one method on one path. Its fields are read-only.
type Operation struct {
	// Path is the template. The path part of servers is left to the caller's base URL.
	ID, Method, Path string
	// PathParams is in template order.
	PathParams []string
	// Scope is x-scope, or else the scopes of the security requirement, with spaces between them.
	Scope string
	// Creates is the gateway's test for a creating POST.
	Creates bool
	// Success lists the declared 2xx statuses. It is nil when any of them may come.
	Success []int
	// The credential goes in the header AuthHeader, after AuthPrefix.
	AuthHeader, AuthPrefix string
	// Resource is the gjson path of the object that a success must carry, or "" if none is promised.
	Resource string
	// IDPath is the gjson path of the id in a success, or "" if none is declared.
	IDPath string
	// ErrorMembers names the top-level members of the declared JSON error responses.
	ErrorMembers []string

	// Definition is the operation as the document has it, and Parameters those that apply to it,
	// from its path too. They are for tools that examine a document.
	Definition *openapi3.Operation
	Parameters []*openapi3.Parameter

	doc      *Document
	literals []string // the escaped text around PathParams
	shape    string   // Path without its parameters' names
	body     bodyRule
	isClosed bool     // unknown members are rejected even without additionalProperties: false
	unusable Problems // why no request can be built at all

	undeclaredParameters map[string]*openapi3.Parameter // in the template only
	parameterSchemas     map[*openapi3.Parameter]lazySchema
}

type bodyRule struct {
	declared, required, isJSON bool
	mayBeEmptyObject           bool
	schema                     *openapi3.SchemaRef
	compile                    lazySchema
}

func newOperation(doc *Document, model *openapi3.T, method, path string, item *openapi3.PathItem) *Operation {
	definition := item.GetOperation(method)
	op := &Operation{
		Method:     method,
		Path:       path,
		Definition: definition,
		Parameters: mergeParameters(definition.Parameters, item.Parameters),
		Creates:    method == http.MethodPost && createsResource(definition),
		doc:        doc,
	}
	op.ID = cmp.Or(definition.OperationID, op.route())
	op.readTemplate()
	op.readSecurity(model)
	op.readResponses()
	source := doc.lookup(doc.source, "paths", path)
	op.readBody(source)
	op.readParameters(source)
	return op
}

func (op *Operation) route() string { return op.Method + " " + op.Path }

// Unusable returns the reasons, if any, why Build refuses every input.
func (op *Operation) Unusable() Problems { return slices.Clone(op.unusable) }

// Parameter finds a parameter by its location and name, ignoring the letter case of a header's.
func (op *Operation) Parameter(in, name string) *openapi3.Parameter {
	return findParameter(op.Parameters, in, name)
}

func findParameter(parameters []*openapi3.Parameter, in, name string) *openapi3.Parameter {
	for _, p := range parameters {
		if p.In == in && (p.Name == name || in == openapi3.ParameterInHeader && strings.EqualFold(p.Name, name)) {
			return p
		}
	}
	return nil
}

func mergeParameters(own, inherited openapi3.Parameters) []*openapi3.Parameter {
	var merged []*openapi3.Parameter
	for _, ref := range slices.Concat(own, inherited) {
		if ref != nil && ref.Value != nil && findParameter(merged, ref.Value.In, ref.Value.Name) == nil {
			merged = append(merged, ref.Value)
		}
	}
	return merged
}

var creatingVerbs = []string{"create", "add", "register", "submit", "subscribe", "invite", "issue", "generate"}

func createsResource(post *openapi3.Operation) bool {
	if stated, ok := post.Extensions["x-api360-creates-resource"].(bool); ok {
		return stated
	}
	return post.Responses.Value("201") != nil ||
		slices.ContainsFunc(creatingVerbs, func(verb string) bool { return strings.HasPrefix(post.OperationID, verb) })
}

// readBody takes the operation's path item in generic form.
func (op *Operation) readBody(pathItem any) {
	ref := op.Definition.RequestBody
	if ref == nil || ref.Value == nil {
		return
	}
	// Bodies are sent as application/json, so a sibling such as merge-patch+json does not match.
	schema, mediaType := findMedia(ref.Value.Content, func(media string) bool {
		return media == "application/json" || media == "application/*" || media == "*/*"
	})
	outline := Outline(schema)
	op.body = bodyRule{
		declared:         true,
		required:         ref.Value.Required,
		isJSON:           mediaType != "",
		mayBeEmptyObject: outline.Type.Permits(openapi3.TypeObject) && len(RequiredInRequest(outline)) == 0,
		schema:           schema,
		compile:          op.doc.newLazySchema(op.doc.lookup(pathItem, strings.ToLower(op.Method), "requestBody", "content", mediaType, "schema")),
	}
	if op.body.required && !op.body.isJSON {
		op.unusable.add("body", notJSONBody)
	}
}

// readParameters takes the operation's path item in generic form.
func (op *Operation) readParameters(pathItem any) {
	doc := op.doc
	sources := map[[2]string]any{}
	// The operation's parameters come last, and override those of its path.
	for _, source := range slices.Concat(asArray(doc.lookup(pathItem, "parameters")), asArray(doc.lookup(pathItem, strings.ToLower(op.Method), "parameters"))) {
		sources[[2]string{fmt.Sprint(doc.lookup(source, "in")), fmt.Sprint(doc.lookup(source, "name"))}] = doc.lookup(source, "schema")
	}
	op.parameterSchemas = map[*openapi3.Parameter]lazySchema{}
	for _, p := range op.Parameters {
		source := sources[[2]string{p.In, p.Name}]
		if p.In == openapi3.ParameterInHeader && Outline(p.Schema).Type.Is(openapi3.TypeObject) {
			source = nil // left to the server
		}
		op.parameterSchemas[p] = doc.newLazySchema(source)
		if p.Required && p.In != openapi3.ParameterInPath && p.In != openapi3.ParameterInQuery && p.In != openapi3.ParameterInHeader {
			op.unusable.add(printable(p.In)+memberPath(p.Name), "is required by the document, and the SDK cannot send it")
		}
	}
	op.undeclaredParameters = map[string]*openapi3.Parameter{}
	for _, name := range op.PathParams {
		if op.Parameter(openapi3.ParameterInPath, name) == nil {
			p := &openapi3.Parameter{Name: name}
			op.undeclaredParameters[name] = p
			op.parameterSchemas[p] = doc.newLazySchema(jsonObject{"type": []any{"string", "integer"}})
		}
	}
}

// RequestSchema returns the schema of the body, and whether the operation takes one in JSON.
func (op *Operation) RequestSchema() (*openapi3.SchemaRef, bool) {
	return op.body.schema, op.body.isJSON
}

// findMedia returns the schema and the key of the first matching media type. The key is "" if none matches.
func findMedia(content openapi3.Content, matches func(media string) bool) (*openapi3.SchemaRef, string) {
	// In reverse order, a wildcard comes after the types that it covers.
	for _, name := range slices.Backward(sortedNames(content)) {
		if media, _, err := mime.ParseMediaType(name); err == nil && matches(media) {
			return cmp.Or(content[name], &openapi3.MediaType{}).Schema, name
		}
	}
	return nil, ""
}
