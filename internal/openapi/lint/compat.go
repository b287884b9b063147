package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/waqargo/waqar-go/internal/openapi"
)

// Kind says what a [Difference] is about.
type Kind string

// The kinds of difference.
const (
	KindOperation Kind = "operation"
	KindMethod    Kind = "method"
	KindPath      Kind = "path"
	KindParameter Kind = "parameter"
	KindStatus    Kind = "status"
	KindField     Kind = "field"
	KindType      Kind = "type"
	KindNullable  Kind = "nullable"
	KindRequired  Kind = "required"
	KindEnum      Kind = "enum"
	KindLimit     Kind = "limit"
)

// Difference is one disagreement between a document and the typed client.
type Difference struct {
	// Operation is the typed client's name for it, or the document's if only that has it.
	Operation string `json:"operation"`
	Kind      Kind   `json:"kind"`
	// Place is a path such as "body.records[].status", "query.limit" or "answer.data.id". It is empty for
	// the operation as a whole.
	Place   string `json:"place,omitempty"`
	Message string `json:"message"`
	// Breaking says that a typed call can be refused, or misread its response, because of this.
	Breaking bool `json:"breaking"`
}

// Compat compares a document with the one that the typed client is generated from.
func Compat(doc *openapi.Document) []Difference {
	var c comparison
	matched := map[*openapi.Operation]bool{}
	for _, ours := range openapi.Builtin().Operations() {
		c.operation = ours.ID
		theirs, ok := doc.Counterpart(ours)
		if !ok {
			c.add(KindOperation, "", true, "the document has neither this operationId nor %s %s", ours.Method, ours.Path)
			continue
		}
		matched[theirs] = true
		c.compareRoutes(ours, theirs)
		c.compareQueries(ours, theirs)
		c.compareKeyHeaders(ours, theirs)
		c.compareBodies(ours, theirs)
		c.compareResponses(ours, theirs)
	}
	for _, theirs := range doc.Operations() {
		if !matched[theirs] {
			c.operation = theirs.ID
			c.add(KindOperation, "", false, "the typed client has no call for %s %s", theirs.Method, theirs.Path)
		}
	}
	return c.differences
}

type comparison struct {
	operation   string
	differences []Difference
}

func (c *comparison) add(kind Kind, path string, breaking bool, format string, args ...any) {
	difference := Difference{c.operation, kind, path, fmt.Sprintf(format, args...), breaking}
	if !slices.Contains(c.differences, difference) {
		c.differences = append(c.differences, difference)
	}
}

// addIfDifferent adds a difference if the two descriptions are not the same.
func (c *comparison) addIfDifferent(kind Kind, path string, breaking bool, ours, theirs string) {
	if ours != theirs {
		c.add(kind, path, breaking, "%s in the document, %s in the typed client", theirs, ours)
	}
}

// Typed calls take their route from the loaded document, so only the number of ids in it must agree.
func (c *comparison) compareRoutes(ours, theirs *openapi.Operation) {
	c.addIfDifferent(KindOperation, "", false, "named "+ours.ID, "named "+theirs.ID)
	c.addIfDifferent(KindMethod, "", (ours.Method == "GET") != (theirs.Method == "GET"), ours.Method, theirs.Method)
	sameIDs := len(ours.PathParams) == len(theirs.PathParams)
	c.addIfDifferent(KindPath, "", !sameIDs, ours.Path, theirs.Path)
	for _, problem := range theirs.Unusable() {
		c.add(KindOperation, problem.Field, true, "%s", problem.Message)
	}
	for _, name := range theirs.RequiredHeaders() {
		c.add(KindOperation, "header."+name, true, "is required by the document; set it with client.WithHeader or --header")
	}
	for i := 0; sameIDs && i < len(ours.PathParams); i++ {
		our := ours.Parameter(openapi3.ParameterInPath, ours.PathParams[i])
		if their := theirs.Parameter(openapi3.ParameterInPath, theirs.PathParams[i]); their != nil {
			c.compareSchemas(inRequest, "path."+our.Name, our.Schema, their.Schema)
		}
	}
}

func (c *comparison) compareQueries(ours, theirs *openapi.Operation) {
	for _, our := range ours.Parameters {
		if our.In != openapi3.ParameterInQuery {
			continue
		}
		path := "query." + our.Name
		their := theirs.Parameter(our.In, our.Name)
		if their == nil {
			c.add(KindParameter, path, true, notInDocument)
			continue
		}
		c.addIfDifferent(KindRequired, path, their.Required, requiredOrOptional(our.Required), requiredOrOptional(their.Required))
		c.compareSchemas(inRequest, path, our.Schema, their.Schema)
	}
	for _, their := range theirs.Parameters {
		if their.In == openapi3.ParameterInQuery && ours.Parameter(their.In, their.Name) == nil {
			c.add(KindParameter, "query."+their.Name, their.Required, notInClient, requiredOrOptional(their.Required))
		}
	}
}

const (
	notInDocument = "is not in the document"
	notInClient   = "is %s in the document, and not in the typed client"
)

func (c *comparison) compareKeyHeaders(ours, theirs *openapi.Operation) {
	const path = "header." + openapi.KeyHeader
	our := ours.Parameter(openapi3.ParameterInHeader, openapi.KeyHeader)
	their := theirs.Parameter(openapi3.ParameterInHeader, openapi.KeyHeader)
	switch {
	case our == nil:
	case their == nil:
		c.add(KindParameter, path, our.Required, notInDocument+", so a repeated request may be applied twice")
	default: // every write gets a key, required or not
		c.addIfDifferent(KindRequired, path, false, requiredOrOptional(our.Required), requiredOrOptional(their.Required))
	}
}

func (c *comparison) compareBodies(ours, theirs *openapi.Operation) {
	our, weSend := ours.RequestSchema()
	their, theyTake := theirs.RequestSchema()
	switch {
	case weSend && theyTake:
		c.compareSchemas(inRequest, "body", our, their)
	case weSend:
		c.add(KindField, "body", len(openapi.Outline(our).Properties) > 0, "the document takes no JSON body")
	case theyTake:
		required := theirs.Definition.RequestBody.Value.Required
		c.add(KindField, "body", required, notInClient, requiredOrOptional(required))
	}
}

func (c *comparison) compareResponses(ours, theirs *openapi.Operation) {
	ourResponses, theirResponses := collectSuccessSchemas(ours), collectSuccessSchemas(theirs)
	ourStatuses, theirStatuses := slices.Sorted(maps.Keys(ourResponses)), slices.Sorted(maps.Keys(theirResponses))
	c.addIfDifferent(KindStatus, "answer", false, describeList("success", ourStatuses), describeList("success", theirStatuses))
	for _, status := range theirStatuses {
		if their := theirResponses[status]; their != nil {
			c.compareSchemas(inResponse, "answer", ourResponses[ourStatuses[0]], their)
		} else {
			c.add(KindField, "answer", true, "the document declares no JSON for status %s", status)
		}
	}
	c.addIfDifferent(KindField, "error", false, describeList("members", ours.ErrorMembers), describeList("members", theirs.ErrorMembers))
}

func collectSuccessSchemas(op *openapi.Operation) map[string]*openapi3.SchemaRef {
	schemas := map[string]*openapi3.SchemaRef{}
	for status, response := range op.Definition.Responses.Map() {
		if strings.HasPrefix(status, "2") {
			schemas[status] = openapi.ResponseSchema(response)
		}
	}
	return schemas
}

func describeList(what string, items []string) string {
	if len(items) == 0 {
		return "no " + what
	}
	return what + " " + strings.Join(items, ", ")
}
