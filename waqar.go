// Package waqar holds what every layer of the SDK shares: the OpenAPI document and the ID type.
// Applications import [github.com/waqargo/waqar-go/client].
package waqar

import _ "embed"

//go:embed openapi.yaml
var document string

// OpenAPI returns the document that the typed client is generated from. It is a reconstruction,
// not Waqar's official document.
func OpenAPI() []byte { return []byte(document) }
