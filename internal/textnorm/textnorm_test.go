package textnorm

import "testing"

func TestNormalization(t *testing.T) {
	for _, test := range []struct{ text, clean, folded, key string }{
		{"\u200f ٠٠۷\u00a0 A\u200c ", "007 A", "007 a", "007a"},
		{"إِسْـراءُ", "إِسْـراءُ", "اسرا", "اسرا"},
		{"١ـ٥ – Māʾidah", "1ـ5 – Māʾidah", "1-5 - maʾidah", "15maidah"},
		{"علی\u200cرضا", "علی\u200cرضا", "عليرضا", "عليرضا"},
		{"e\u0301", "é", "e", "e"},
	} {
		expected := [3]string{test.clean, test.folded, test.key}
		actual := [3]string{Clean(test.text), Fold(test.text), FoldKey(test.text)}
		if actual != expected {
			t.Errorf("%q: got %q, expected %q", test.text, actual, expected)
		}
	}
}
