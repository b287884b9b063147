package quran_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/waqargo/waqar-go/client/quran"
)

func ExampleParse() {
	for _, text := range []string{"البقرة ١-٥", "Al-Baqarah 285 to Al Imran 9", "2:255", "جزء عم", "page 604"} {
		r, err := quran.Parse(text)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d:%d to %d:%d\n", r.From.Surah, r.From.Ayah, r.To.Surah, r.To.Ayah)
	}
	// Output:
	// 2:1 to 2:5
	// 2:285 to 3:9
	// 2:255 to 2:255
	// 78:1 to 114:6
	// 112:1 to 114:6
}

func ExampleFormat() {
	r, err := quran.Parse("2:1-5")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(quran.Format(r, quran.English))
	fmt.Println(quran.Format(r, quran.Arabic))
	fmt.Println(quran.FormatPages(r, quran.English))
	// Output:
	// Al-Baqara 1-5 <nil>
	// البقرة ١-٥ <nil>
	// Page 2 <nil>
}

func ExampleNameError() {
	_, err := quran.Parse("Al-Bakarah 1-5")
	if nameErr, ok := errors.AsType[*quran.NameError](err); ok {
		fmt.Println(nameErr.Suggestions[0])
	}
	// Output: Al-Baqara
}
