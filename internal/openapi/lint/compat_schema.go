package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/waqargo/waqar-go/internal/openapi"
)

// direction decides what breaks: a request when the document allows less than the typed client
// sends, and a response only when it cannot be decoded or lacks something that is relied on.
type direction bool

const (
	inRequest  direction = true
	inResponse direction = false
)

// compareSchemas goes only as deep as ours does, so a recursive schema of theirs cannot trap it.
func (c *comparison) compareSchemas(flow direction, path string, ourRef, theirRef *openapi3.SchemaRef) {
	ours, theirs := openapi.Outline(ourRef), openapi.Outline(theirRef)
	sender, receiver := ours, theirs
	if flow == inResponse {
		sender, receiver = theirs, ours
	}
	c.addIfDifferent(KindType, path, !acceptsTypes(receiver.Type, sender.Type), describeTypes(ours.Type), describeTypes(theirs.Type))
	if theirs.Type.IsEmpty() || !acceptsTypes(theirs.Type, ours.Type) && !acceptsTypes(ours.Type, theirs.Type) {
		return
	}
	c.addIfDifferent(KindType, path, formatBreaks(flow, ours, theirs), describeFormat(ours), describeFormat(theirs))
	c.addIfDifferent(KindNullable, path, flow == inRequest && ours.Nullable, describeNullable(ours), describeNullable(theirs))
	c.compareEnums(flow, path, ours, theirs)
	c.compareLimits(flow, path, ours, theirs)
	c.compareFields(flow, path, ours, theirs)
	if ours.Items != nil {
		c.compareSchemas(flow, path+"[]", ours.Items, theirs.Items)
	}
}

func acceptsTypes(receiver, sender *openapi3.Types) bool {
	return receiver.IsEmpty() || !sender.IsEmpty() && !slices.ContainsFunc(sender.Slice(), func(sent string) bool {
		widened := sent == openapi3.TypeInteger && receiver.Includes(openapi3.TypeNumber)
		return !receiver.Includes(sent) && !widened
	})
}

func formatBreaks(flow direction, ours, theirs *openapi3.Schema) bool {
	if flow == inResponse {
		return ours.Format == "date" && theirs.Format != ""
	}
	return theirs.Format != "" && ours.Type.Is(openapi3.TypeString)
}

func describeTypes(types *openapi3.Types) string {
	if types.IsEmpty() {
		return "any type"
	}
	return strings.Join(types.Slice(), " or ")
}

func describeFormat(schema *openapi3.Schema) string {
	if schema.Format == "" {
		return "no format"
	}
	return "format " + schema.Format
}

func describeNullable(schema *openapi3.Schema) string {
	if schema.Nullable {
		return "nullable"
	}
	return "not nullable"
}

func (c *comparison) compareEnums(flow direction, path string, ours, theirs *openapi3.Schema) {
	our, their := enumValues(ours), enumValues(theirs)
	if len(our) == 0 || len(their) == 0 {
		c.addIfDifferent(KindEnum, path, flow == inRequest && len(their) > 0, describeList("enum", our), describeList("enum", their))
		return
	}
	if lost := subtractValues(our, their); len(lost) > 0 {
		c.add(KindEnum, path, flow == inRequest, "the document lacks %s", strings.Join(lost, ", "))
	}
	if added := subtractValues(their, our); len(added) > 0 {
		c.add(KindEnum, path, false, "the typed client lacks %s", strings.Join(added, ", "))
	}
}

func enumValues(schema *openapi3.Schema) []string {
	var values []string
	for _, value := range schema.Enum {
		if value != nil {
			values = append(values, fmt.Sprint(value))
		}
	}
	return values
}

func subtractValues(all, excluded []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(excluded, item) })
}

func (c *comparison) compareFields(flow direction, path string, ours, theirs *openapi3.Schema) {
	theyRequire := theirs.Required
	if flow == inRequest {
		theyRequire = openapi.RequiredInRequest(theirs)
	}
	for _, name := range slices.Sorted(maps.Keys(ours.Properties)) {
		field, their := path+"."+name, theirs.Properties[name]
		weNeed, theyNeed := slices.Contains(ours.Required, name), slices.Contains(theyRequire, name)
		switch {
		case their == nil:
			// A list that cannot give its next page would end early, and look complete.
			c.add(KindField, field, flow == inRequest || weNeed || name == "next_cursor", notInDocument)
		case flow == inRequest && openapi.Outline(their).ReadOnly:
			c.add(KindField, field, true, "is read-only in the document")
		default:
			c.addIfDifferent(KindRequired, field, flow == inRequest && theyNeed, requiredOrOptional(weNeed), requiredOrOptional(theyNeed))
			c.compareSchemas(flow, field, ours.Properties[name], their)
		}
	}
	theirNames := slices.AppendSeq(slices.Clone(theyRequire), maps.Keys(theirs.Properties))
	slices.Sort(theirNames)
	for _, name := range slices.Compact(theirNames) {
		if ours.Properties[name] != nil || flow == inRequest && openapi.Outline(theirs.Properties[name]).ReadOnly {
			continue
		}
		required := slices.Contains(theyRequire, name)
		c.add(KindField, path+"."+name, flow == inRequest && required, notInClient, requiredOrOptional(required))
	}
}
