package openapi

import (
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

var headerName = regexp.MustCompile("^[!#$%&'*+.^_`|~0-9A-Za-z-]+$")

func (op *Operation) readSecurity(model *openapi3.T) {
	op.AuthHeader, op.AuthPrefix = "Authorization", "Bearer "
	op.Scope, _ = op.Definition.Extensions["x-scope"].(string)

	alternatives := model.Security
	if op.Definition.Security != nil {
		alternatives = *op.Definition.Security
	}
	optional := len(alternatives) == 0
	for _, requirement := range alternatives {
		optional = optional || len(requirement) == 0
		if op.adoptSecurity(requirement, model.Components) {
			return
		}
	}
	if !optional {
		op.unusable.add("auth", "the document offers no scheme that the SDK can use: one bearer token, or one API key in a header")
	}
}

func (op *Operation) adoptSecurity(requirement openapi3.SecurityRequirement, components *openapi3.Components) bool {
	// Several schemes in one requirement are all needed at once, and there is one credential.
	if len(requirement) != 1 || components == nil {
		return false
	}
	for name, scopes := range requirement {
		ref := components.SecuritySchemes[name]
		if ref == nil || ref.Value == nil {
			return false
		}
		switch scheme := ref.Value; {
		case scheme.Type == "apiKey" && scheme.In == openapi3.ParameterInHeader && headerName.MatchString(scheme.Name):
			op.AuthHeader, op.AuthPrefix = scheme.Name, ""
		case !isBearer(scheme):
			return false
		}
		if op.Scope == "" {
			op.Scope = strings.Join(scopes, " ")
		}
	}
	return true
}

func isBearer(scheme *openapi3.SecurityScheme) bool {
	return scheme.Type == "oauth2" || scheme.Type == "openIdConnect" ||
		scheme.Type == "http" && strings.EqualFold(scheme.Scheme, "bearer")
}
