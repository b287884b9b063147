package openapi

import (
	"fmt"
	"strings"
	"testing"
)

func TestBuild_Headers(t *testing.T) {
	op := loadPostOperation(t, `parameters: [
  {name: Tenant-Id, in: header, required: true, schema: {type: string, maxLength: 3}},
  {name: Version, in: header, schema: {type: integer, minimum: 2}},
  {name: Flags, in: header, schema: {type: array, items: {type: boolean}}}]`)
	type headers = map[string]string
	for _, tc := range []struct {
		headers  headers
		expected string
	}{
		{headers{"TENANT-ID": "123", "version": "2", "Flags": "true, false", "Undeclared": "a"}, "<nil>"},
		{nil, "header.Tenant-Id: is required; set it with client.WithHeader or --header"},
		{headers{"tenant-id": " "}, "header.tenant-id: must not be empty"},
		{headers{"tenant-id": "SECRET"}, "header.tenant-id: must have at most 3 characters"},
		{headers{"tenant-id": "a", "Tenant-Id": "b"}, "header.tenant-id: appears more than once"},
		{headers{"tenant-id": "a", "Version": "SECRET"}, "header.Version: must be of type integer"},
		{headers{"tenant-id": "a", "Version": "1"}, "header.Version: must be at least 2"},
		{headers{"tenant-id": "a", "Flags": "true,SECRET"}, "header.Flags[1]: must be of type boolean"},
		{headers{"tenant-id": "a", "Other": "SECRET\r\nX: 1"}, "header.Other: must be valid UTF-8 without control characters"},
		{headers{"tenant-id": "a", "a\nb": "SECRET"}, `header.a\nb: is not a valid header name`},
		{headers{"tenant-id": "a", "x-api-key": "SECRET"}, "header.x-api-key: is set by the SDK"},
	} {
		request, err := op.Build(Input{Header: tc.headers})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, tc.expected) || strings.Contains(got, "SECRET") {
			t.Errorf("%q: got %s, expected %s", tc.headers, got, tc.expected)
		}
		if err == nil && string(request.Canonical) != "[[],{},{}]" {
			t.Errorf("headers changed the canonical form: %s", request.Canonical)
		}
	}
}
