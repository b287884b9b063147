package rosterfile_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/waqargo/waqar-go/client/rosterfile"
)

func ExampleRead() {
	file := strings.NewReader("Student ID;Name;Date of birth;Class\n٠٠٧;Huda Omar;1435-07-12;3\n")
	roster, err := rosterfile.Read(file, rosterfile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for ref, student := range roster.Students() {
		fmt.Println(ref, student.FullName, student.DateOfBirth)
	}
	fmt.Println("unmapped:", roster.Unmapped)
	// Output:
	// sis:007 Huda Omar 2014-05-11
	// unmapped: [D ("Class")]
}

func ExampleCellErrors() {
	file := strings.NewReader("Code,Name,Birthdate\n1,Huda,4/2/2014\n1,Ali,\n")
	_, err := rosterfile.Read(file, rosterfile.Options{Columns: map[rosterfile.Field]string{rosterfile.FieldID: "Code"}})
	fmt.Println(err)
	// Output:
	// row 2, column C ("Birthdate"): the order of day and month is ambiguous in this column; set --date-order dmy or mdy
	// row 3, column A ("Code"): duplicates the id in row 2
}
