package waqartest

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/uuid"
)

// jsonValue is what encoding/json decodes into, with numbers as json.Number.
type jsonValue = any

func parseJSON(body string) (value jsonValue, ok bool) {
	if !utf8.ValidString(body) {
		return nil, false
	}
	decoder := json.NewDecoder(strings.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return nil, false
	}
	return value, strings.Trim(body[decoder.InputOffset():], " \t\r\n") == ""
}

// validate supports the keywords that the document uses. It does not call a validation library, so a
// gap in the one that the SDK uses is not repeated here.
func validate(schema *openapi3.Schema, value jsonValue, field string) []Detail {
	if value == nil {
		if schema.Nullable {
			return nil
		}
		return []Detail{{field, "must not be null"}}
	}
	for _, part := range schema.AllOf {
		if details := validate(part.Value, value, field); details != nil {
			return details
		}
	}
	var message string
	switch {
	case schema.Type.Is(openapi3.TypeObject):
		return validateObject(schema, value, field)
	case schema.Type.Is(openapi3.TypeArray):
		return validateArray(schema, value, field)
	case schema.Type.Is(openapi3.TypeString):
		message = checkString(schema, value)
	case schema.Type.Is(openapi3.TypeInteger):
		message = checkInteger(schema, value)
	}
	if message != "" {
		return []Detail{{field, message}}
	}
	return nil
}

func validateObject(schema *openapi3.Schema, value jsonValue, field string) (details []Detail) {
	members, ok := value.(map[string]jsonValue)
	if !ok {
		return []Detail{{field, "must be an object"}}
	}
	if field != "" {
		field += "."
	}
	for _, name := range schema.Required {
		if _, ok := members[name]; !ok {
			details = append(details, Detail{field + name, "is required"})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if property := schema.Properties[name]; property != nil {
			details = append(details, validate(property.Value, members[name], field+name)...)
		} else {
			details = append(details, Detail{field + name, "is not a known field"})
		}
	}
	return details
}

func validateArray(schema *openapi3.Schema, value jsonValue, field string) (details []Detail) {
	items, ok := value.([]jsonValue)
	switch count := uint64(len(items)); {
	case !ok:
		return []Detail{{field, "must be an array"}}
	case count < schema.MinItems:
		return []Detail{{field, fmt.Sprintf("must have %d or more items", schema.MinItems)}}
	case schema.MaxItems != nil && count > *schema.MaxItems:
		return []Detail{{field, fmt.Sprintf("must have %d or fewer items", *schema.MaxItems)}}
	}
	for i, item := range items {
		details = append(details, validate(schema.Items.Value, item, field+"["+strconv.Itoa(i)+"]")...)
	}
	return details
}

func checkString(schema *openapi3.Schema, value jsonValue) (message string) {
	text, ok := value.(string)
	switch length := uint64(utf8.RuneCountInString(text)); {
	case !ok:
		return "must be a string"
	case length < schema.MinLength:
		return "is too short"
	case schema.MaxLength != nil && length > *schema.MaxLength:
		return "is too long"
	case len(schema.Enum) > 0 && !slices.Contains(schema.Enum, value):
		return "is not one of the documented values"
	case schema.Format == "uuid" && !isUUID(text):
		return "must be a UUID"
	case schema.Format == "date" && !isDate(text):
		return "must be a date, as YYYY-MM-DD"
	}
	return ""
}

func checkInteger(schema *openapi3.Schema, value jsonValue) (message string) {
	number, _ := value.(json.Number)
	switch n, err := strconv.Atoi(string(number)); {
	case err != nil:
		return "must be an integer"
	case schema.Min != nil && float64(n) < *schema.Min:
		return fmt.Sprintf("must be %v or more", *schema.Min)
	case schema.Max != nil && float64(n) > *schema.Max:
		return fmt.Sprintf("must be %v or less", *schema.Max)
	}
	return ""
}

// isUUID checks the length too, because uuid.Validate also takes braces, URNs and bare hex.
func isUUID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}
