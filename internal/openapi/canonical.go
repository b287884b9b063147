package openapi

// The canonical form is hashed and stored permanently. A change to one byte of it would make every
// earlier ref look reused, so it is implemented here and depends on no library.

// appendCanonicalRequest writes [[path values],{query},body]. A missing body is written as {},
// because some operations fill that in and the form must not depend on the operation.
func appendCanonicalRequest(dst []byte, path, query []value, body *value) []byte {
	dst = appendCanonical(append(dst, '['), &value{kind: kindArray, children: path})
	dst = appendCanonical(append(dst, ','), &value{kind: kindObject, children: query})
	if body == nil {
		return append(dst, ",{}]"...)
	}
	return append(appendCanonical(append(dst, ','), body), ']')
}

func appendCanonical(dst []byte, v *value) []byte {
	switch v.kind {
	case kindString:
		return appendQuoted(dst, v.text)
	case kindNumber:
		return append(dst, v.decimal().String()...)
	case kindRef:
		return append(appendQuoted(append(dst, `{"`+refMember+`":`...), v.text), '}')
	case kindArray:
		return append(appendChildren(append(dst, '['), v), ']')
	case kindObject:
		return append(appendChildren(append(dst, '{'), v), '}')
	}
	return append(dst, v.text...)
}

func appendChildren(dst []byte, v *value) []byte {
	for i := range v.children {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.kind == kindObject {
			dst = append(appendQuoted(dst, v.children[i].name), ':')
		}
		dst = appendCanonical(dst, &v.children[i])
	}
	return dst
}

// appendQuoted escapes only what JSON must.
func appendQuoted(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	copied := 0
	for i := range len(text) {
		char := text[i]
		if char >= ' ' && char != '"' && char != '\\' {
			continue
		}
		dst = append(dst, text[copied:i]...)
		copied = i + 1
		if char < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hex[char>>4], hex[char&0xf])
		} else {
			dst = append(dst, '\\', char)
		}
	}
	return append(append(dst, text[copied:]...), '"')
}
