package waqartest_test

import (
	"fmt"
	"testing"

	"github.com/waqargo/waqar-go/client/waqartest"
)

// The time per operation should not depend on -benchtime.
func BenchmarkServer_CreateAndFindStudent(b *testing.B) {
	srv := waqartest.Start(b, waqartest.InMemory())
	for i := 0; b.Loop(); i++ {
		id := fmt.Sprint(i)
		created := sendRequest(b.Context(), srv, createStudentRequest(id).withBody(`{"full_name":"a","external_id":"`+id+`"}`))
		found := sendRequest(b.Context(), srv, getRequest("/v1/students?external_id="+id))
		if created.status != 201 || found.status != 200 {
			b.Fatal(created, found)
		}
	}
}
