package openapi

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// ResponseSchema returns the schema of a JSON response, or nil if it declares none.
func ResponseSchema(response *openapi3.ResponseRef) *openapi3.SchemaRef {
	if response == nil || response.Value == nil {
		return nil
	}
	schema, _ := findMedia(response.Value.Content, func(media string) bool {
		return media == "application/json" || strings.HasSuffix(media, "+json") || media == "*/*"
	})
	return schema
}

func (op *Operation) readResponses() {
	var resources []string
	anySuccess := false
	responses := op.Definition.Responses.Map()
	for _, status := range slices.Sorted(maps.Keys(responses)) {
		response := Outline(ResponseSchema(responses[status]))
		switch {
		case strings.HasPrefix(status, "2"):
			code, err := strconv.Atoi(status)
			anySuccess = anySuccess || err != nil
			op.Success = append(op.Success, code)
			resource, idPath := locateResource(response)
			resources = append(resources, resource)
			if op.IDPath == "" {
				op.IDPath = idPath
			}
		case status == "default" || strings.HasPrefix(status, "4") || strings.HasPrefix(status, "5"):
			op.ErrorMembers = slices.AppendSeq(op.ErrorMembers, maps.Keys(response.Properties))
		}
	}
	if anySuccess {
		op.Success = nil
	}
	op.Resource = commonResource(resources)
	slices.Sort(op.ErrorMembers)
	op.ErrorMembers = slices.Compact(op.ErrorMembers)
}

func locateResource(response *openapi3.Schema) (resource, idPath string) {
	if !response.Type.Is(openapi3.TypeObject) {
		return "", ""
	}
	data := Outline(response.Properties["data"])
	isEnvelope := data.Type.Is(openapi3.TypeObject)
	switch {
	case isEnvelope && data.Properties["id"] != nil:
		return "data", "data.id"
	case response.Properties["id"] != nil: // any data is then one of the resource's own fields
		return "@this", "id"
	case isEnvelope:
		return "data", ""
	}
	return "@this", ""
}

// commonResource returns the most that every success promises.
func commonResource(resources []string) string {
	switch {
	case len(resources) == 0 || slices.Contains(resources, ""):
		return ""
	case slices.Contains(resources, "@this"):
		return "@this"
	}
	return "data"
}
